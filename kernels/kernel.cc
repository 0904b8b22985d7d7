#include "kernels/kernel.h"

#include "ir/graph.h"
#include "llvm/ADT/StringMap.h"

namespace oarlock {
namespace {

using Registry = llvm::StringMap<KernelFactory>;

Registry& KernelsOf(Device device) {
  static auto* registries = new Registry[3];
  return registries[static_cast<int>(device)];
}

}  // namespace

Operand KernelSetup::In(std::string_view slot, int index) const {
  const Type type = Input(slot, index);
  if (!type) return {};
  const int position = OperandIndex(slot, index);
  return {position, type, constant_(position)};
}

Result KernelSetup::Out(std::string_view slot, int index) const {
  const int position = ResultIndex(slot, index);
  if (position < 0 || !op_->Writes(op_->results()[position])) return {};
  const Type type = Output(slot, index);
  if (!type) return {};
  return {position, type, op_->results()[position].HasUses()};
}

std::vector<Operand> KernelSetup::Ins(std::string_view slot) const {
  std::vector<Operand> operands(InputCount(slot));
  for (int i = 0; i < std::ssize(operands); ++i) operands[i] = In(slot, i);
  return operands;
}

std::vector<Result> KernelSetup::Outs(std::string_view slot) const {
  std::vector<Result> results(OutputCount(slot));
  for (int i = 0; i < std::ssize(results); ++i) results[i] = Out(slot, i);
  return results;
}

int64_t KernelSetup::ReserveWorkspace(int64_t bytes) {
  constexpr auto kStep = static_cast<int64_t>(kAlignment);
  return std::exchange(workspace_bytes_, workspace_bytes_ + (bytes + kStep - 1) / kStep * kStep);
}

void RegisterKernel(Device device, std::string_view type, KernelFactory factory) {
  if (!KernelsOf(device).try_emplace(type, std::move(factory)).second) {
    CheckFailed(__FILE__, __LINE__, absl::StrCat(type, " has two kernels").c_str());
  }
}

const KernelFactory* FindKernel(Device device, std::string_view type) {
  const auto found = KernelsOf(device).find(type);
  return found == KernelsOf(device).end() ? nullptr : &found->second;
}

}  // namespace oarlock
