// Reads what `diff -u`, `git diff`, `git show` and `git format-patch` write.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace oarlock {

// Consecutive lines of a file as it is after the patch.
struct Hunk {
  struct Line {
    std::string text;
    bool added;
  };

  std::string path;  // Without git's `b/`.
  int64_t first_line = 0;
  std::vector<Line> lines;
};

// Empty text is a patch that changes nothing; other text without a file header is an error.
absl::StatusOr<std::vector<Hunk>> ParseUnifiedDiff(std::string_view text);

}  // namespace oarlock
