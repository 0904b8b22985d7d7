// The ways to run packed_conv2d.
#pragma once

#include "kernels/cpu/dense/common.h"
#include "kernels/cpu/dense/narrow_operands.h"
#include "ops/paddle/window.h"
#include "support/threads.h"

namespace oarlock {

struct PackedConv {
  // For PackedStorage.
  std::string Layout(std::string_view method) const {
    const Dims& dims = filter.type.dims();
    return absl::StrCat(method, " ", dims[0], " ", dims[1], " ", dims[2], " ", dims[3], " ",
                        window.groups, operands.Layout());
  }

  // Whether threads share the images by columns, and not by rows. A window at the border reads from
  // another core's cache, which is slow, and in a flat image such as a line of text it is shorter
  // so.
  bool SharesColumns() const {
    const auto& [z, y, x] = window.axes;
    const int threads = ThreadCount();
    return window.batch % threads != 0 &&
           x.output >= std::max<int64_t>(2 * window.batch * y.output, 16 * threads);
  }

  Window window;
  Operand input;
  Operand filter;
  Operand bias;
  Operand residual;
  Result output;
  Epilogue epilogue;
  NarrowOperands operands;
};

// For a channels-last input that is not rounded, and no residual.
Kernel DepthwiseConv(const KernelSetup& setup, const PackedConv& conv);
// For a channels-last input and a filter of f32.
Kernel WinogradConv(KernelSetup& setup, const PackedConv& conv);

}  // namespace oarlock
