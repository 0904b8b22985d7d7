// Finds where a patch to Paddle's C++ or CUDA sources makes two tensors share storage.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace oarlock {

struct Approval {
  std::string path;  // A file, or a folder if it ends with a slash.
  std::string approver;
  std::string reason;
};

// An added line that calls ShareDataWith or ShareBufferWith.
struct SharingCall {
  std::string path;
  int64_t line = 0;
  std::string function;
  std::string source;  // The line's text.
  std::optional<Approval> approval;
};

// A line holds a path, an approver and a reason; `#` starts a comment line.
absl::StatusOr<std::vector<Approval>> ParseApprovals(std::string_view text);

absl::StatusOr<std::vector<SharingCall>> LintPatch(std::string_view patch,
                                                   std::span<const Approval> approvals);

}  // namespace oarlock
