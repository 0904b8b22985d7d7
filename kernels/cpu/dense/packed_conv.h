// The ways to run packed_conv2d.
#pragma once

#include "kernels/cpu/dense/common.h"
#include "ops/paddle/window.h"

namespace oarlock {

struct PackedConv {
  Window window;
  Operand input;
  Operand filter;
  Operand bias;
  Operand residual;
  Result output;
  Epilogue epilogue;
};

// For a channels-last input and no residual.
Kernel DepthwiseConv(const PackedConv& conv);
// For a channels-last input.
Kernel WinogradConv(KernelSetup& setup, const PackedConv& conv);

}  // namespace oarlock
