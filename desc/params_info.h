// The .pdiparams.info that paddle.jit.save writes: the one place where an exported model keeps its
// flags. It is a pickle, which we read as data: nothing in it is ever executed.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "support/status.h"

namespace oarlock {

struct ParamInfo {
  std::string name;
  std::optional<std::string> structured_name;  // Its key in the layer's state dict.
  std::optional<bool> stop_gradient;
  std::optional<bool> trainable;  // Present for parameters only.

  bool operator==(const ParamInfo&) const = default;
};

// Takes pickle protocols 2 to 5. Keys other than those above are dropped.
absl::StatusOr<std::vector<ParamInfo>> ParseParamsInfo(std::string_view bytes);

// The bytes that Python's pickler gives for Paddle's dictionary.
std::string SerializeParamsInfo(const std::vector<ParamInfo>& entries);

}  // namespace oarlock
