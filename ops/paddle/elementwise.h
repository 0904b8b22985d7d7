// What the shape rules of arithmetic ops share with each other and with their kernels.
#pragma once

#include <string_view>

#include "ir/schema.h"

namespace oarlock::elementwise {

// The dimensions of an operand whose first axis is `axis` of a result of rank `rank`, padded with
// ones to that rank. With -1 their last axes meet, as in NumPy.
absl::StatusOr<Dims> AlignDims(Dims dims, int64_t axis, int rank);

// The attribute `axis`; -1 for an op that has none.
int64_t BroadcastAxis(const OpView& op);

struct Operands {
  Dims x;
  Dims y;
  Dims result;
};
// X and Y of a binary op, aligned by its `axis`.
absl::StatusOr<Operands> AlignOperands(const OpView& op);

// Those of prelu's Alpha, aligned with X.
absl::StatusOr<Dims> AlphaDims(const OpView& op);

// In these, slots are separated by spaces, and absent operands pass.
absl::Status RequireElements(const OpView& op, std::string_view slots, Dim count);
// That many elements, and at that rank those dimensions. Otherwise an op would pair other elements
// in another layout.
absl::Status RequireElementsOf(const OpView& op, std::string_view slots, const Dims& dims);
absl::Status RequireDType(const OpView& op, std::string_view slots, DType dtype);
absl::Status RequireFloat(const OpView& op, std::string_view slot);
absl::Status RequireDense(const OpView& op, std::string_view slots);
// The element type and the elements of the first.
absl::Status RequireAlike(const OpView& op, std::string_view slots);
// The rule that requires that of `inputs`, and gives `outputs` the type of the first.
ShapeRule Alike(std::string_view inputs, std::string_view outputs);

bool IsTest(const OpView& op);

}  // namespace oarlock::elementwise
