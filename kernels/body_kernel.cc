#include "kernels/body_kernel.h"

#include <algorithm>

#include "kernels/evaluate.h"

namespace oarlock {
namespace {

absl::Status CheckResult(const Op& op, const Value& result, Type declared, const Value* computed) {
  if (!computed) {
    const bool needed = result.HasUses() && declared.size() != 0;
    return needed ? Unsupported("its result ", op.SlotOf(result).name, " is not computed")
                  : absl::OkStatus();
  }
  const Type type = computed->type();
  const Elements elements = ElementsOf(type.dtype());
  const bool fits = elements & kInexact ? elements == ElementsOf(declared.dtype())
                                        : type.dtype() == declared.dtype();
  if (fits && (!declared.ranked() || !type.ranked() || MayEqual(type.dims(), declared.dims())))
    return absl::OkStatus();
  return Internal("its body gives ", type, " for ", op.SlotOf(result).name, ", and its shape rule ",
                  declared);
}

class BodyKernel {
 public:
  BodyKernel(Expansion body, Device device) : body_(std::move(body)), device_(device) {}

  absl::Status Run(KernelArgs& args) const {
    std::vector<Tensor> values(body_.graph->value_id_bound());
    for (const Operand& operand : operands) {
      const Value& argument = *body_.operands[operand.index];
      const Tensor given(operand.type.dtype(), operand.type.dims(),
                         std::shared_ptr<const std::byte>(args.In(operand), [](auto) {}));
      const DType dtype = argument.type().dtype();
      // A result may be written over the operand, and so must not be that operand.
      const bool is_result = std::ranges::count(body_.results, &argument) > 0;
      values[argument.id()] = dtype != given.dtype() ? given.Cast(dtype)
                              : is_result            ? given.Copy()
                                                     : given;
    }
    for (const Op& op : body_.graph->top().ops()) {
      if (!op.Is(kYield)) OARLOCK_RETURN_IF_ERROR(RunOp(op, values, args));
    }
    for (const Result& result : results) {
      const Tensor& tensor = values[body_.results[result.index]->id()];
      OARLOCK_RETURN_IF_ERROR(args.Allocate(result, tensor.dims()));
      if (tensor.dtype() == result.type.dtype()) {
        CopyBytes(args.Out(result), tensor.data(), tensor.byte_size());
      } else {
        ConvertElements(tensor.dtype(), tensor.data(), result.type.dtype(), args.Out(result),
                        tensor.size());
      }
    }
    return absl::OkStatus();
  }

  const Expansion& body() const { return body_; }

  std::vector<Operand> operands;  // Those whose elements the body reads.
  std::vector<Result> results;    // Those that it gives.

 private:
  absl::Status RunOp(const Op& op, std::vector<Tensor>& values, KernelArgs& args) const {
    std::vector<Tensor> given;
    for (const Use& use : op.operands())
      given.push_back(use.get() ? values[use.get()->id()] : Tensor());
    OARLOCK_ASSIGN_OR_RETURN(std::vector<Tensor> computed,
                             EvaluateOn(device_, op, given, [&] { return args.NextSeed(); }));
    for (const Value& result : op.results())
      values[result.id()] = std::move(computed[result.index()]);
    for (const Use& use : op.operands()) {
      const auto comes_later = [&](const Use& other) { return op.IsBefore(other.user()); };
      if (use.get() && std::ranges::none_of(use.get()->uses(), comes_later))
        values[use.get()->id()] = {};
    }
    return absl::OkStatus();
  }

  Expansion body_;
  Device device_;
};

}  // namespace

absl::StatusOr<Expansion> ExpandForKernel(const KernelSetup& setup) {
  const Op& op = setup.op();
  const DType least = setup.device() == Device::kReference ? DType::kF64 : DType::kF32;
  OARLOCK_ASSIGN_OR_RETURN(Expansion body, ExpandWidened(op, setup.facts(), least));
  for (const Value& result : op.results()) {
    const Type type = setup.facts().ResultType(op, result.index());
    if (op.Writes(result) && type)
      OARLOCK_RETURN_IF_ERROR(CheckResult(op, result, type, body.results[result.index()]));
  }
  return body;
}

absl::StatusOr<Kernel> PrepareBody(const KernelSetup& setup) {
  const Op& op = setup.op();
  OARLOCK_ASSIGN_OR_RETURN(Expansion body, ExpandForKernel(setup));
  auto kernel = std::make_shared<BodyKernel>(std::move(body), setup.device());
  for (const Use& use : op.operands()) {
    const Value* argument = kernel->body().operands[use.index()];
    if (!argument || !argument->HasUses() || !use.ReadsData()) continue;
    const Type type = setup.facts().OperandType(op, use.index());
    if (type.dtype() != argument->type().dtype() &&
        !ConvertElements(type.dtype(), nullptr, DType::kF32, nullptr, 0))
      return Unsupported("elements of type ", type.dtype(), " are not supported");
    kernel->operands.push_back({use.index(), type});
  }
  for (const Value& result : op.results()) {
    const Type type = setup.facts().ResultType(op, result.index());
    if (type && kernel->body().results[result.index()])
      kernel->results.push_back({result.index(), type});
  }
  return Kernel([kernel](KernelArgs& args) { return kernel->Run(args); });
}

}  // namespace oarlock
