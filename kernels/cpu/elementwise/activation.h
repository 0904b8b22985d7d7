// An activation on a run of floats, for kernels that apply one to what they have just computed.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

#include "kernels/cpu/elementwise/loops.h"
#include "support/status.h"

namespace oarlock {

class Activation {
 public:
  Activation() = default;  // The identity.

  // `name` is "" or a formula of kernels/formulas, which is most often the op's type. `parameters`
  // are its arguments after the first; extra ones are ignored. For example: relu, relu6, sigmoid,
  // tanh, hard_swish, silu (also for swish), gelu, gelu_tanh, leaky_relu(alpha),
  // hard_sigmoid(slope, offset), clip(min, max), scale(scale, bias).
  static absl::StatusOr<Activation> Create(std::string_view name,
                                           std::span<const double> parameters = {});

  explicit operator bool() const { return formula_ != nullptr; }

  // On the calling thread. `out` may be `in`.
  void operator()(const float* in, float* out, int64_t count) const;

 private:
  const elementwise::Formula* formula_ = nullptr;
  std::array<float, elementwise::kMaxArity - 1> parameters_{};
};

}  // namespace oarlock
