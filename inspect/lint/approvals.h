// The files in which a patch may share storage, and who allowed it.
#pragma once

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

// A table that names those three columns, or else a line for each with the three in that order.
// `#` starts a comment line.
absl::StatusOr<std::vector<Approval>> ParseApprovals(std::string_view text);

std::optional<Approval> FindApproval(const std::string& file, std::span<const Approval> approvals);

}  // namespace oarlock
