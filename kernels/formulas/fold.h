#pragma once

#ifndef __CUDACC_RTC__
#include <cstdint>
#endif

namespace oarlock::elementwise {

// How a reduction combines. The largest and the smallest are NaN if any element is.
enum class Fold : uint8_t { kSum, kProduct, kMax, kMin };

}  // namespace oarlock::elementwise
