// Kernels that join tensors or take one apart.
#include "ops/paddle/concat.h"

#include "kernels/cpu/tensor/strided_loop.h"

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

KernelFactory Separating(std::string_view input, std::string_view output) {
  return [input, output](KernelSetup& setup) {
    const Operand x = setup.In(input);
    const std::vector<Selection> selections = PartSelections(setup, x.type);
    std::vector<std::pair<Result, StridedLoop>> parts;
    for (int i = 0; i < std::ssize(selections); ++i) {
      if (const Result out = setup.Out(output, i)) {
        parts.emplace_back(out, StridedLoop::Reading(selections[i], x.type.dtype()));
      }
    }
    return Kernel([=](KernelArgs& args) {
      for (const auto& [out, loop] : parts) loop.Copy(args.In(x), args.Out(out));
      return absl::OkStatus();
    });
  };
}

}  // namespace

OARLOCK_KERNELS {
  RegisterSingle("concat", "Out", Joining("X"));
  RegisterSingle("stack", "Y", Joining("X"));
  RegisterSingle("unstack_grad", "X@GRAD", Joining("Y@GRAD"));
  RegisterAll("split unbind", Separating("X", "Out"));
  RegisterAll("unstack", Separating("X", "Y"));
  RegisterAll("concat_grad", Separating("Out@GRAD", "X@GRAD"));
  RegisterAll("stack_grad", Separating("Y@GRAD", "X@GRAD"));
}

}  // namespace oarlock::tensor_ops
