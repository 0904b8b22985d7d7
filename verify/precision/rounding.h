// Chooses the scales and the integers of int8. A scale is the float that 127 stands for.
#pragma once

#include <span>
#include <vector>

#include "support/tensor.h"

namespace oarlock::precision {

// How large the elements of an activation are, over all batches.
class Histogram {
 public:
  // Each is divided by that of `divisors` for its last index, if there are any.
  void Add(const Tensor& floats, std::span<const float> divisors);
  bool finite() const;
  // The one that gives the least squared error, of rounding and clipping together. 0 if all are 0.
  float Scale() const;

 private:
  std::vector<int64_t> counts_;  // By the leading bits of an element's size.
};

// Of each channel of an activation.
struct Moments {
  void Add(const Tensor& floats, int axis);

  std::vector<double> sums;
  std::vector<double> squares;
  std::vector<float> largest;
  double count = 0;
};

// A few channels of a transformer's activations are far larger than the rest, and leave those few
// steps. This gives a divisor for each channel, by which the matrix is to be multiplied instead, or
// none if that would gain little. `axis` is that of the matrix's output channels.
std::vector<float> Smoothing(const Tensor& matrix, int axis, const Moments& inputs);

struct QuantizedWeight {
  Tensor integers;
  Tensor scales;  // One for each index along the axis.
};

// For an f32 weight whose output channels lie along `axis`, which is 0 or 1. `inputs` are those of
// its other leading axis; if there are any, it rounds so that the mean of each output stays.
// False if an element is not finite.
QuantizedWeight QuantizeWeight(const Tensor& weight, int axis, const Moments& inputs,
                               std::span<const float> smoothing);

}  // namespace oarlock::precision
