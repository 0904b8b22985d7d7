// Sequence offsets that come from a file.
#pragma once

#include "support/status.h"
#include "support/tensor.h"

namespace oarlock {

// Each level rises from 0 to the number of items in the level below it.
absl::Status CheckLod(const Tensor& tensor);

}  // namespace oarlock
