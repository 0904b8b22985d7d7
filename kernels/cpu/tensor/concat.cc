// Kernels that join tensors or take one apart.
#include "ops/paddle/concat.h"

#include "kernels/cpu/tensor/strided_loop.h"
#include "kernels/geometry/sequences.h"

namespace oarlock::tensor_ops {
namespace {

SingleFactory Joining(std::string_view input) {
  return [input](KernelSetup& setup, const Result& out) {
    const std::vector<Operand> parts = setup.Ins(input);
    std::vector<StridedLoop> loops;
    for (const Selection& part : PartSelections(setup, out.type)) {
      loops.push_back(StridedLoop::Writing(part, out.type.dtype()));
    }
    return Kernel([=](KernelArgs& args) {
      for (size_t i = 0; i < parts.size(); ++i) loops[i].Copy(args.In(parts[i]), args.Out(out));
      return absl::OkStatus();
    });
  };
}

absl::StatusOr<Kernel> PrepareConcat(KernelSetup& setup, const Result& out) {
  OARLOCK_ASSIGN_OR_RETURN(const Kernel join, Joining("X")(setup, out));
  return JoiningLod(setup, join);
}

// Fills each result that is present with its selection of an operand.
struct Part {
  Operand source;
  Result target;
  StridedLoop loop;
};

Kernel CopyingParts(const std::vector<Part>& parts) {
  return [parts](KernelArgs& args) {
    for (const Part& part : parts) part.loop.Copy(args.In(part.source), args.Out(part.target));
    return absl::OkStatus();
  };
}

KernelFactory Separating(std::string_view input, std::string_view output) {
  return [input, output](KernelSetup& setup) {
    const Operand x = setup.In(input);
    const std::vector<Selection> selections = PartSelections(setup, x.type);
    std::vector<Part> parts;
    for (int i = 0; i < std::ssize(selections); ++i) {
      if (const Result out = setup.Out(output, i)) {
        parts.push_back({x, out, StridedLoop::Reading(selections[i], x.type.dtype())});
      }
    }
    return CopyingParts(parts);
  };
}

// A vector that lies along one axis of a grid.
Selection Line(Type grid, int axis) {
  Selection line = Selection::Broadcast({}, grid.dims());
  line.strides[axis] = 1;
  return line;
}

absl::StatusOr<Kernel> PrepareMeshgrid(KernelSetup& setup) {
  std::vector<Part> parts;
  for (int i = 0; i < setup.InputCount("X"); ++i) {
    const Result out = setup.Out("Out", i);
    if (!out) continue;
    OARLOCK_RETURN_IF_ERROR(RequireStatic(out));
    parts.push_back(
        {setup.In("X", i), out, StridedLoop::Reading(Line(out.type, i), out.type.dtype())});
  }
  return CopyingParts(parts);
}

absl::StatusOr<Kernel> PrepareMeshgridGrad(KernelSetup& setup) {
  const DType dtype = setup.Input("X").dtype();
  OARLOCK_ASSIGN_OR_RETURN(const Adder add, AdderFor(dtype));
  std::vector<Part> parts;
  for (int i = 0; i < setup.InputCount("X"); ++i) {
    const Operand grid = setup.In("outputs@GRAD", i);
    if (const Result out = setup.Out("X@GRAD", i))
      parts.push_back({grid, out, StridedLoop::Writing(Line(grid.type, i), dtype)});
  }
  return Kernel([=](KernelArgs& args) {
    for (const Part& part : parts) {
      FillZeros(args.Out(part.target), part.target.type.byte_size());
      part.loop.Add(add, args.In(part.source), args.Out(part.target));
    }
    return absl::OkStatus();
  });
}

}  // namespace

OARLOCK_KERNELS {
  RegisterSingle("concat", "Out", PrepareConcat);
  RegisterSingle("stack", "Y", Joining("X"));
  RegisterSingle("unstack_grad", "X@GRAD", Joining("Y@GRAD"));
  RegisterAll("split unbind", Separating("X", "Out"));
  RegisterAll("unstack", Separating("X", "Y"));
  RegisterAll("concat_grad", Separating("Out@GRAD", "X@GRAD"));
  RegisterAll("stack_grad", Separating("Y@GRAD", "X@GRAD"));
  RegisterAll("meshgrid", PrepareMeshgrid);
  RegisterAll("meshgrid_grad", PrepareMeshgridGrad);
}

}  // namespace oarlock::tensor_ops
