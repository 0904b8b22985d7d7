// What the kernels of this folder share.
#pragma once

#include <memory>

#include "kernels/cpu/dense/simd/epilogue.h"
#include "kernels/kernel.h"
#include "llvm/ADT/STLFunctionalExtras.h"

namespace oarlock {

// Calls the one of the two that suits the operands in `slots`. Other types run through the body.
KernelFactory ByFloatType(std::vector<std::string_view> slots, KernelFactory for_float,
                          KernelFactory for_double);

// From the name in `attr`, and for hard_sigmoid the attributes `slope` and `offset`.
absl::StatusOr<Epilogue> EpilogueOf(const OpView& op, std::string_view attr);

// Memory for weights in a kernel's own layout. If they are constant it is filled once, and shared
// with the kernels for other sizes.
class PackedStorage {
 public:
  // `layout` is as in WeightCache.
  PackedStorage(const KernelSetup& setup, std::string layout, int64_t bytes, const Operand& weights,
                const Operand& bias, const Operand& scales = {});

  // Calls `fill` on it unless it holds these weights already.
  float* Get(const KernelArgs& args, llvm::function_ref<void(float*)> fill);

 private:
  WeightCache* cache_;
  std::string layout_;
  int64_t bytes_;
  Operand weights_;
  Operand bias_;
  Operand scales_;
  std::shared_ptr<std::byte> memory_;
};

// The `grain` of a ParallelFor whose items each touch so many elements.
inline int64_t GrainFor(int64_t elements) { return (16 << 10) / (elements + 1) + 1; }

// Room for so many floats in an odd number of cache lines, so that rows which lie that far apart do
// not compete for a few sets of the cache.
inline int64_t SpreadStride(int64_t floats) {
  constexpr int64_t kLine = kAlignment / sizeof(float);
  return ((floats + kLine - 1) / kLine | 1) * kLine;
}

template <typename T>
int64_t Reserve(KernelSetup& setup, int64_t count) {
  return setup.ReserveWorkspace(count * int64_t{sizeof(T)});
}

// A kernel that fills each result with zeros, for operands without elements.
Kernel ZeroResults(std::vector<Result> results);

}  // namespace oarlock
