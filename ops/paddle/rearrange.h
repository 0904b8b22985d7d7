// The selections of ops that reorder or repeat all the elements of their operand.
#pragma once

#include "ops/prim/selection.h"

namespace oarlock::tensor_ops {

Selection TransposeSelection(const OpView& op, Type x);
Selection ExpandSelection(const OpView& op, Type x);
Selection TileSelection(const OpView& op, Type x);

}  // namespace oarlock::tensor_ops
