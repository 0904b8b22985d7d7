// Tables as text, with the quoting of RFC 4180 and any line ending.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace oarlock {

inline constexpr std::string_view kCellSeparators = ",;\t|";

struct CsvRow {
  int64_t line;                    // Where it begins.
  std::vector<std::string> cells;  // Without the blanks around each, nor empty ones at the end.
  std::string separators;          // The one after each cell.
};

// Takes a row off `text`, and counts its lines. Any of `separators` ends a cell.
absl::StatusOr<CsvRow> TakeCsvRow(std::string_view& text, std::string_view separators,
                                  int64_t& line);

struct CsvTable {
  CsvRow header;
  std::vector<CsvRow> rows;  // But for the empty ones.
  char separator;

  std::vector<size_t> ColumnsNamed(std::string_view name) const;  // Whatever their case.
};

// The header is the first row that has all the names, so a title may stand above it, and what
// follows the first of them is the table's separator. Nothing if there is no such row.
absl::StatusOr<std::optional<CsvTable>> ReadCsv(std::string_view text,
                                                std::span<const std::string_view> names);

}  // namespace oarlock
