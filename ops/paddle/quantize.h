// What an op of quantisation does, for its body and its kernel.
#pragma once

#include "ir/op_view.h"

namespace oarlock::elementwise {

struct Quantization {
  explicit Quantization(const OpView& op);  // Raises for attributes that do not fit.

  // The steps, in their order.
  bool measures;  // Finds the scale in X, rather than in an operand.
  bool averages;  // Blends it with the scales of earlier steps.
  bool rounds;    // Turns -scale...scale into the integers -levels...levels.
  bool restores;  // Turns such integers back.

  double levels = 1;
  int axis = -1;                 // The one along which each channel has its own scale, if any.
  Dims scale_dims;               // Aligned with X.
  std::string_view scale;        // The slot, if there is one.
  std::string_view result;       // The slot.
  std::string_view unsupported;  // Why the op cannot run, if so.
};

}  // namespace oarlock::elementwise
