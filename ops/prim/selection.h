// A selection picks elements of a dense tensor by strides. Transposing, slicing, broadcasting and
// flipping are all selections, so they share one copy loop and one test for being a view.
#pragma once

#include <optional>

#include "ir/op_view.h"

namespace oarlock::tensor_ops {

// In elements. All dimensions are numbers.
struct Selection {
  static Selection Whole(const Dims& dims);
  // Repeats a tensor of `dims`, aligned at the last axis, to fill `target`.
  static Selection Broadcast(const Dims& dims, const Dims& target);

  Selection Permuted(const std::vector<int64_t>& order) const;
  void Narrow(int axis, int64_t start, int64_t count, int64_t step = 1);

  int64_t size() const { return Product(dims); }
  // Where it starts, in bytes, if it is one run of elements in their order.
  std::optional<int64_t> RunOffset(DType dtype) const;

  Dims dims;
  Dims strides;
  int64_t offset = 0;
};

// Where each starts, as an OffsetRule gives it.
std::vector<int64_t> RunOffsets(const std::vector<Selection>& selections, DType dtype);

// The elements of `x` that an op's result holds. The op has passed its shape rule.
using SelectionRule = Selection (*)(const OpView& op, Type x);

}  // namespace oarlock::tensor_ops
