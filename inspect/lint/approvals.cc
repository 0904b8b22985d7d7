#include "inspect/lint/approvals.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "support/csv/table.h"
#include "support/status.h"

namespace oarlock {
namespace {

constexpr std::array<std::string_view, 3> kColumns = {"path", "approver", "reason"};

std::string NormalPath(std::string path) {
  std::ranges::replace(path, '\\', '/');
  return std::string(absl::StripPrefix(path, "./"));
}

// Cells past the last of `width` columns are the rest of its text, which had the separator in it.
absl::StatusOr<Approval> ToApproval(CsvRow row, std::array<size_t, 3> columns, size_t width) {
  std::vector<std::string>& cells = row.cells;
  if (cells.size() > width) {
    const std::string separator = row.separators.substr(0, 1);
    OARLOCK_REQUIRE(
        columns[2] + 1 == width, "line ", row.line,
        ": the row has more cells than the header; put quotes around a reason that has '",
        separator, "' in it");
    cells[width - 1] = absl::StrJoin(std::span(cells).subspan(width - 1),
                                     separator == " " ? " " : separator + " ");
  }
  cells.resize(width);
  OARLOCK_REQUIRE(std::ranges::none_of(columns, [&](size_t i) { return cells[i].empty(); }),
                  "line ", row.line, ": an approval needs a path, an approver and a reason");
  return Approval{NormalPath(cells[columns[0]]), cells[columns[1]], cells[columns[2]]};
}

// No header says what parts the fields. Blanks do if three words come before any other separator.
absl::StatusOr<std::vector<CsvRow>> RowsWithoutHeader(std::string_view text) {
  std::vector<CsvRow> rows;
  int64_t number = 0;
  for (std::string_view line : absl::StrSplit(text, '\n')) {
    ++number;
    line = absl::StripAsciiWhitespace(line);
    if (line.starts_with('#')) continue;
    const size_t first = line.find_first_of(kCellSeparators);
    const std::vector<std::string_view> words =
        absl::StrSplit(line.substr(0, first), ' ', absl::SkipEmpty());
    const bool blanks = first == line.npos || words.size() >= 3;
    OARLOCK_ASSIGN_OR_RETURN(CsvRow row,
                             TakeCsvRow(line, blanks ? " " : line.substr(first, 1), number));
    if (blanks) std::erase(row.cells, "");
    if (!row.cells.empty() && !absl::EqualsIgnoreCase(row.cells[0], kColumns[0]))
      rows.push_back(row);
  }
  return rows;
}

}  // namespace

absl::StatusOr<std::vector<Approval>> ParseApprovals(std::string_view text) {
  OARLOCK_ASSIGN_OR_RETURN(std::optional<CsvTable> table, ReadCsv(text, kColumns));
  if (!table) {
    table = {.header = {.cells = {kColumns.begin(), kColumns.end()}}};
    OARLOCK_ASSIGN_OR_RETURN(table->rows, RowsWithoutHeader(text));
  }
  std::array<size_t, 3> columns{};
  for (size_t i = 0; i < columns.size(); ++i) columns[i] = table->ColumnsNamed(kColumns[i])[0];
  std::vector<Approval> approvals;
  for (const CsvRow& row : table->rows) {
    if (row.cells[0].starts_with('#')) continue;
    OARLOCK_ASSIGN_OR_RETURN(approvals.emplace_back(),
                             ToApproval(row, columns, table->header.cells.size()));
  }
  return approvals;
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
