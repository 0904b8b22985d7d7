// Kernels that pad, rotate or stretch a tensor.
#include "ops/paddle/pad.h"

#include "kernels/cpu/tensor/remap.h"

namespace oarlock::tensor_ops {
namespace {

int64_t Wrapped(int64_t position, int64_t length) { return (position % length + length) % length; }

int64_t PaddedSource(std::string_view mode, int64_t position, int64_t length) {
  if (position >= 0 && position < length) return position;
  if (mode == "reflect") return position < 0 ? -position : 2 * (length - 1) - position;
  if (mode == "circular") return Wrapped(position, length);
  if (mode == "replicate" || mode == "edge") return position < 0 ? 0 : length - 1;
  return kPadding;
}

absl::StatusOr<std::vector<AxisTable>> PadTables(const OpView& op, Type x) {
  const Dims paddings = Paddings(op, x.rank());
  const std::string_view mode = PadMode(op);
  std::vector<AxisTable> tables(x.rank());
  for (int axis = 0; axis < x.rank(); ++axis) {
    const int64_t before = paddings[2 * axis];
    const int64_t after = paddings[2 * axis + 1];
    if (before == 0 && after == 0) continue;
    OARLOCK_RETURN_IF_ERROR(RequireShortAxis(x.dim(axis)));
    for (int64_t position = -before; position < x.dim(axis) + after; ++position) {
      tables[axis].push_back(static_cast<int32_t>(PaddedSource(mode, position, x.dim(axis))));
    }
  }
  return tables;
}

absl::StatusOr<Kernel> PreparePad(KernelSetup& setup, const Result& out) {
  const Operand x = setup.In("X");
  OARLOCK_ASSIGN_OR_RETURN(const auto tables, PadTables(setup, x.type));
  const double value = *setup.FloatFrom(setup.type() == "pad3d" ? "value" : "pad_value");
  return Remapping(x, out, x.type.dims(), tables, value);
}

absl::StatusOr<Kernel> PreparePadGrad(KernelSetup& setup, const Result& x_grad) {
  OARLOCK_ASSIGN_OR_RETURN(const auto tables, PadTables(setup, x_grad.type));
  return RemappingGradient(setup.In("Out@GRAD"), x_grad, x_grad.type.dims(), tables);
}

// The gradient rolls the other way.
absl::StatusOr<Kernel> PrepareRoll(KernelSetup& setup, const Result& out) {
  const bool backward = setup.Has("Out@GRAD");
  const Dims shifts = *setup.IntsFrom("shifts", "ShiftsTensor");
  Dims axes = setup.Ints("axis");
  const Dims dims = axes.empty() ? Dims{out.type.size()} : out.type.dims();
  axes.resize(shifts.size());
  Dims total(dims.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    const int axis = *NormalizeAxis(axes[i], dims.size());
    total[axis] += shifts[i] % dims[axis];
  }
  std::vector<AxisTable> tables(dims.size());
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    if (total[axis] == 0) continue;
    OARLOCK_RETURN_IF_ERROR(RequireShortAxis(dims[axis]));
    for (int64_t i = 0; i < dims[axis]; ++i) {
      const int64_t source = backward ? i + total[axis] : i - total[axis];
      tables[axis].push_back(static_cast<int32_t>(Wrapped(source, dims[axis])));
    }
  }
  return Remapping(setup.In(backward ? "Out@GRAD" : "X"), out, dims, tables);
}

absl::StatusOr<Kernel> PrepareInterleave(KernelSetup& setup, const Result& out) {
  const Type x = setup.Input("X");
  const int axis = *NormalizeAxis(setup.Int("dim"), x.rank());
  OARLOCK_RETURN_IF_ERROR(RequireShortAxis(x.dim(axis)));
  Dims counts = *setup.IntsFrom("Repeats", "RepeatsTensor");
  counts.resize(x.dim(axis), setup.Int("Repeats"));
  std::vector<AxisTable> tables(x.rank());
  for (int32_t i = 0; i < x.dim(axis); ++i) tables[axis].insert(tables[axis].end(), counts[i], i);
  return setup.Has("Out@GRAD") ? RemappingGradient(setup.In("Out@GRAD"), out, x.dims(), tables)
                               : Remapping(setup.In("X"), out, x.dims(), tables);
}

}  // namespace

OARLOCK_KERNELS {
  RegisterSingle("pad pad2d pad3d", "Out", PreparePad);
  RegisterSingle("pad_grad pad2d_grad pad3d_grad", "X@GRAD", PreparePadGrad);
  RegisterSingle("roll", "Out", PrepareRoll);
  RegisterSingle("roll_grad", "X@GRAD", PrepareRoll);
  RegisterSingle("repeat_interleave", "Out", PrepareInterleave);
  RegisterSingle("repeat_interleave_grad", "X@GRAD", PrepareInterleave);
}

}  // namespace oarlock::tensor_ops
