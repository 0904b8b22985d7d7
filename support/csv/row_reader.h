// Tables as text.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"

namespace oarlock {

inline constexpr std::string_view kCellSeparators = ",;\t|";

// Reads rows as RFC 4180 has them, with any line ending. It drops the blanks around a cell, and the
// empty cells at the end of a row.
class RowReader {
 public:
  using Row = std::vector<std::string>;

  RowReader(std::string_view text, char separator, int64_t first_line = 1)
      : text_(text), separator_(separator), next_line_(first_line) {}

  bool done() const { return text_.empty(); }
  char separator() const { return separator_; }
  int64_t line() const { return line_; }  // Where the last row began.

  absl::StatusOr<Row> Next();

 private:
  std::string_view text_;
  char separator_;
  int64_t line_ = 0;
  int64_t next_line_;
};

// Whatever their case.
std::vector<size_t> ColumnsNamed(const RowReader::Row& header, std::string_view name);

// The first row that has all the names, under whichever separator makes it so, and a reader of the
// rows after it. A title may stand above it.
std::optional<std::pair<RowReader::Row, RowReader>> FindHeader(
    std::string_view text, std::span<const std::string_view> names);

}  // namespace oarlock
