#include "inspect/lint/patch_lint.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "inspect/lint/cpp_tokens.h"
#include "inspect/lint/unified_diff.h"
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

}  // namespace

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
