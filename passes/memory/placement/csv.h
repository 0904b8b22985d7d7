// Placement problems as tables with the columns `lower`, `upper` and `size`, a buffer to a row.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "passes/memory/placement/placement.h"

namespace oarlock {

struct BufferTable {
  // The header, then a row for each interval. Other columns are carried; `offset` is dropped.
  std::vector<std::vector<std::string>> rows;
  std::vector<Interval> intervals;
};

// An error starts with the line at fault.
absl::StatusOr<BufferTable> ParseBufferTable(std::string_view text);

// Comma-separated, with `offset` as the last column.
std::string FormatBufferTable(const BufferTable& table, std::span<const int64_t> offsets);

}  // namespace oarlock
