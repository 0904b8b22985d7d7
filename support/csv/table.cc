#include "support/csv/table.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "support/status.h"

namespace oarlock {

absl::StatusOr<CsvRow> TakeCsvRow(std::string_view& text, std::string_view separators,
                                  int64_t& line) {
  CsvRow row{line, {""}};
  bool quoted = false;
  while (!text.empty()) {
    absl::ConsumePrefix(&text, text.starts_with("\r\n") ? "\r" : "");
    const char c = text.front() == '\r' ? '\n' : text.front();
    text.remove_prefix(1);
    line += c == '\n';
    if (c == '\n' && !quoted) break;
    if (c == '"' && quoted) {
      quoted = absl::ConsumePrefix(&text, "\"");
      if (quoted) row.cells.back() += c;
    } else if (c == '"' && absl::StripAsciiWhitespace(row.cells.back()).empty()) {
      quoted = true;
    } else if (!quoted && absl::StrContains(separators, c)) {
      row.separators += c;
      row.cells.emplace_back();
    } else {
      row.cells.back() += c;
    }
  }
  OARLOCK_REQUIRE(!quoted, "line ", row.line, ": a quotation mark is never closed");
  for (std::string& cell : row.cells) absl::StripAsciiWhitespace(&cell);
  while (!row.cells.empty() && row.cells.back().empty()) row.cells.pop_back();
  return row;
}

std::vector<size_t> CsvTable::ColumnsNamed(std::string_view name) const {
  std::vector<size_t> found;
  for (size_t i = 0; i < header.cells.size(); ++i) {
    if (absl::EqualsIgnoreCase(header.cells[i], name)) found.push_back(i);
  }
  return found;
}

absl::StatusOr<std::optional<CsvTable>> ReadCsv(std::string_view text,
                                                std::span<const std::string_view> names) {
  CsvTable table{};
  const auto has_names = [&] {
    return std::ranges::none_of(names, [&](auto name) { return table.ColumnsNamed(name).empty(); });
  };
  int64_t line = 1;
  while (!has_names()) {
    std::string_view start = text;
    const absl::StatusOr<CsvRow> row = TakeCsvRow(text, kCellSeparators, line);
    if (start.empty() || !row.ok()) return std::nullopt;
    table.header = *row;
    if (!has_names()) continue;
    size_t first = SIZE_MAX;
    for (const std::string_view name : names) first = std::min(first, table.ColumnsNamed(name)[0]);
    table.separator = row->separators[first];
    // The other separators are plain text, also in the header.
    OARLOCK_ASSIGN_OR_RETURN(table.header,
                             TakeCsvRow(text = start, {&table.separator, 1}, line = row->line));
  }
  while (!text.empty()) {
    OARLOCK_ASSIGN_OR_RETURN(CsvRow row, TakeCsvRow(text, {&table.separator, 1}, line));
    if (!row.cells.empty()) table.rows.push_back(std::move(row));
  }
  return table;
}

}  // namespace oarlock
