#include "support/csv/row_reader.h"

#include "absl/strings/ascii.h"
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

}  // namespace oarlock
