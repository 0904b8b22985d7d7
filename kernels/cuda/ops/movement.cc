// Ops whose results are selections of their operands, and their gradients.
#include "kernels/cuda/ops/staged_kernel.h"
#include "ops/paddle/concat.h"
#include "ops/paddle/creation.h"
#include "ops/paddle/rearrange.h"
#include "ops/paddle/slice.h"

namespace oarlock::cuda {
namespace {

using tensor_ops::SelectionRule;

Move Reading(const Place& source, const Selection& from, const Place& target) {
  return {source, from, target, Selection::Whole(from.dims)};
}

Move Writing(const Place& source, const Place& target, const Selection& to) {
  return {source, Selection::Whole(to.dims), target, to};
}

void RegisterCopy(std::string_view types, std::string_view input, std::string_view output) {
  RegisterSingle(types, output, [input](StagedKernel& staged, const Place& out) {
    if (staged.setup.Has(input)) staged.Then(Copying(staged.setup.In(input), out));
    return absl::OkStatus();
  });
}

void RegisterSelection(std::string_view types, SelectionRule rule, std::string_view input = "X",
                       std::string_view output = "Out") {
  RegisterSingle(types, output, [rule, input](StagedKernel& staged, const Place& out) {
    const Operand x = staged.setup.In(input);
    staged.Then(Copying({Reading(x, rule(staged.setup, x.type), out)}));
    return absl::OkStatus();
  });
}

// Sends each element of Out@GRAD back to the place that it was read from.
void RegisterGradient(std::string_view types, SelectionRule rule,
                      std::string_view output = "X@GRAD") {
  RegisterSingle(types, output, [rule](StagedKernel& staged, const Place& out) {
    const Place gradient = staged.setup.In("Out@GRAD");
    const Selection read = rule(staged.setup, Type(out.dtype, out.dims));
    if (read.size() <= out.size) {
      if (read.size() < out.size) staged.Then(Filling(out, 0));
      staged.Then(Copying({Writing(gradient, out, read)}));
      return absl::OkStatus();
    }
    // Only a broadcast reads an element twice.
    Dims kept = read.dims;
    for (size_t axis = 0; axis < kept.size(); ++axis)
      kept[axis] = read.strides[axis] ? kept[axis] : 1;
    staged.Over(read.dims);
    staged.Reduce(out.As(kept), staged.In(gradient.As(read.dims)));
    return absl::OkStatus();
  });
}

void RegisterJoin(std::string_view type, std::string_view input, std::string_view output) {
  RegisterSingle(type, output, [input](StagedKernel& staged, const Place& out) {
    KernelSetup& setup = staged.setup;
    const std::vector<Selection> parts =
        tensor_ops::PartSelections(setup, Type(out.dtype, out.dims));
    std::vector<Move> moves;
    for (const auto& [x, part] : llvm::zip(setup.Ins(input), parts))
      moves.push_back(Writing(x, out, part));
    staged.Then(Copying(moves));
    return absl::OkStatus();
  });
}

void RegisterSplit(std::string_view types, std::string_view input, std::string_view output) {
  Register(types, "", [input, output](StagedKernel& staged) {
    const Operand x = staged.setup.In(input);
    const std::vector<Selection> parts = tensor_ops::PartSelections(staged.setup, x.type);
    std::vector<Move> moves;
    for (const auto& [out, part] : llvm::zip(staged.setup.Outs(output), parts)) {
      if (out) moves.push_back(Reading(x, part, out));
    }
    staged.Then(Copying(moves));
    return absl::OkStatus();
  });
}

absl::Status SetValue(StagedKernel& staged, const Place& out) {
  KernelSetup& setup = staged.setup;
  const Operand x = setup.In("Input");
  Place value = setup.In("ValueTensor");
  if (!value) {
    OARLOCK_ASSIGN_OR_RETURN(const Tensor listed, tensor_ops::ListedValues(setup, out.dtype));
    value = staged.Temporary(setup.Ints("shape"), out.dtype);
    OARLOCK_REQUIRE(listed.size() == value.size, "there are ", listed.size(), " values for shape ",
                    ToString(value.dims));
    staged.Then(Filling(value, listed));
  }
  staged.Then(Copying(x, out));
  staged.Then(Copying(value, tensor_ops::AssignedSelection(setup, x.type, value.dims), out,
                      tensor_ops::SliceSelection(setup, x.type)));
  return absl::OkStatus();
}

}  // namespace

OARLOCK_KERNELS {
  RegisterCopy("assign", "X", "Out");
  for (std::string_view type : {"reshape", "reshape2", "squeeze", "squeeze2", "unsqueeze",
                                "unsqueeze2", "flatten", "flatten2", "flatten_contiguous_range"}) {
    RegisterCopy(type, "X", "Out");
    RegisterCopy(absl::StrCat(type, "_grad"), "Out@GRAD", "X@GRAD");
  }

  const std::pair<std::string_view, SelectionRule> kSelections[] = {
      {"transpose", tensor_ops::TransposeSelection}, {"transpose2", tensor_ops::TransposeSelection},
      {"expand_v2", tensor_ops::ExpandSelection},    {"expand_as_v2", tensor_ops::ExpandSelection},
      {"expand", tensor_ops::TileSelection},         {"tile", tensor_ops::TileSelection}};
  for (const auto& [type, rule] : kSelections) {
    RegisterSelection(type, rule);
    RegisterGradient(absl::StrCat(type, "_grad"), rule);
  }
  RegisterSelection("slice strided_slice", tensor_ops::SliceSelection, "Input");
  RegisterGradient("slice_grad strided_slice_grad", tensor_ops::SliceSelection, "Input@GRAD");
  RegisterSingle("set_value", "Out", SetValue);

  RegisterJoin("concat", "X", "Out");
  RegisterJoin("stack", "X", "Y");
  RegisterJoin("unstack_grad", "Y@GRAD", "X@GRAD");
  RegisterSplit("split unbind", "X", "Out");
  RegisterSplit("unstack", "X", "Y");
  RegisterSplit("concat_grad", "Out@GRAD", "X@GRAD");
  RegisterSplit("stack_grad", "Y@GRAD", "X@GRAD");
}

}  // namespace oarlock::cuda
