// Tables as text.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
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
  int64_t line() const { return line_; }  // Where the last row began.

  absl::StatusOr<Row> Next();

 private:
  std::string_view text_;
  char separator_;
  int64_t line_ = 0;
  int64_t next_line_;
};

}  // namespace oarlock
