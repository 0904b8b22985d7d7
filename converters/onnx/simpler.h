// Turns a primitive that ONNX lacks, or lacks in this form, into others.
#pragma once

#include "ir/rewrite/legalize.h"

namespace oarlock::to_onnx {

// Raises if there is no way.
void Simplify(Conversion& primitive);

}  // namespace oarlock::to_onnx
