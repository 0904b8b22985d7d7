// Convolutions and pooling.
#include "ir/axis_rule.h"
#include "ir/schema.h"
#include "ops/paddle/window.h"

namespace oarlock {
namespace {

using Ints = std::vector<int64_t>;

absl::Status CheckRank(const OpView& op, std::string_view slot) {
  const int rank = op.type().find("3d") == std::string_view::npos ? 4 : 5;
  OARLOCK_REQUIRE(op.Input(slot).rank() == rank, slot, " must have rank ", rank, ", not ",
                  op.Input(slot));
  return absl::OkStatus();
}

absl::StatusOr<Type> ConvResult(const OpView& op) {
  OARLOCK_RETURN_IF_ERROR(CheckRank(op, "Input"));
  const Type input = op.Input("Input");
  if (op.type().find("transpose") == std::string_view::npos) {
    OARLOCK_ASSIGN_OR_RETURN(const Window window, ConvWindow(op, input));
    return input.WithDims(window.OutputDims());
  }
  OARLOCK_ASSIGN_OR_RETURN(const Window window, TransposedConvWindow(op, input));
  return input.WithDims(window.InputDims());
}

absl::Status CheckLike(const OpView& op, std::string_view slot, Type want) {
  const Type type = op.Input(slot);
  OARLOCK_REQUIRE(!type || (type.dtype() == want.dtype() && MayEqual(type.dims(), want.dims())),
                  slot, " is ", type, ", not ", want);
  return absl::OkStatus();
}

absl::Status InferConv(ShapeContext& op) {
  OARLOCK_ASSIGN_OR_RETURN(const Type result, ConvResult(op));
  op.Set("Output", result);
  return absl::OkStatus();
}

absl::Status InferConvGrad(ShapeContext& op) {
  OARLOCK_ASSIGN_OR_RETURN(const Type result, ConvResult(op));
  op.Set("Input@GRAD", op.Input("Input"));
  op.Set("Filter@GRAD", op.Input("Filter"));
  return CheckLike(op, "Output@GRAD", result);
}

absl::StatusOr<Type> PoolResult(const OpView& op) {
  OARLOCK_RETURN_IF_ERROR(CheckRank(op, "X"));
  OARLOCK_ASSIGN_OR_RETURN(const Window window, PoolWindow(op));
  return op.Input("X").WithDims(window.OutputDims());
}

absl::Status InferPool(ShapeContext& op) {
  OARLOCK_ASSIGN_OR_RETURN(const Type result, PoolResult(op));
  op.Set("Out", result);
  op.Set("Mask", result.WithDType(DType::kI32));
  return absl::OkStatus();
}

absl::Status InferPoolGrad(ShapeContext& op) {
  OARLOCK_ASSIGN_OR_RETURN(const Type result, PoolResult(op));
  op.Set("X@GRAD", op.Input("X"));
  OARLOCK_RETURN_IF_ERROR(CheckLike(op, "Out", result));
  OARLOCK_RETURN_IF_ERROR(CheckLike(op, "Mask", result.WithDType(DType::kI32)));
  return CheckLike(op, "Out@GRAD", result);
}

constexpr AxisRule kConvAxes = {.carried = "Input Output",
                                .unmoved = "Filter",
                                .format_attr = "data_format",
                                .faster_channels_last = true};
constexpr AxisRule kPoolAxes = {.carried = "X Out", .format_attr = "data_format"};

void DefineConv(const std::string& type, int rank) {
  const bool transposed = type.ends_with("transpose");
  // Programs that Paddle's oneDNN passes rewrote have a Bias and ResidualData.
  Schema& conv = Define(type)
                     .In(transposed ? "Input Filter Bias?" : "Input Filter Bias? ResidualData?")
                     .Out("Output")
                     .Attr("strides", Ints(rank, 1))
                     .Attr("paddings", Ints(rank, 0))
                     .Attr("padding_algorithm", "EXPLICIT")
                     .Attr("dilations", Ints(rank, 1))
                     .Attr("groups", 1)
                     .Attr("data_format", rank == 3 && !transposed ? "NCDHW" : "NCHW")
                     .Infer(InferConv)
                     .Axes(kConvAxes)
                     .Differentiable();
  if (transposed) conv.Attr("output_padding", AttrKind::kInts).Attr("output_size", AttrKind::kInts);
  DefineWithAttrsOf(type + "_grad", type)
      .In("Input Filter Bias? ResidualData? Output@GRAD")
      .Out("Input@GRAD Filter@GRAD Bias@GRAD?")
      .Infer(InferConvGrad)
      .Axes(kConvAxes);
}

Schema& DefinePooling(std::string_view type, int rank) {
  return Define(type)
      .In("X")
      .RequiredAttr("ksize", AttrKind::kInts)
      .Attr("strides", Ints(rank, 1))
      .Attr("paddings", Ints(rank, 0))
      .Attr("global_pooling", false)
      .Attr("adaptive", false)
      .Infer(InferPool)
      .Differentiable();
}

void DefinePools(int rank) {
  const std::string pool = absl::StrCat("pool", rank, "d");
  DefinePooling(pool, rank)
      .Out("Out")
      .Attr("ceil_mode", false)
      .Attr("exclusive", true)
      .Attr("data_format", rank == 3 ? "NCDHW" : "NCHW")
      .Attr("pooling_type", "")
      .Attr("padding_algorithm", "EXPLICIT")
      .Attr("use_cudnn", false)
      .Axes(kPoolAxes);
  DefineWithAttrsOf(pool + "_grad", pool)
      .In("X Out Out@GRAD")
      .Out("X@GRAD")
      .Infer(InferPoolGrad)
      .Axes(kPoolAxes);

  const std::string indexed = absl::StrCat("max_", pool, "_with_index");
  DefinePooling(indexed, rank).Out("Out Mask");
  DefineWithAttrsOf(indexed + "_grad", indexed)
      .In("X Mask Out@GRAD")
      .Out("X@GRAD")
      .ShapeOnly("X")
      .Infer(InferPoolGrad);
}

}  // namespace

OARLOCK_SCHEMAS {
  for (const char* type :
       {"conv2d", "depthwise_conv2d", "conv2d_transpose", "depthwise_conv2d_transpose"}) {
    DefineConv(type, 2);
  }
  DefineConv("conv3d", 3);
  DefineConv("conv3d_transpose", 3);
  DefinePools(2);
  DefinePools(3);
}

}  // namespace oarlock
