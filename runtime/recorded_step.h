#pragma once

#include <memory>

#include "runtime/machine.h"

namespace oarlock {

// Ops with no transfer among them, of which those on the device have fixed kernels and addresses.
class Stretch : public Step {
 public:
  // The two sides share no memory, so the host's part can run by itself.
  virtual absl::Status RunHostPart() = 0;
};

// Runs the stretch once, records it the second time as a CUDA Graph, and from then on replays that.
// Its ops on the host draw no seeds.
std::unique_ptr<Step> MakeRecordedStep(std::unique_ptr<Stretch> stretch, Machine& machine);

}  // namespace oarlock
