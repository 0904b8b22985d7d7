// Tensor arrays. One that was never written is empty.
#include "ir/regions.h"
#include "ir/schema.h"

namespace oarlock {
namespace {

absl::Status CheckArray(Type type) {
  OARLOCK_REQUIRE(!type || type.kind() == TypeKind::kArray, "X is ", type, ", not a tensor array");
  return absl::OkStatus();
}

absl::Status InferWrite(ShapeContext& op) {
  const Type element = op.Input("X");
  OARLOCK_REQUIRE(!element || element.dense(), "X is ", element, ", not a dense tensor");
  const Type array = Join(element ? element.WithKind(TypeKind::kArray) : Type(), op.Kept("Out"));
  op.Set("Out", array.kind() == TypeKind::kArray ? array : Type::Unranked(TypeKind::kArray));
  return absl::OkStatus();
}

absl::Status InferRead(ShapeContext& op) {
  const Type array = op.Input("X");
  OARLOCK_RETURN_IF_ERROR(CheckArray(array));
  op.Set("Out", Join(array ? array.WithKind(TypeKind::kDense) : Type(), op.Input("X_W")));
  return absl::OkStatus();
}

absl::Status InferLength(ShapeContext& op) {
  op.Set("Out", Type(DType::kI64, {1}));
  return CheckArray(op.Input("X"));
}

absl::Status InferToTensor(ShapeContext& op) {
  const Type array = op.Input("X");
  OARLOCK_RETURN_IF_ERROR(CheckArray(array));
  op.Set("OutIndex", Type(DType::kI32, {kDynamic}));
  if (!array.ranked()) return absl::OkStatus();
  Dims dims = array.dims();
  if (op.Bool("use_stack")) {
    OARLOCK_ASSIGN_OR_RETURN(const int axis, NormalizeAxis(op.Int("axis"), array.rank() + 1));
    dims.insert(dims.begin() + axis, kDynamic);
  } else {
    OARLOCK_ASSIGN_OR_RETURN(const int axis, NormalizeAxis(op.Int("axis"), array.rank()));
    dims[axis] = kDynamic;
  }
  op.Set("Out", Type(array.dtype(), dims));
  return absl::OkStatus();
}

}  // namespace

OARLOCK_SCHEMAS {
  Define("write_to_array")
      .Opaque("it works on tensor arrays")
      .In("X I")
      .Out("Out")
      .Keeps("Out")
      .MayBeUndefined("X")
      .AnyKind()
      .Infer(InferWrite)
      .Differentiable();
  Define("read_from_array")
      .Opaque("it works on tensor arrays")
      .In("X I X_W?")
      .Out("Out")
      .MayBeUndefined("X X_W")
      .ShapeOnly("X_W")
      .AnyKind()
      .Infer(InferRead)
      .Differentiable();
  Define("lod_array_length")
      .Opaque("it works on tensor arrays")
      .In("X")
      .Out("Out")
      .MayBeUndefined("X")
      .AnyKind()
      .Infer(InferLength);
  Define("tensor_array_to_tensor")
      .Opaque("it works on tensor arrays")
      .In("X")
      .Out("Out OutIndex")
      .Attr("axis", 0)
      .Attr("use_stack", false)
      .MayBeUndefined("X")
      .Auxiliary("OutIndex")
      .AnyKind()
      .Infer(InferToTensor)
      .Differentiable();
  DefineWithAttrsOf("tensor_array_to_tensor_grad", "tensor_array_to_tensor")
      .In("X Out@GRAD")
      .Out("X@GRAD")
      .AnyKind()
      .Infer(SameType("X", "X@GRAD"));
}

}  // namespace oarlock
