#include "kernels/user_kernel.h"

#include "ir/user_ops.h"
#include "llvm/ADT/STLExtras.h"

namespace oarlock {
namespace {

Tensor Over(Type type, const std::byte* data) {
  return {type.dtype(), type.dims(), {std::shared_ptr<void>(), data}};
}

absl::Status Store(const Op& op, const Result& result, const Tensor& given, KernelArgs& args) {
  const Symbol slot = op.SlotOf(op.results()[result.index]).name;
  OARLOCK_REQUIRE(given, "its implementation gives nothing for ", slot);
  const Type wanted = result.type;
  OARLOCK_REQUIRE(given.dtype() == wanted.dtype() &&
                      (!wanted.ranked() || MayEqual(wanted.dims(), given.dims())),
                  "its implementation gives ", given.TypeName(), " for ", slot,
                  ", which should be ", wanted);
  OARLOCK_RETURN_IF_ERROR(args.Allocate(result, given.dims()));
  CopyBytes(args.Out(result), given.data(), given.byte_size());
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Kernel> PrepareImplementation(KernelSetup& setup) {
  const Op& op = setup.op();
  std::vector<Operand> operands;
  std::vector<Result> results;
  for (const SlotSchema& slot : op.schema()->inputs)
    llvm::append_range(operands, setup.Ins(slot.name.str()));
  for (const SlotSchema& slot : op.schema()->outputs)
    llvm::append_range(results, setup.Outs(slot.name.str()));
  std::erase_if(operands, [](const Operand& operand) { return !operand; });
  std::erase_if(results, [](const Result& result) { return !result; });
  return Kernel([&op, operands, results](KernelArgs& args) {
    std::vector<Tensor> in(op.operands().size());
    std::vector<Tensor> out(op.results().size());
    for (const Operand& operand : operands)
      in[operand.index] = Over(operand.type, args.In(operand));
    for (const Result& result : results) {
      if (result.type.IsStatic()) out[result.index] = Over(result.type, args.Out(result));
    }
    const std::shared_ptr<const Implementation> code = op.schema()->user->implementation.load();
    absl::Status status = Catching([&] { code->run(op, in, out); });
    for (const Result& result : results) {
      if (status.ok()) status = Store(op, result, out[result.index], args);
    }
    return code->line.Mark(status);
  });
}

}  // namespace oarlock
