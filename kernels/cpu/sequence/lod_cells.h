// What `lstm` and `gru` share with their gradients.
#pragma once

#include <string_view>

#include "kernels/kernel.h"

namespace oarlock::tensor_ops {

struct Activation {
  void operator()(float* values, int64_t count) const { apply(values, count); }

  void (*apply)(float* values, int64_t count);
  float (*slope)(float result);
};

absl::StatusOr<Activation> ActivationOf(const OpView& op, std::string_view attr);

absl::Status CheckCell(const OpView& op);

// Adds the products of `a` and `b`.
void AddPeephole(float* sums, const float* a, const float* b, int64_t count);

}  // namespace oarlock::tensor_ops
