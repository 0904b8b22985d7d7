#include "kernels/backend.h"

namespace oarlock {

extern constinit const Backend kReferenceBackend = {Device::kReference, "reference", "none",
                                                    "none"};

}  // namespace oarlock
