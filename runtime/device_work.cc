#include "runtime/device_work.h"

#include <algorithm>

#include "ir/devices.h"

namespace oarlock {
namespace {

// Addresses that are equal where the plan's are, since a kernel skips what is in place already.
class PlannedArgs final : public KernelArgs {
 public:
  PlannedArgs(const Op& op, const Plan& plan, Stream& stream) {
    const auto address = [&](const Value* value) -> void* {
      if (!value) return nullptr;
      const Location at = plan[*value];
      return at.fixed() ? Nowhere(at.buffer + 1, at.offset)
                        : Nowhere(std::ssize(plan.buffers) + 1 + value->id(), 0);
    };
    for (const Use& use : op.operands()) in_.push_back(address(use.get()));
    for (const Value& result : op.results()) out_.push_back(address(&result));
    inputs_ = in_.data();
    outputs_ = out_.data();
    workspace_ = Nowhere(0, kAlignment);
    stream_ = &stream;
  }

  absl::Status Allocate(const Result&, const Dims&) override { return absl::OkStatus(); }
  const Lod& lod(const Operand&) const override { return no_lod_; }
  void SetLod(const Result&, Lod) override {}
  const Rows* rows(const Operand&) const override { return nullptr; }
  void SetRows(const Result&, Rows) override {}
  uint64_t NextSeed() override { return 0; }

 private:
  static std::byte* Nowhere(uint64_t buffer, int64_t offset) {
    return reinterpret_cast<std::byte*>((buffer << 40) + offset);
  }

  std::vector<const void*> in_;
  std::vector<void*> out_;
  Lod no_lod_;
};

}  // namespace

Work WorkOfStep(const Backend& backend, const Compiled& compiled) {
  const std::unique_ptr<Stream> stream = backend.open_dry();
  for (const Op* op : compiled.plan.steps) {
    const auto is_sized = [&](const Use& use) {
      return !use.get() || (use.get()->type().IsStatic() &&
                            (!IsSetupData(use) || compiled.known.Data(*op, use.index())));
    };
    if (!OnDevice(*op) || !std::ranges::all_of(op->operands(), is_sized)) continue;
    const absl::StatusOr<PreparedKernel> prepared =
        Prepare(*op, compiled.known, [](int) { return false; }, {backend.device});
    PlannedArgs args(*op, compiled.plan, *stream);
    if (prepared.ok()) prepared->kernel(args).IgnoreError();
  }
  return stream->work();
}

}  // namespace oarlock
