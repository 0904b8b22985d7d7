// Ops that pad, rotate or stretch a tensor.
#include "ops/paddle/pad.h"

#include <algorithm>

#include "ops/paddle/tensor_rules.h"

namespace oarlock::tensor_ops {
namespace {

absl::StatusOr<Type> Padded(const OpView& op, Type x) {
  OARLOCK_ASSIGN_OR_RETURN(const Dims paddings, Paddings(op, x.rank()));
  const std::string_view mode = op.String("mode");
  const bool constant = mode.empty() || mode == "constant";
  OARLOCK_REQUIRE(
      constant || mode == "reflect" || mode == "replicate" || mode == "edge" || mode == "circular",
      "mode '", mode, "' is unknown");
  Dims dims = x.dims();
  for (int i = 0; i < 2 * x.rank(); ++i) {
    const int64_t padding = paddings[i];
    const Dim length = x.dim(i / 2);
    Dim& dim = dims[i / 2];
    if (padding == 0) continue;
    if (IsSymbol(padding) || !IsKnown(dim)) {
      dim = kDynamic;
      continue;
    }
    const bool has_source = constant || (mode == "reflect" ? padding < length : length > 0);
    OARLOCK_REQUIRE(has_source && padding >= -dim && padding < INT32_MAX, "axis ", i / 2, " of ", x,
                    " cannot be padded by ", padding);
    dim += padding;
  }
  return x.WithDims(dims);
}

absl::StatusOr<Type> Unpadded(const OpView& op, Type out) {
  OARLOCK_ASSIGN_OR_RETURN(const Dims paddings, Paddings(op, out.rank()));
  Dims dims = out.dims();
  for (int i = 0; i < 2 * out.rank(); ++i) {
    Dim& dim = dims[i / 2];
    OARLOCK_REQUIRE(paddings[i] >= 0 && (!IsKnown(dim) || paddings[i] <= dim), "axis ", i / 2,
                    " of ", out, " has no padding of ", paddings[i]);
    if (paddings[i] > 0) dim = IsKnown(dim) ? dim - paddings[i] : kDynamic;
  }
  return out.WithDims(dims);
}

absl::StatusOr<Type> Rolled(const OpView& op, Type x) {
  const Dims axes = op.Ints("axis");
  for (int64_t axis : axes) OARLOCK_RETURN_IF_ERROR(NormalizeAxis(axis, x.rank()).status());
  const std::optional<Dims> shifts = op.IntsFrom("shifts", "ShiftsTensor");
  OARLOCK_REQUIRE(!shifts || shifts->size() == std::max<size_t>(axes.size(), 1), "there are ",
                  shifts->size(), " shifts for ", axes.size(), " axes");
  return x;
}

absl::StatusOr<Type> Interleaved(const OpView& op, Type x) {
  OARLOCK_ASSIGN_OR_RETURN(const int axis, NormalizeAxis(op.Int("dim"), x.rank()));
  const bool listed = op.Has("RepeatsTensor");
  if (listed) {
    OARLOCK_RETURN_IF_ERROR(RequireIndex(op, "RepeatsTensor"));
    OARLOCK_RETURN_IF_ERROR(
        RequireSize(op, "RepeatsTensor", op.Input("RepeatsTensor").dtype(), x.dim(axis)));
  }
  Dim sum = 0;
  for (int64_t count : op.IntsFrom("Repeats", "RepeatsTensor").value_or(Dims{SymbolDim(0)})) {
    OARLOCK_REQUIRE(IsSymbol(count) || (count >= 0 && count < INT32_MAX), "a repeat count is ",
                    count);
    sum = AddDims(sum, AsDim(count));
  }
  Dims dims = x.dims();
  dims[axis] = listed ? sum : MultiplyDims(dims[axis], sum);
  return x.WithDims(dims);
}

void DefineImagePad(std::string_view type, std::string_view value, const char* format) {
  Define(type)
      .In("X Paddings?")
      .Out("Out")
      .Attr("paddings", AttrKind::kInts)
      .Attr("mode", "constant")
      .Attr(value, 0.0)
      .Attr("data_format", format)
      .SetupData("Paddings")
      .Infer(Forward(Padded))
      .Differentiable();
  DefineGradient(type, Padded).In("Paddings?").SetupData("Paddings");
}

}  // namespace

absl::StatusOr<Dims> Paddings(const OpView& op, int rank) {
  const int spatial = op.type().starts_with("pad3d") ? 3 : op.type().starts_with("pad2d") ? 2 : 0;
  OARLOCK_REQUIRE(spatial == 0 || rank == spatial + 2, "X must have rank ", spatial + 2);
  const size_t count = 2 * (spatial > 0 ? spatial : rank);
  const Dims given = op.IntsFrom("paddings", "Paddings").value_or(Dims(count, SymbolDim(0)));
  OARLOCK_REQUIRE(given.size() == count, "there are ", given.size(), " paddings, not ", count);
  if (spatial == 0) return given;
  const int first = op.String("data_format").ends_with('C') ? 1 : 2;
  Dims paddings(2 * rank);
  for (int i = 0; i < spatial; ++i) {
    // pad3d lists the innermost axis first.
    const int axis = first + (spatial == 3 ? 2 - i : i);
    std::copy_n(&given[2 * i], 2, &paddings[2 * axis]);
  }
  return paddings;
}

OARLOCK_SCHEMAS {
  using enum AttrKind;
  Define("pad")
      .In("X")
      .Out("Out")
      .RequiredAttr("paddings", kInts)
      .Attr("pad_value", 0.0)
      .Infer(Forward(Padded))
      .Differentiable();
  DefineWithAttrsOf("pad_grad", "pad")
      .In("Out@GRAD")
      .Out("X@GRAD")
      .Infer(Forward(Unpadded, "Out@GRAD", "X@GRAD"));
  DefineImagePad("pad2d", "pad_value", "NCHW");
  DefineImagePad("pad3d", "value", "NCDHW");

  Define("roll")
      .In("X ShiftsTensor?")
      .Out("Out")
      .Attr("shifts", kLongs)
      .Attr("axis", kLongs)
      .SetupData("ShiftsTensor")
      .Infer(Forward(Rolled))
      .Differentiable();
  DefineGradient("roll", Rolled).In("ShiftsTensor?").SetupData("ShiftsTensor");

  Define("repeat_interleave")
      .In("X RepeatsTensor?")
      .Out("Out")
      .Attr("Repeats", 0)
      .Attr("dim", 0)
      .SetupData("RepeatsTensor")
      .Infer(Forward(Interleaved))
      .Differentiable();
  DefineGradient("repeat_interleave", Interleaved).In("RepeatsTensor?").SetupData("RepeatsTensor");
}

}  // namespace oarlock::tensor_ops
