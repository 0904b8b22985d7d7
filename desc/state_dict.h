// Weights by name, as Paddle's dynamic mode has them: the pickles .pdparams and .pdopt, and
// safetensors. They are read as data.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "desc/file_group.h"
#include "support/status.h"
#include "support/tensor.h"

namespace oarlock {

struct StateEntry {
  std::string key;
  std::string variable;  // The name that its parameter had, if the file says.
  Tensor tensor;
};

// Whether a file of this name is written as one.
bool IsNameOfStateDict(std::string_view path);

// Tensors point into the mapped file. As in Paddle, a pickle's uint16 stands for bfloat16.
absl::StatusOr<std::vector<StateEntry>> ReadStateDict(const std::string& path);
// A pickle that paddle.load reads.
absl::Status WriteStateDict(const std::string& path, std::span<const StateEntry> entries,
                            FileGroup& files);

}  // namespace oarlock
