#include "runtime/recorded_step.h"

#include <optional>

#include "kernels/backend.h"

namespace oarlock {
namespace {

class RecordedStep final : public Step {
 public:
  RecordedStep(std::unique_ptr<Stretch> stretch, Machine& machine)
      : stretch_(std::move(stretch)), machine_(machine) {}

  absl::Status Run() override {
    Stream& stream = *machine_.stream;
    // A first run loads kernels and uploads tables, which a recording may not. LoD is passed on by
    // the steps themselves.
    if (!warm_ || machine_.has_lod) {
      const int64_t before = stream.work().seeds;
      OARLOCK_RETURN_IF_ERROR(stretch_->Run());
      max_seeds_ = stream.work().seeds - before;
      warm_ = true;
      return absl::OkStatus();
    }
    if (recording_ && recorded_moves_ == machine_.state_moves) {
      OARLOCK_RETURN_IF_ERROR(stretch_->RunHostPart());
      for (uint64_t& seed : recording_->seeds) seed = machine_.seeds.Next();
    } else {
      stream.Wait();  // An earlier recording may still be running.
      recording_.reset();
      OARLOCK_ASSIGN_OR_RETURN(recording_,
                               stream.Record(max_seeds_, [&] { return stretch_->Run(); }));
      recorded_moves_ = machine_.state_moves;
    }
    stream.Replay(*recording_);
    return stream.status();
  }

 private:
  const std::unique_ptr<Stretch> stretch_;
  int64_t max_seeds_ = 0;
  Machine& machine_;
  bool warm_ = false;
  std::optional<Recording> recording_;
  int64_t recorded_moves_ = 0;
};

}  // namespace

std::unique_ptr<Step> MakeRecordedStep(std::unique_ptr<Stretch> stretch, Machine& machine) {
  return std::make_unique<RecordedStep>(std::move(stretch), machine);
}

}  // namespace oarlock
