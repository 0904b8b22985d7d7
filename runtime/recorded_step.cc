#include "runtime/recorded_step.h"

#include <optional>

#include "kernels/backend.h"

namespace oarlock {
namespace {

class RecordedStep final : public Step {
 public:
  RecordedStep(std::unique_ptr<Stretch> stretch, int64_t max_seeds, Machine& machine)
      : stretch_(std::move(stretch)), max_seeds_(max_seeds), machine_(machine) {}

  absl::Status Run() override {
    Stream& stream = *machine_.stream;
    // A first run loads kernels and uploads tables, which a recording may not. LoD is passed on by
    // the steps themselves.
    if (!warm_ || machine_.has_lod) {
      OARLOCK_RETURN_IF_ERROR(stretch_->Run());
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
  const int64_t max_seeds_;
  Machine& machine_;
  bool warm_ = false;
  std::optional<Recording> recording_;
  int64_t recorded_moves_ = 0;
};

}  // namespace

std::unique_ptr<Step> MakeRecordedStep(std::unique_ptr<Stretch> stretch, int64_t max_seeds,
                                       Machine& machine) {
  return std::make_unique<RecordedStep>(std::move(stretch), max_seeds, machine);
}

}  // namespace oarlock
