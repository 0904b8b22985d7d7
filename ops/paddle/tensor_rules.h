// Pieces of the shape rules of ops that make, move and pick elements.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "ir/schema.h"

namespace oarlock::tensor_ops {

// An element of a shape tensor as a dimension.
inline Dim AsDim(int64_t value) { return value == SymbolDim(0) ? kDynamic : value; }
// The same for all of them; no number may be negative.
absl::StatusOr<Dims> AsDims(const Dims& values);

// Of a computed type, whose size() is unknown if it is past the limits.
inline Dim CountOf(Type type) { return type.ranked() ? Product(type.dims()) : kDynamic; }
inline Type UnknownRank(DType dtype) { return Type::Unranked(TypeKind::kDense, dtype); }
inline bool IsIndex(DType dtype) { return dtype == DType::kI32 || dtype == DType::kI64; }

// These name the slot in their errors. In `dims`, kDynamic matches anything.
absl::Status RequireRank(const OpView& op, std::string_view slot, int rank);
absl::Status RequireIndex(const OpView& op, std::string_view slot);
// An absent operand passes these two.
absl::Status RequireType(const OpView& op, std::string_view slot, DType dtype, const Dims& dims);
absl::Status RequireSize(const OpView& op, std::string_view slot, DType dtype, Dim size);
// At least one operand, none absent, all of one element type.
absl::StatusOr<std::vector<Type>> UniformInputs(const OpView& op, std::string_view slot);
absl::StatusOr<DType> DTypeAttr(const OpView& op, std::string_view name = "dtype");

// The elements of an integer operand that is small enough to be a shape.
std::optional<Dims> ShapeContents(const OpView& op, std::string_view slot, int index = 0);

// The type of an op's result from that of its main operand.
using TypeRule = absl::StatusOr<Type> (*)(const OpView& op, Type x);

// Also sets XShape, which tells a gradient op the operand's dimensions without keeping it alive.
ShapeRule Forward(TypeRule rule, std::string_view input = "X", std::string_view output = "Out");
// For the gradient of such an op: checks OUTPUT@GRAD and sets INPUT@GRAD. The dimensions come from
// XShape if the op has it. Without a rule, the op keeps the number of elements.
ShapeRule Backward(TypeRule rule, std::string_view input = "X", std::string_view output = "Out");

// Defines TYPE_grad from the slot OUTPUT@GRAD, the type of INPUT and the forward op's attributes.
Schema& DefineGradient(std::string_view type, TypeRule rule, std::string_view input = "X",
                       std::string_view output = "Out");

}  // namespace oarlock::tensor_ops
