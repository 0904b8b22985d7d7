// The geometry of quantisation.
#pragma once

#include "ir/op_view.h"

namespace oarlock::elementwise {

// The dimensions of an op's scales, aligned with X: ones, except along `quant_axis` if the op
// quantises by channel.
absl::StatusOr<Dims> ScaleDims(const OpView& op);

}  // namespace oarlock::elementwise
