#include "kernels/backend.h"

namespace oarlock {

extern constinit const Backend kCpuBackend = {Device::kCpu, "cpu", "run", "run-training"};

}  // namespace oarlock
