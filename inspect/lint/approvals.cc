#include "inspect/lint/approvals.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "support/csv/row_reader.h"
#include "support/status.h"

namespace oarlock {
namespace {

using Row = RowReader::Row;

constexpr std::array<std::string_view, 3> kColumns = {"path", "approver", "reason"};

std::string NormalPath(std::string path) {
  std::ranges::replace(path, '\\', '/');
  return std::string(absl::StripPrefix(path, "./"));
}

// Cells past the last column are the rest of its text, which had the separator in it.
void JoinRest(Row& row, size_t columns, char separator) {
  if (row.size() <= columns) return;
  const std::string glue = separator == ' ' ? " " : std::string{separator, ' '};
  row[columns - 1] = absl::StrJoin(std::span(row).subspan(columns - 1), glue);
  row.resize(columns);
}

absl::Status Add(const Row& row, const std::array<size_t, 3>& columns, int64_t line,
                 std::vector<Approval>& approvals) {
  const auto filled = [&](size_t column) { return column < row.size() && !row[column].empty(); };
  OARLOCK_REQUIRE(std::ranges::all_of(columns, filled), "line ", line,
                  ": an approval needs a path, an approver and a reason");
  approvals.push_back({NormalPath(row[columns[0]]), row[columns[1]], row[columns[2]]});
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Approval>> ParseTable(const Row& header, RowReader reader) {
  std::array<size_t, 3> columns{};
  for (size_t i = 0; i < columns.size(); ++i) columns[i] = ColumnsNamed(header, kColumns[i])[0];
  std::vector<Approval> approvals;
  while (!reader.done()) {
    OARLOCK_ASSIGN_OR_RETURN(Row row, reader.Next());
    if (row.empty() || row[0].starts_with('#')) continue;
    OARLOCK_REQUIRE(row.size() <= header.size() || columns[2] + 1 == header.size(), "line ",
                    reader.line(), ": the row has more cells than the header; put quotes around ",
                    "a reason that has '", std::string(1, reader.separator()), "' in it");
    JoinRest(row, header.size(), reader.separator());
    OARLOCK_RETURN_IF_ERROR(Add(row, columns, reader.line(), approvals));
  }
  return approvals;
}

// Blanks part the fields if three words come before any other separator.
char SeparatorOf(std::string_view line) {
  const size_t first = line.find_first_of(kCellSeparators);
  const std::vector<std::string_view> words =
      absl::StrSplit(line.substr(0, first), ' ', absl::SkipEmpty());
  return first == std::string_view::npos || words.size() >= 3 ? ' ' : line[first];
}

absl::StatusOr<std::vector<Approval>> ParseLines(std::string_view text) {
  std::vector<Approval> approvals;
  int64_t number = 0;
  for (std::string_view line : absl::StrSplit(text, '\n')) {
    ++number;
    line = absl::StripAsciiWhitespace(line);
    if (line.starts_with('#')) continue;
    const char separator = SeparatorOf(line);
    OARLOCK_ASSIGN_OR_RETURN(Row row, RowReader(line, separator, number).Next());
    if (separator == ' ') std::erase(row, "");
    if (row.empty() || absl::EqualsIgnoreCase(row[0], kColumns[0])) continue;
    JoinRest(row, kColumns.size(), separator);
    OARLOCK_RETURN_IF_ERROR(Add(row, {0, 1, 2}, number, approvals));
  }
  return approvals;
}

}  // namespace

absl::StatusOr<std::vector<Approval>> ParseApprovals(std::string_view text) {
  const auto table = FindHeader(text, kColumns);
  return table ? ParseTable(table->first, table->second) : ParseLines(text);
}

std::optional<Approval> FindApproval(const std::string& file, std::span<const Approval> approvals) {
  const std::string path = NormalPath(file);
  for (const Approval& approval : approvals) {
    if (approval.path.ends_with('/') ? path.starts_with(approval.path) : path == approval.path) {
      return approval;
    }
  }
  return std::nullopt;
}

}  // namespace oarlock
