#include "ops/paddle/tensor_rules.h"

#include <string>

#include "ops/prim/size_arithmetic.h"

namespace oarlock::tensor_ops {

absl::StatusOr<Dims> AsDims(const Dims& values) {
  OARLOCK_REQUIRE(values.size() <= kMaxRank, "a shape has more than ", kMaxRank, " dimensions");
  Dims dims;
  for (int64_t value : values) {
    OARLOCK_REQUIRE(value >= 0 || IsSymbol(value), "shape ", ToString(values),
                    " has a negative dimension");
    dims.push_back(AsDim(value));
  }
  return dims;
}

absl::Status RequireRank(const OpView& op, std::string_view slot, int rank) {
  OARLOCK_REQUIRE(op.Input(slot).rank() == rank, slot, " is ", op.Input(slot),
                  ", but must have rank ", rank);
  return absl::OkStatus();
}

absl::Status RequireIndex(const OpView& op, std::string_view slot) {
  OARLOCK_REQUIRE(IsIndex(op.Input(slot).dtype()), slot, " is ", op.Input(slot),
                  ", but must be i32 or i64");
  return absl::OkStatus();
}

absl::Status RequireType(const OpView& op, std::string_view slot, DType dtype, const Dims& dims) {
  const Type type = op.Input(slot);
  OARLOCK_REQUIRE(!type || (type.dtype() == dtype && Equate(type.dims(), dims)), slot, " is ", type,
                  ", but must be ", Type(dtype, dims));
  return absl::OkStatus();
}

absl::Status RequireSize(const OpView& op, std::string_view slot, DType dtype, Dim size) {
  const Type type = op.Input(slot);
  OARLOCK_REQUIRE(!type || (type.dtype() == dtype && Equate(CountOf(type), size)), slot, " is ",
                  type, ", but must have the elements of ", Type(dtype, {size}));
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Type>> UniformInputs(const OpView& op, std::string_view slot) {
  std::vector<Type> types = op.Inputs(slot);
  OARLOCK_REQUIRE(!types.empty(), slot, " is empty");
  for (Type type : types) {
    OARLOCK_REQUIRE(type, slot, " has an absent operand");
    OARLOCK_REQUIRE(type.dtype() == types[0].dtype(), slot, " mixes ", types[0], " and ", type);
  }
  return types;
}

absl::StatusOr<DType> DTypeAttr(const OpView& op, std::string_view name) {
  const auto dtype = static_cast<DType>(op.Int(name));
  OARLOCK_REQUIRE(SizeOf(dtype) > 0, name, " is ", op.Int(name), ", which is no element type");
  return dtype;
}

std::optional<Dims> ShapeContents(const OpView& op, std::string_view slot, int index) {
  const Type type = op.Input(slot, index);
  if (!MayBeShape(type)) return std::nullopt;
  std::optional<Dims> contents = op.Contents(slot, index);
  if (contents && std::ssize(*contents) != type.size()) return std::nullopt;
  return contents;
}

ShapeRule Forward(TypeRule rule, std::string_view input, std::string_view output) {
  return [rule, input = Symbol(input), output = Symbol(output)](ShapeContext& op) -> absl::Status {
    const Type x = op.Input(input.str());
    OARLOCK_ASSIGN_OR_RETURN(const Type out, rule(op, x));
    OARLOCK_REQUIRE(out.rank() <= kMaxRank, "the result has more than ", kMaxRank, " dimensions");
    op.Set(output.str(), out);
    if (op.HasOutput("XShape")) {
      Dims dims = x.dims();
      dims.insert(dims.begin(), 0);
      op.Set("XShape", x.WithDims(dims));
    }
    return absl::OkStatus();
  };
}

ShapeRule Backward(TypeRule rule, std::string_view input, std::string_view output) {
  return [rule, input = std::string(input), x_grad = absl::StrCat(input, "@GRAD"),
          out_grad = absl::StrCat(output, "@GRAD")](ShapeContext& op) -> absl::Status {
    Dims dims = op.Input(input).dims();
    if (op.Has("XShape")) {
      dims = op.Input("XShape").dims();
      OARLOCK_REQUIRE(!dims.empty(), "XShape has no dimensions");
      dims.erase(dims.begin());
    }
    const Type x(op.Input(out_grad).dtype(), dims);
    OARLOCK_ASSIGN_OR_RETURN(const Type out, rule ? rule(op, x) : x);
    OARLOCK_RETURN_IF_ERROR(RequireSize(op, out_grad, x.dtype(), CountOf(out)));
    // Paddle gives a scalar's gradient one axis or none.
    if (rule && out.ranked() && out.rank() == op.Input(out_grad).rank())
      OARLOCK_RETURN_IF_ERROR(RequireType(op, out_grad, x.dtype(), out.dims()));
    op.Set(x_grad, x);
    return absl::OkStatus();
  };
}

Schema& DefineGradient(std::string_view type, TypeRule rule, std::string_view input,
                       std::string_view output) {
  return DefineWithAttrsOf(absl::StrCat(type, "_grad"), type)
      .In(absl::StrCat(input, " ", output, "@GRAD"))
      .Out(absl::StrCat(input, "@GRAD"))
      .ShapeOnly(input)
      .Infer(Backward(rule, input, output));
}

}  // namespace oarlock::tensor_ops
