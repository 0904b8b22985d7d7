// Finds where a patch to Paddle's C++ or CUDA sources makes two tensors share storage.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "inspect/lint/approvals.h"

namespace oarlock {

// An added line that calls ShareDataWith or ShareBufferWith.
struct SharingCall {
  std::string path;
  int64_t line = 0;
  std::string function;
  std::string source;  // The line's text.
  std::optional<Approval> approval;
};

absl::StatusOr<std::vector<SharingCall>> LintPatch(std::string_view patch,
                                                   std::span<const Approval> approvals);

}  // namespace oarlock
