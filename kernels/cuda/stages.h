// The steps, besides chains, that kernels for the device are put together from. Each is for
// KernelBuilder::Then.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "kernels/cuda/stream.h"
#include "kernels/elementwise/chain.h"
#include "ops/paddle/reduce.h"
#include "ops/prim/selection.h"

namespace oarlock::cuda {

using elementwise::Place;
using tensor_ops::Selection;

int64_t BytesOf(const std::vector<Place>& places);

// One written job, which `make(args)` gives. It reads and writes `places`.
template <typename Make>
Kernel Doing(std::initializer_list<DType> types, int64_t items, const std::vector<Place>& places,
             Make make) {
  using Job = decltype(make(std::declval<KernelArgs&>()));
  return [=, empty = Launch::Of<Job>(types), bytes = BytesOf(places)](KernelArgs& args) mutable {
    Stream::Of(args.stream()).Start(Launch(empty).Add(make(args), items, bytes));
    return absl::OkStatus();
  };
}

// Goes to the device on a kernel's first run, which is never a recorded one.
class Table {
 public:
  template <typename T>
  explicit Table(std::span<const T> elements)
      : bytes_(std::as_bytes(elements).begin(), std::as_bytes(elements).end()) {}

  template <typename T = std::byte>
  const T* On(oarlock::Stream& stream) {
    return reinterpret_cast<const T*>(Upload(stream));
  }

 private:
  const std::byte* Upload(oarlock::Stream& stream);

  std::vector<std::byte> bytes_;
  std::shared_ptr<std::byte> memory_;
  bool uploaded_ = false;
};

// The largest unit of a Copy that divides all the addresses and sizes that were or-ed into `bits`.
inline int UnitOf(uint64_t bits) { return static_cast<int>((bits | 16) & -(bits | 16)); }

// The two selections have the same dimensions, apart from those of length 1.
struct Move {
  Place source;
  Selection from;
  Place target;
  Selection to;
};
// These three skip bytes that are there already. Moves go in one launch, so none may write what
// another touches.
Kernel Copying(const Place& source, const Place& target);
absl::StatusOr<Kernel> Copying(const Place& source, const Selection& from, const Place& target,
                               const Selection& to);
absl::StatusOr<Kernel> Copying(const std::vector<Move>& moves);

// `values` has one element or all of them.
Kernel Filling(const Place& target, const Tensor& values);
Kernel Filling(const Place& target, double value);

// Fails the run unless `count`, of divisors that are 0, is 0.
Kernel RefusingZeros(const Place& count);

// A call of cuBLASLt or cuDNN on these arrays, with its workspace in the plan. Empty if the library
// declines it, which only an open stream can tell.
template <typename Shape>
absl::StatusOr<Kernel> Calling(KernelSetup& setup, const Shape& shape, std::vector<Place> arrays);

// Of [outer, length, inner].
Kernel Scanning(const Place& x, const Place& y, const elementwise::Around& shape, Fold fold,
                bool reverse = false, bool exclusive = false);

struct Indices {
  Place place;
  Dims lengths;  // Each pick has an index for each.
  std::optional<int64_t> padding;
  bool from_end = false;
};
// Checks them. `rows` gets the row of each pick, as i32.
absl::StatusOr<Kernel> Locating(const Indices& indices, const Place& rows = {});

}  // namespace oarlock::cuda
