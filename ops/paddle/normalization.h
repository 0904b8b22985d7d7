// What the normalisations' shape rules, kernels and passes share.
#pragma once

#include "ir/op_view.h"

namespace oarlock {

// Whether a batch_norm uses its running statistics, and leaves them as they are.
bool UsesRunningStatistics(const OpView& op);

// By the op's `data_layout` or `data_format`.
int ChannelAxis(const OpView& op, Type image);

}  // namespace oarlock
