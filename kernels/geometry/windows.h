// What the kernels of convolutions and pooling have to compute.
#pragma once

#include <array>
#include <vector>

#include "kernels/kernel.h"
#include "ops/paddle/window.h"

namespace oarlock {

// Which of a convolution's three arrays is computed from the other two.
enum class ConvResult : uint8_t {
  kOutput,  // From the input and the filter.
  kInput,   // Its gradient, from that of the output, and the filter.
  kFilter,  // Its gradient, from the input and the gradient of the output.
};

struct ConvStep {
  ConvResult computes;
  Operand a;
  Operand b;
  Result out;
};

struct Convolution {
  Window window;
  std::vector<ConvStep> steps;  // One for each result that is present.
};

// Of a convolution, a transposed one, or the gradient of either.
absl::StatusOr<Convolution> ConvolutionOf(const KernelSetup& setup);

// The part of one axis that an output of pooling covers, and what it counts for in an average.
struct Span {
  int64_t start;
  int64_t count;
  int64_t weight;
};
using Spans = std::array<std::vector<Span>, 3>;

Spans PoolSpans(const OpView& op, const Window& window);
// Whether there is one output, in which every pixel counts.
bool CoversImage(const Spans& spans, const Window& window);

}  // namespace oarlock
