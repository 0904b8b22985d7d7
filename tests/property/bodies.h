// Tests each op of a network that has a body, or is a primitive, on the operands that it gets
// there:
//  - its CPU kernel against the reference, which computes the body in f64;
//  - its body as it is built for open sizes against the body for these sizes.
#pragma once

#include "verify/generator/generator.h"

namespace oarlock {

absl::Status CheckBodies(const GeneratedProgram& network);

}  // namespace oarlock
