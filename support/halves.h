// Conversions between f32 and the half types, in vectors. Each returns how many of the first
// elements it has converted, and leaves the rest to ConvertElements.
#pragma once

#include "support/dtype.h"

namespace oarlock {

int64_t WidenHalves(DType half, const void* source, void* target, int64_t count);
int64_t RoundToHalves(DType half, const void* source, void* target, int64_t count);

}  // namespace oarlock
