#include "driver/format.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "llvm/Support/Unicode.h"

namespace oarlock {

std::string Plain(std::string_view text) {
  std::string plain;
  for (const char c : text) {
    const bool steers = absl::ascii_iscntrl(c) && c != '\n' && c != '\t';
    plain += steers ? absl::CEscape({&c, 1}) : std::string(1, c);
  }
  return plain;
}

static size_t Width(const std::string& text) {
  const int columns = llvm::sys::unicode::columnWidthUTF8(text);
  return columns < 0 ? text.size() : columns;
}

std::string FormatJson(absl::FunctionRef<void(llvm::json::OStream&)> write) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  llvm::json::OStream json(stream, /*IndentSize=*/2);
  json.object([&] { write(json); });
  text += '\n';
  return text;
}

std::string FormatTable(const std::vector<std::vector<std::string>>& rows, std::string_view indent,
                        std::string_view alignment) {
  std::string text;
  std::vector<size_t> widths;
  for (const std::vector<std::string>& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], Width(row[i]));
  }
  for (const std::vector<std::string>& row : rows) {
    std::string line(indent);
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - Width(row[i]), ' ');
      const bool right = i < alignment.size() && alignment[i] == 'r';
      absl::StrAppend(&line, right ? padding : "", row[i], right ? "" : padding, "  ");
    }
    absl::StrAppend(&text, Plain(absl::StripTrailingAsciiWhitespace(line)), "\n");
  }
  return text;
}

}  // namespace oarlock
