// A chain is one loop over a shape. It reads tensors, broadcasting them, applies formulas, and
// writes or reduces the results. Its intermediates stay in the cache, or in registers.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "kernels/formulas/fold.h"
#include "kernels/kernel.h"

namespace oarlock::elementwise {

// A tensor of a running kernel. False if the operand or result is absent.
struct Place {
  enum class Kind : uint8_t { kAbsent, kOperand, kResult, kWorkspace };

  Place() = default;
  // NOLINTBEGIN(google-explicit-constructor)
  Place(const Operand& operand);
  Place(const Result& result);
  // NOLINTEND(google-explicit-constructor)

  explicit operator bool() const { return kind != Kind::kAbsent; }
  // The same elements in another shape.
  Place As(Dims other) const;

  int64_t bytes() const { return size * static_cast<int64_t>(SizeOf(dtype)); }

  std::byte* Address(const KernelArgs& args) const;
  template <typename T>
  T* Data(const KernelArgs& args) const {
    return reinterpret_cast<T*>(Address(args));
  }

  Kind kind = Kind::kAbsent;
  int64_t position = 0;  // An index, or an offset in the workspace.
  int64_t offset = 0;    // In bytes, from the start of that.
  DType dtype = DType::kUnknown;
  Dims dims;
  int64_t size = 0;  // kDynamic for a result that the kernel allocates.
};

struct ChainStep {
  enum class Kind : uint8_t { kRead, kConstant, kApply, kWrite, kReduce };

  bool writes() const { return kind == Kind::kWrite || kind == Kind::kReduce; }

  Kind kind;
  std::vector<int> arguments;  // Earlier steps.
  Place place;                 // Broadcast by NumPy's rule; a reduction is the reverse of that.
  std::string formula;
  double number = 1;  // The constant, or what a reduction is divided by.
  Fold fold = Fold::kSum;
};

// Every read sees what was there before the loop, even if a write goes to the same memory.
struct Chain {
  DType dtype;  // f32, f64 or i64. Other element types are converted as they come and go.
  Dims dims;
  std::vector<ChainStep> steps;
};

// Runs them one after the other.
Kernel InOrder(std::vector<Kernel> stages);

// Which steps some write or reduction needs, if `wanted` tells which of those count.
std::vector<bool> NeededSteps(const Chain& chain,
                              const std::function<bool(const ChainStep&)>& wanted);

// The chain with only those steps.
Chain Part(const Chain& chain, const std::function<bool(const ChainStep&)>& wanted);

// The loop of a chain. Neighbouring axes become one if each tensor varies along both or neither.
class ChainLoop {
 public:
  // Checks the shapes of the steps that are needed. The chain must outlive the loop.
  static absl::StatusOr<ChainLoop> Of(const Chain& chain);

  // Along each axis, in elements; 0 where the tensor is repeated.
  Dims StridesOf(const Place& place) const;

  int64_t size;
  std::vector<bool> needed;  // By step.
  Dims axes;                 // None has length 1. Empty if the size is 0 or 1.

 private:
  bool Varies(const Place& place, size_t axis) const;
  absl::Status Check(const ChainStep& step) const;

  const Dims* dims_;
  std::vector<size_t> first_axes_;  // The chain's axis at which each of ours starts.
};

}  // namespace oarlock::elementwise
