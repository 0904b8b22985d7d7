#pragma once

#include "ir/attribute.h"

namespace oarlock {

// What the attributes of a `scale` op come to: x * scale + bias.
struct ScaleAndBias {
  double scale = 1;
  double bias = 0;
};

inline ScaleAndBias ScaleAndBiasOf(const AttrReader& attrs) {
  const double scale = attrs.Float("scale");
  return {scale, attrs.Float("bias") * (attrs.Bool("bias_after_scale") ? 1 : scale)};
}

}  // namespace oarlock
