#include "passes/memory/placement/csv.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "support/csv/table.h"
#include "support/status.h"

namespace oarlock {
namespace {

using Row = std::vector<std::string>;

constexpr std::array<std::string_view, 3> kColumns = {"lower", "upper", "size"};
constexpr int64_t kMaxTotalSize = int64_t{1} << 60;
constexpr size_t kMaxColumns = 256;  // Each row is padded to the header.

absl::StatusOr<int64_t> ParseWhole(std::string_view cell, std::string_view column) {
  OARLOCK_REQUIRE(!cell.empty(), column, " is missing");
  // A spreadsheet may show 12 as 12.0 or 12,00; but 12.000 could be twelve thousand.
  std::string_view digits = cell;
  for (const std::string_view zeros : {".0", ".00", ",0", ",00"}) {
    if (absl::ConsumeSuffix(&digits, zeros)) break;
  }
  int64_t value = 0;
  OARLOCK_REQUIRE(absl::SimpleAtoi(digits, &value), column, " is '", cell,
                  "'; write a whole number of at most 18 digits, with no separator or unit");
  return value;
}

absl::StatusOr<Interval> ParseInterval(const Row& row, const std::array<size_t, 3>& columns) {
  std::array<int64_t, 3> values{};
  for (size_t i = 0; i < values.size(); ++i) {
    OARLOCK_ASSIGN_OR_RETURN(values[i], ParseWhole(row[columns[i]], kColumns[i]));
  }
  const auto [lower, upper, size] = values;
  OARLOCK_REQUIRE(lower <= upper, "upper (", upper, ") is less than lower (", lower, ")");
  OARLOCK_REQUIRE(size >= 0, "size is negative (", size, ")");
  return Interval{lower, upper, size};
}

// MiniMalloc's optional columns. To carry one along unheeded would give a wrong answer.
absl::Status RefuseConstraints(const Row& header, const Row& row) {
  for (size_t i = 0; i < header.size(); ++i) {
    const bool binds = absl::EqualsIgnoreCase(header[i], "alignment")
                           ? row[i] != "1"
                           : absl::EqualsIgnoreCase(header[i], "gaps");
    if (binds && !row[i].empty()) return Unsupported("the column ", header[i], " is not supported");
  }
  return absl::OkStatus();
}

void AppendCell(std::string_view cell, std::string& out) {
  if (cell.find_first_of(",\"\n") == std::string_view::npos) {
    absl::StrAppend(&out, cell, ",");
  } else {
    absl::StrAppend(&out, "\"", absl::StrReplaceAll(cell, {{"\"", "\"\""}}), "\",");
  }
}

}  // namespace

absl::StatusOr<BufferTable> ParseBufferTable(std::string_view text) {
  OARLOCK_ASSIGN_OR_RETURN(std::optional<CsvTable> found, ReadCsv(text, kColumns));
  OARLOCK_REQUIRE(found, "no line names the columns lower, upper and size");
  const Row& header = found->header.cells;
  OARLOCK_REQUIRE(header.size() <= kMaxColumns, "line ", found->header.line,
                  ": there are more than ", kMaxColumns, " columns");
  std::array<size_t, 3> columns{};
  for (size_t i = 0; i < columns.size(); ++i) {
    const std::vector<size_t> named = found->ColumnsNamed(kColumns[i]);
    OARLOCK_REQUIRE(named.size() == 1, "line ", found->header.line, ": two columns are named ",
                    kColumns[i]);
    columns[i] = named.front();
  }

  BufferTable table{.rows = {header}};
  int64_t total = 0;
  const auto add = [&](Row row) -> absl::Status {
    OARLOCK_REQUIRE(row.size() <= header.size(), "the row has ", row.size(),
                    " cells and the header has ", header.size());
    row.resize(header.size());
    OARLOCK_RETURN_IF_ERROR(RefuseConstraints(header, row));
    OARLOCK_ASSIGN_OR_RETURN(const Interval interval, ParseInterval(row, columns));
    OARLOCK_REQUIRE(interval.size != total || !absl::StartsWithIgnoreCase(row[0], "total"),
                    "this row adds up those above it; delete it, or rename it if it is a buffer");
    OARLOCK_REQUIRE(interval.size <= kMaxTotalSize - total, "the sizes add up to more than 2^60");
    total += interval.size;
    row[columns[0]] = absl::StrCat(interval.begin);
    row[columns[1]] = absl::StrCat(interval.end);
    row[columns[2]] = absl::StrCat(interval.size);
    table.intervals.push_back(interval);
    table.rows.push_back(std::move(row));
    return absl::OkStatus();
  };
  for (CsvRow& row : found->rows) {
    const absl::Status added = row.cells == header ? absl::OkStatus() : add(std::move(row.cells));
    if (!added.ok()) return InContext(added, absl::StrCat("line ", row.line));
  }

  std::vector<size_t> stale = found->ColumnsNamed("offset");
  for (; !stale.empty(); stale.pop_back()) {
    for (Row& row : table.rows) row.erase(row.begin() + static_cast<ptrdiff_t>(stale.back()));
  }
  return table;
}

std::string FormatBufferTable(const BufferTable& table, std::span<const int64_t> offsets) {
  std::string out;
  for (size_t i = 0; i < table.rows.size(); ++i) {
    for (const std::string& cell : table.rows[i]) AppendCell(cell, out);
    absl::StrAppend(&out, i == 0 ? "offset" : absl::StrCat(offsets[i - 1]), "\n");
  }
  return out;
}

}  // namespace oarlock
