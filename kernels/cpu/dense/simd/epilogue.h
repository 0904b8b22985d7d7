// The activations that are cheap enough to apply to a sum while it is still in a register.
#pragma once

#include <cstdint>

namespace oarlock {

struct Epilogue {
  // With clamp(v) = min(max(v, low), high):
  enum Kind : uint8_t {
    kIdentity,
    kRelu,   // max(x, 0), and 0 for NaN
    kClamp,  // clamp(x), as relu6
    kRamp,   // clamp(slope * x + offset), as hard_sigmoid
    kGate,   // x * (clamp(x + offset) * slope), as hard_swish
  };
  Kind kind = kIdentity;
  float low = 0;
  float high = 0;
  float slope = 1;
  float offset = 0;
};

}  // namespace oarlock
