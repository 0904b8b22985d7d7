#include "inspect/patch_lint.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "inspect/cpp_tokens.h"
#include "inspect/unified_diff.h"
#include "support/csv/row_reader.h"
#include "support/status.h"

namespace oarlock {
namespace {

bool IsCppOrCuda(std::string_view path) {
  // Paddle's kernels for several devices at once are .kps files.
  static constexpr std::array kExtensions = {".c",   ".cc",  ".cpp", ".cxx", ".c++", ".h",   ".hh",
                                             ".hpp", ".hxx", ".h++", ".inc", ".inl", ".ipp", ".tcc",
                                             ".tpp", ".cu",  ".cuh", ".hip", ".kps", ".xpu"};
  absl::ConsumeSuffix(&path, ".in");
  return std::ranges::any_of(kExtensions,
                             [&](const char* end) { return absl::EndsWithIgnoreCase(path, end); });
}

// Whether a return type stands before the name at `at`.
bool IsDeclared(std::span<const CppToken> tokens, size_t at) {
  const auto before = [&](size_t distance) -> std::string_view {
    return at >= distance ? std::string_view(tokens[at - distance].text) : ";";
  };
  while (before(1) == "::" && at >= 2 && tokens[at - 2].IsWord()) at -= 2;
  if (before(1) == "&" || before(1) == "*") --at;
  static constexpr std::array<std::string_view, 6> kStatements = {"return",    "else",     "do",
                                                                  "co_return", "co_await", "throw"};
  return at > 0 && tokens[at - 1].IsWord() && before(2) != "define" &&
         std::ranges::find(kStatements, before(1)) == kStatements.end();
}

bool IsSharingCall(std::span<const CppToken> tokens, size_t at) {
  if (tokens[at].text != "ShareDataWith" && tokens[at].text != "ShareBufferWith") return false;
  // The hunk may end before the parenthesis.
  if (at + 1 == tokens.size()) {
    return at > 0 && (tokens[at - 1].text == "." || tokens[at - 1].text == "->");
  }
  return tokens[at + 1].text == "(" && !IsDeclared(tokens, at);
}

std::string NormalPath(std::string path) {
  std::ranges::replace(path, '\\', '/');
  return std::string(absl::StripPrefix(path, "./"));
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

// Blanks part the fields if three words come before any other separator.
char SeparatorOf(std::string_view line) {
  const size_t first = line.find_first_of(kCellSeparators);
  const std::vector<std::string_view> words =
      absl::StrSplit(line.substr(0, first), ' ', absl::SkipEmpty());
  return first == std::string_view::npos || words.size() >= 3 ? ' ' : line[first];
}

}  // namespace

absl::StatusOr<std::vector<Approval>> ParseApprovals(std::string_view text) {
  std::vector<Approval> approvals;
  int64_t number = 0;
  for (std::string_view line : absl::StrSplit(text, '\n')) {
    ++number;
    line = absl::StripAsciiWhitespace(line);
    if (line.starts_with('#')) continue;
    const char separator = SeparatorOf(line);
    OARLOCK_ASSIGN_OR_RETURN(RowReader::Row cells, RowReader(line, separator, number).Next());
    if (separator == ' ') std::erase(cells, "");
    const auto is_path = [](std::string_view cell) { return absl::EqualsIgnoreCase(cell, "path"); };
    const auto is_approver = [](std::string_view cell) {
      return absl::EqualsIgnoreCase(cell, "approver");
    };
    OARLOCK_REQUIRE(std::ranges::none_of(cells, is_path) ||
                        std::ranges::none_of(cells, is_approver) ||
                        (is_path(cells[0]) && is_approver(cells[1])),
                    "line ", number, ": put the columns in the order path, approver, reason");
    if (cells.empty() || is_path(cells[0])) continue;
    OARLOCK_REQUIRE(cells.size() >= 3 && !cells[0].empty() && !cells[1].empty(), "line ", number,
                    ": an approval needs a path, an approver and a reason");
    const std::string glue = separator == ' ' ? " " : std::string{separator, ' '};
    approvals.push_back(
        {NormalPath(cells[0]), cells[1], absl::StrJoin(cells.begin() + 2, cells.end(), glue)});
  }
  return approvals;
}

absl::StatusOr<std::vector<SharingCall>> LintPatch(std::string_view patch,
                                                   std::span<const Approval> approvals) {
  OARLOCK_ASSIGN_OR_RETURN(const std::vector<Hunk> hunks, ParseUnifiedDiff(patch));
  std::vector<SharingCall> calls;
  for (const Hunk& hunk : hunks) {
    if (!IsCppOrCuda(hunk.path)) continue;
    const std::vector<CppToken> tokens = TokenizeCpp(hunk);
    std::optional<size_t> reported;
    for (size_t at = 0; at < tokens.size(); ++at) {
      const size_t line = tokens[at].line;
      if (!hunk.lines[line].added || line == reported || !IsSharingCall(tokens, at)) continue;
      reported = line;
      calls.push_back({hunk.path, hunk.first_line + static_cast<int64_t>(line), tokens[at].text,
                       std::string(absl::StripAsciiWhitespace(hunk.lines[line].text)),
                       FindApproval(hunk.path, approvals)});
    }
  }
  return calls;
}

}  // namespace oarlock
