// Ops that put pooled maxima back where they were found.
#include "ops/paddle/tensor_rules.h"

namespace oarlock::tensor_ops {
namespace {

// Paddle reads only output_size. The window's attributes are for readers that work it out.
absl::StatusOr<Type> Unpooled(const OpView& op, Type x) {
  const int spatial = op.type().starts_with("unpool3d") ? 3 : 2;
  OARLOCK_RETURN_IF_ERROR(RequireRank(op, "X", spatial + 2));
  OARLOCK_RETURN_IF_ERROR(RequireType(op, "Indices", DType::kI32, x.dims()));
  OARLOCK_ASSIGN_OR_RETURN(
      Dims dims, AsDims(op.IntsFrom("output_size").value_or(Dims(spatial, SymbolDim(0)))));
  OARLOCK_REQUIRE(std::ssize(dims) == spatial, "output_size must be ", spatial, " numbers");
  dims.insert(dims.begin(), {x.dim(0), x.dim(1)});
  return x.WithDims(dims);
}

Schema& DefineUnpool(std::string_view type, int spatial) {
  return Define(type)
      .In("X Indices")
      .Out("Out")
      .RequiredAttr("ksize", AttrKind::kInts)
      .Attr("strides", Dims(spatial, 1))
      .Attr("paddings", Dims(spatial, 0))
      .Attr("output_size", Dims(spatial, 0))
      .Attr("data_format", spatial == 3 ? "NCDHW" : "NCHW")
      .Infer(Forward(Unpooled))
      .Differentiable();
}

}  // namespace

OARLOCK_SCHEMAS {
  DefineUnpool("unpool", 2).Attr("unpooling_type", "max");
  DefineUnpool("unpool3d", 3);
  for (const char* type : {"unpool", "unpool3d"}) {
    DefineGradient(type, Unpooled).In("Indices Out?").ShapeOnly("Out");
  }
}

}  // namespace oarlock::tensor_ops
