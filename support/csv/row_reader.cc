#include "support/csv/row_reader.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "support/status.h"

namespace oarlock {

absl::StatusOr<RowReader::Row> RowReader::Next() {
  line_ = next_line_;
  Row row(1);
  bool quoted = false;
  while (!text_.empty()) {
    if (absl::ConsumePrefix(&text_, "\r\n") || absl::ConsumePrefix(&text_, "\n") ||
        absl::ConsumePrefix(&text_, "\r")) {
      ++next_line_;
      if (!quoted) break;
      row.back() += '\n';
      continue;
    }
    const char c = text_.front();
    text_.remove_prefix(1);
    if (c == '"' && quoted) {
      quoted = absl::ConsumePrefix(&text_, "\"");
      if (quoted) row.back() += c;
    } else if (c == '"' && absl::StripAsciiWhitespace(row.back()).empty()) {
      quoted = true;
    } else if (c == separator_ && !quoted) {
      row.emplace_back();
    } else {
      row.back() += c;
    }
  }
  OARLOCK_REQUIRE(!quoted, "line ", line_, ": a quotation mark is never closed");
  for (std::string& cell : row) absl::StripAsciiWhitespace(&cell);
  while (!row.empty() && row.back().empty()) row.pop_back();
  return row;
}

std::vector<size_t> ColumnsNamed(const RowReader::Row& header, std::string_view name) {
  std::vector<size_t> found;
  for (size_t i = 0; i < header.size(); ++i) {
    if (absl::EqualsIgnoreCase(header[i], name)) found.push_back(i);
  }
  return found;
}

std::optional<std::pair<RowReader::Row, RowReader>> FindHeader(
    std::string_view text, std::span<const std::string_view> names) {
  for (const char separator : kCellSeparators) {
    for (RowReader reader(text, separator); !reader.done();) {
      absl::StatusOr<RowReader::Row> row = reader.Next();
      const auto present = [&](std::string_view name) { return !ColumnsNamed(*row, name).empty(); };
      if (row.ok() && std::ranges::all_of(names, present)) return {{*std::move(row), reader}};
    }
  }
  return std::nullopt;
}

}  // namespace oarlock
