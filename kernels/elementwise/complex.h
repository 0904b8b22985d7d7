// The four basic operations on complex numbers.
#pragma once

#include "kernels/kernel.h"
#include "ops/paddle/formula.h"

namespace oarlock::elementwise {

inline bool IsComplex(DType dtype) { return dtype == DType::kC64 || dtype == DType::kC128; }

absl::StatusOr<Kernel> PrepareComplex(const FormulaCall& call, KernelSetup& setup);

}  // namespace oarlock::elementwise
