// How far a tensor is from what it should be.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "support/tensor.h"

namespace oarlock {

struct Deviation {
  std::string value;  // Its name.
  double error = 0;   // The largest; infinite for a NaN, another type, or a value that is gone.
  bool beyond_rounding = false;
  std::string text;      // "is off by 0.5: element 3 was 1 and becomes 1.5"
  int64_t element = -1;  // That of `text`, if it names one.
};

// A float may be off by `absolute` + `relative` * |want|, and by `typical` times the root mean
// square of the wanted tensor. Integers must be equal, and a NaN must stay one.
struct Tolerance {
  double absolute = 0;
  double relative = 0;
  double typical = 0;
  bool bits = false;  // Even the sign of a zero counts.
  // More for each of Numbers, also of integers. An element whose slack is infinite is left out.
  std::span<const double> slack;
};
inline constexpr Tolerance kSameBits = {.bits = true};

// A complex element counts as two real ones.
std::vector<double> Numbers(const Tensor& tensor);
double RootMeanSquare(std::span<const double> numbers);  // What is not finite counts as 0.

// What a different order of the same arithmetic may cost.
Tolerance RoundingOf(DType dtype);

// By default within RoundingOf. It tells of the worst element that is beyond, or else of the worst.
Deviation Deviate(std::string_view name, const Tensor& want, const Tensor& got,
                  std::optional<Tolerance> tolerance = {});

}  // namespace oarlock
