// The steps, besides chains, that kernels for the device are put together from. Each is for
// KernelBuilder::Then.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "kernels/cuda/driver.h"
#include "kernels/elementwise/chain.h"
#include "llvm/ADT/STLFunctionalExtras.h"
#include "ops/paddle/reduce.h"
#include "ops/prim/selection.h"

namespace oarlock::cuda {

using elementwise::Place;
using tensor_ops::Selection;

// All bytes, unless they are there already.
Kernel Copying(const Place& source, const Place& target);
// The two selections have the same dimensions, apart from those of length 1.
absl::StatusOr<Kernel> Copying(const Place& source, const Selection& from, const Place& target,
                               const Selection& to);
// `values` has one element or all of them.
Kernel Filling(const Place& target, const Tensor& values);
Kernel Filling(const Place& target, double value);

// A call of cuBLASLt, cuDNN or CUB on these arrays, with its workspace in the plan.
absl::StatusOr<Kernel> Calling(KernelSetup& setup, std::vector<Place> arrays,
                               llvm::function_ref<Error(Driver&, Routine*&)> plan);

// Past this, cuBLASLt and cuDNN may refuse a batch.
inline constexpr int64_t kMaxBatch = 65535;

// Calls `part` with each part of a batch that they take: its count, and where it starts in each
// array. An array holds all items, unless it `repeats` the same for each.
struct Batched {
  Place place;
  bool repeats = false;
};
void InParts(int64_t batch, std::span<const Batched> arrays,
             llvm::function_ref<void(int64_t, std::vector<Place>)> part);

// Of f32.
absl::StatusOr<Kernel> Softmaxing(const Place& x, const Place& y, const elementwise::Around& shape,
                                  bool logarithm);

struct Indices {
  Place place;
  Dims lengths;  // Each pick has an index for each.
  std::optional<int64_t> padding;
  bool from_end = false;
};
// Checks them. `rows` gets the row of each pick, and `order` its number, as 32 bits.
absl::StatusOr<Kernel> Locating(const Indices& indices, const Place& rows = {},
                                const Place& order = {});

// A matrix by its elements that are not 0.
struct Weight {
  int32_t target;
  int32_t source;
  float value;
};
// Applies it to one axis of f32, whose `length` it sets.
Kernel Blending(const Place& source, const Place& target, int axis, int64_t length,
                std::vector<Weight> weights);

}  // namespace oarlock::cuda
