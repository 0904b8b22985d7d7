#include "ops/paddle/elementwise.h"

#include <algorithm>

#include "absl/strings/str_split.h"
#include "ir/graph.h"
#include "ir/schema.h"

namespace oarlock::elementwise {
namespace {

std::vector<std::string_view> Words(std::string_view text) {
  return absl::StrSplit(text, ' ', absl::SkipEmpty());
}

}  // namespace

absl::StatusOr<Dims> AlignDims(Dims dims, int64_t axis, int rank) {
  if (axis == -1 || std::ssize(dims) == rank) axis = rank - std::ssize(dims);
  // Paddle 1 let an operand's trailing ones stick out.
  while (axis > rank - std::ssize(dims) && !dims.empty() && MayEqual(dims.back(), 1))
    dims.pop_back();
  OARLOCK_REQUIRE(axis >= 0 && axis <= rank - std::ssize(dims), "the shape ", ToString(dims),
                  " does not fit at axis ", axis, " of rank ", rank);
  dims.insert(dims.begin(), axis, 1);
  dims.resize(rank, 1);
  return dims;
}

int64_t BroadcastAxis(const OpView& op) {
  return op.op().schema()->FindDeclared("axis") && op.Find("axis") ? op.Int("axis") : -1;
}

absl::StatusOr<Operands> AlignOperands(const OpView& op) {
  const Type x = op.Input("X");
  const Type y = op.Input("Y");
  const int rank = std::max(x.rank(), y.rank());
  const int64_t axis = BroadcastAxis(op);
  Operands operands;
  OARLOCK_ASSIGN_OR_RETURN(operands.x, AlignDims(x.dims(), axis, rank));
  OARLOCK_ASSIGN_OR_RETURN(operands.y, AlignDims(y.dims(), axis, rank));
  OARLOCK_ASSIGN_OR_RETURN(operands.result, Broadcast(operands.x, operands.y));
  return operands;
}

absl::StatusOr<Dims> AlphaDims(const OpView& op) {
  const Type x = op.Input("X");
  const std::string_view mode = op.String("mode");
  Dims dims(x.rank(), 1);
  if (mode == "channel") {
    OARLOCK_REQUIRE(x.rank() >= 2, "X is ", x, ", which has no channels");
    const int axis = op.String("data_format").starts_with("NC") ? 1 : x.rank() - 1;
    dims[axis] = x.dim(axis);
  } else if (mode == "element") {
    OARLOCK_REQUIRE(x.rank() >= 1, "X is ", x, ", which has no batch axis");
    dims = x.dims();
    dims[0] = 1;
  } else {
    OARLOCK_REQUIRE(mode == "all", "mode is '", mode, "', not all, channel or element");
  }
  OARLOCK_RETURN_IF_ERROR(RequireElements(op, "Alpha", Product(dims)));
  return dims;
}

absl::Status RequireElements(const OpView& op, std::string_view slots, Dim count) {
  for (std::string_view slot : Words(slots)) {
    for (Type type : op.Inputs(slot)) {
      OARLOCK_REQUIRE(!type || MayEqual(type.size(), count), slot, " is ", type,
                      ", but should have ", count, count == 1 ? " element" : " elements");
    }
  }
  return absl::OkStatus();
}

absl::Status RequireElementsOf(const OpView& op, std::string_view slots, const Dims& dims) {
  OARLOCK_RETURN_IF_ERROR(RequireElements(op, slots, Product(dims)));
  for (std::string_view slot : Words(slots)) {
    for (Type type : op.Inputs(slot)) {
      OARLOCK_REQUIRE(!type || type.rank() != std::ssize(dims) || MayEqual(type.dims(), dims), slot,
                      " is ", type, ", but should be ", type.WithDims(dims));
    }
  }
  return absl::OkStatus();
}

absl::Status RequireDType(const OpView& op, std::string_view slots, DType dtype) {
  for (std::string_view slot : Words(slots)) {
    for (Type type : op.Inputs(slot)) {
      OARLOCK_REQUIRE(!type || type.dtype() == dtype, slot, " is ", type, ", but should be ",
                      dtype);
    }
  }
  return absl::OkStatus();
}

absl::Status RequireFloat(const OpView& op, std::string_view slot) {
  for (Type type : op.Inputs(slot)) {
    OARLOCK_REQUIRE(!type || IsFloat(type.dtype()), slot, " is ", type, ", but should hold floats");
  }
  return absl::OkStatus();
}

absl::Status RequireDense(const OpView& op, std::string_view slots) {
  for (std::string_view slot : Words(slots)) {
    for (Type type : op.Inputs(slot)) {
      OARLOCK_REQUIRE(!type || type.dense(), slot, " is ", type, ", not a dense tensor");
    }
  }
  return absl::OkStatus();
}

absl::Status RequireAlike(const OpView& op, std::string_view slots) {
  const size_t space = slots.find(' ');
  if (space == std::string_view::npos) return absl::OkStatus();
  const Type first = op.Input(slots.substr(0, space));
  OARLOCK_RETURN_IF_ERROR(RequireDType(op, slots.substr(space), first.dtype()));
  return first.ranked() ? RequireElementsOf(op, slots.substr(space), first.dims())
                        : absl::OkStatus();
}

ShapeRule Alike(std::string_view inputs, std::string_view outputs) {
  return [inputs = Symbol(inputs).str(), outputs = Words(Symbol(outputs).str())](ShapeContext& op) {
    const Type first = op.Input(inputs.substr(0, inputs.find(' ')));
    for (std::string_view slot : outputs) op.Set(slot, first);
    return RequireAlike(op, inputs);
  };
}

bool IsTest(const OpView& op) { return op.Bool("is_test"); }

}  // namespace oarlock::elementwise
