// Kernels whose result is a selection of their operand, and their gradients.
#include "ops/paddle/rearrange.h"

#include "kernels/cpu/tensor/strided_loop.h"
#include "ops/paddle/creation.h"
#include "ops/paddle/slice.h"

namespace oarlock::tensor_ops {
namespace {

SingleFactory Copying(std::string_view input) {
  return [input](KernelSetup& setup, const Result& out) {
    return Kernel([x = setup.In(input), out](KernelArgs& args) {
      CopyBytes(args.Out(out), args.In(x), out.type.byte_size());
      return absl::OkStatus();
    });
  };
}

// Also between SelectedRows and the dense tensor of their rows.
absl::StatusOr<Kernel> PrepareAssign(KernelSetup& setup) {
  const Operand x = setup.In("X");
  const Result out = setup.Out("Out");
  if (x && !x.type.WithKind(TypeKind::kDense).IsStatic()) {
    return Unsupported("X is ", x.type, ", which is no tensor");
  }
  return Kernel([=](KernelArgs& args) -> absl::Status {
    if (!x || !out) return absl::OkStatus();
    if (!out.type.dense()) {
      OARLOCK_RETURN_IF_ERROR(args.Allocate(out, x.type.dims()));
      args.SetRows(out, *args.rows(x));
    }
    CopyBytes(args.Out(out), args.In(x), x.type.size() * ElementBytes(x.type));
    return absl::OkStatus();
  });
}

SingleFactory Selecting(SelectionRule rule, std::string_view input) {
  return [rule, input](KernelSetup& setup, const Result& out) {
    const Operand x = setup.In(input);
    const auto loop = StridedLoop::Reading(rule(setup, x.type), x.type.dtype());
    return Kernel([=](KernelArgs& args) {
      loop.Copy(args.In(x), args.Out(out));
      return absl::OkStatus();
    });
  };
}

// Sends each element of Out@GRAD back to the place that it was read from.
SingleFactory Returning(SelectionRule rule) {
  return [rule](KernelSetup& setup, const Result& x_grad) -> absl::StatusOr<Kernel> {
    const Operand out_grad = setup.In("Out@GRAD");
    const Selection selection = rule(setup, x_grad.type);
    const auto loop = StridedLoop::Writing(selection, x_grad.type.dtype());
    const bool covers_once = selection.size() == x_grad.type.size();
    Adder add = nullptr;
    if (selection.size() > x_grad.type.size()) {
      OARLOCK_ASSIGN_OR_RETURN(add, AdderFor(x_grad.type.dtype()));
    }
    return Kernel([=](KernelArgs& args) {
      if (!covers_once) FillZeros(args.Out(x_grad), x_grad.type.byte_size());
      if (add) {
        loop.Add(add, args.In(out_grad), args.Out(x_grad));
      } else {
        loop.Copy(args.In(out_grad), args.Out(x_grad));
      }
      return absl::OkStatus();
    });
  };
}

absl::StatusOr<Kernel> PrepareSetValue(KernelSetup& setup, const Result& out) {
  const Operand x = setup.In("Input");
  const Operand value = setup.In("ValueTensor");
  const Dims dims = value ? value.type.dims() : setup.Ints("shape");
  Tensor listed;
  if (!value) {
    OARLOCK_ASSIGN_OR_RETURN(listed, ListedValues(setup, x.type.dtype()));
    OARLOCK_REQUIRE(listed.size() == Product(dims), "there are ", listed.size(),
                    " values for shape ", ToString(dims));
  }
  const StridedLoop loop(AssignedSelection(setup, x.type, dims), SliceSelection(setup, x.type),
                         x.type.dtype());
  return Kernel([=](KernelArgs& args) {
    CopyBytes(args.Out(out), args.In(x), x.type.byte_size());
    loop.Copy(value ? args.In(value) : listed.data(), args.Out(out));
    return absl::OkStatus();
  });
}

}  // namespace

OARLOCK_KERNELS {
  RegisterAll("assign get_tensor_from_selected_rows", PrepareAssign);
  for (std::string_view type : {"reshape", "reshape2", "squeeze", "squeeze2", "unsqueeze",
                                "unsqueeze2", "flatten", "flatten2", "flatten_contiguous_range"}) {
    RegisterSingle(type, "Out", Copying("X"));
    RegisterSingle(absl::StrCat(type, "_grad"), "X@GRAD", Copying("Out@GRAD"));
  }

  RegisterSingle("transpose transpose2", "Out", Selecting(TransposeSelection, "X"));
  RegisterSingle("transpose_grad transpose2_grad", "X@GRAD", Returning(TransposeSelection));
  RegisterSingle("expand_v2 expand_as_v2", "Out", Selecting(ExpandSelection, "X"));
  RegisterSingle("expand_v2_grad expand_as_v2_grad", "X@GRAD", Returning(ExpandSelection));
  RegisterSingle("tile expand", "Out", Selecting(TileSelection, "X"));
  RegisterSingle("tile_grad expand_grad", "X@GRAD", Returning(TileSelection));

  RegisterSingle("slice strided_slice", "Out", Selecting(SliceSelection, "Input"));
  RegisterSingle("slice_grad strided_slice_grad", "Input@GRAD", Returning(SliceSelection));
  RegisterSingle("set_value", "Out", PrepareSetValue);
}

}  // namespace oarlock::tensor_ops
