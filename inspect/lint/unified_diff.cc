#include "inspect/lint/unified_diff.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "support/status.h"

namespace oarlock {
namespace {

// Each hunk has a copy of its path, and each line a mark for every side.
constexpr size_t kMaxPathBytes = 4096;
constexpr size_t kMaxSides = 128;

// Without the colours of `git diff --color`, and without carriage returns at the end.
std::string Plain(std::string_view line) {
  std::string plain;
  for (size_t escape = 0; (escape = line.find("\x1b[")) != std::string_view::npos;) {
    plain += line.substr(0, escape);
    line.remove_prefix(std::min(line.find('m', escape), line.size() - 1) + 1);
  }
  plain += line;
  while (plain.ends_with('\r')) plain.pop_back();
  return plain;
}

// A date may follow a tab, and git quotes an unusual name as C does.
std::string PathIn(std::string_view field) {
  field = absl::StripAsciiWhitespace(field.substr(0, field.find('\t')));
  std::string path(field);
  if (absl::ConsumePrefix(&field, "\"") && absl::ConsumeSuffix(&field, "\"")) {
    if (std::string unescaped; absl::CUnescape(field, &unescaped)) path = unescaped;
  }
  return path;
}

// Git marks the two sides with different folders of one letter: a/ and b/, or i/ and w/.
std::string WithoutSide(std::string_view before, std::string after) {
  const auto marked = [](std::string_view path) { return path.size() > 2 && path[1] == '/'; };
  absl::ConsumePrefix(&before, "\"");
  const bool differ = before == "/dev/null" || (marked(before) && before[0] != after[0]);
  return marked(after) && (differ || after[0] == '.') ? after.substr(2) : after;
}

class DiffParser {
 public:
  explicit DiffParser(std::string_view text) {
    absl::ConsumeSuffix(&text, "\n");
    for (const std::string_view line : absl::StrSplit(text, '\n')) lines_.push_back(Plain(line));
  }

  absl::StatusOr<std::vector<Hunk>> Parse() {
    std::vector<Hunk> hunks;
    std::string path;
    std::string_view git_paths;
    bool is_diff = false;
    while (next_ < lines_.size()) {
      std::string_view line = lines_[next_++];
      if (absl::ConsumePrefix(&line, "diff --git ")) {
        git_paths = line;
        is_diff = true;
      } else if (line.starts_with("--- ") && Peek().starts_with("+++ ")) {
        const std::string before = git_paths.empty() ? PathIn(line.substr(4)) : PathIn(git_paths);
        path = WithoutSide(before, PathIn(std::string_view(lines_[next_++]).substr(4)));
        OARLOCK_REQUIRE(path.size() <= kMaxPathBytes, "line ", next_, ": the path is longer than ",
                        kMaxPathBytes, " bytes");
        git_paths = {};
        is_diff = true;
      } else if (line.starts_with("@@ -") || line.starts_with("@@@")) {
        const std::string where = absl::StrCat("line ", next_);
        OARLOCK_REQUIRE(!path.empty(), where, ": no '---' and '+++' lines name this hunk's file");
        hunks.push_back({.path = path});
        if (const absl::Status read = ReadHunk(line, hunks.back()); !read.ok()) {
          return InContext(read, where);
        }
      } else if (line.starts_with("Binary files ") || line.starts_with("Only in ")) {
        is_diff = true;
      }
    }
    const auto blank = [](std::string_view line) {
      return absl::StripAsciiWhitespace(line).empty();
    };
    OARLOCK_REQUIRE(is_diff || std::ranges::all_of(lines_, blank),
                    "this is not a unified diff; make one with `git diff` or `diff -u`");
    return hunks;
  }

 private:
  std::string_view Peek() const {
    return next_ < lines_.size() ? std::string_view(lines_[next_]) : std::string_view();
  }

  bool AddedLineFollows() const {
    const auto found = std::find_if(
        lines_.begin() + static_cast<ptrdiff_t>(next_), lines_.end(), [](std::string_view line) {
          return !line.starts_with(' ') && (!line.starts_with('-') || line.starts_with("--"));
        });
    return found != lines_.end() && found->starts_with('+');
  }

  // How many lines each side has: one old side, or several for a merge, and then the new side.
  static absl::StatusOr<std::vector<int64_t>> ReadRanges(std::string_view header, Hunk& hunk) {
    const size_t sides = header.find_first_not_of('@');
    const std::vector<std::string_view> words = absl::StrSplit(header, ' ');
    OARLOCK_REQUIRE(sides < words.size() && sides <= kMaxSides, "the hunk's header is damaged");
    std::vector<int64_t> counts;
    for (size_t side = 1; side <= sides; ++side) {
      std::string_view range = words[side];
      const bool signed_right = absl::ConsumePrefix(&range, side == sides ? "+" : "-");
      const std::pair<std::string_view, std::string_view> parts = absl::StrSplit(range, ',');
      uint32_t first = 0;
      uint32_t count = 1;
      OARLOCK_REQUIRE(signed_right && absl::SimpleAtoi(parts.first, &first) &&
                          (parts.second.empty() || absl::SimpleAtoi(parts.second, &count)),
                      "the hunk's header is damaged");
      hunk.first_line = first;
      counts.push_back(count);
    }
    return counts;
  }

  absl::Status ReadHunk(std::string_view header, Hunk& hunk) {
    OARLOCK_ASSIGN_OR_RETURN(std::vector<int64_t> left, ReadRanges(header, hunk));
    const size_t parents = left.size() - 1;
    for (; next_ < lines_.size() && std::ranges::max(left) > 0; ++next_) {
      if (Peek().starts_with('\\')) continue;  // "\ No newline at end of file"
      // Editors strip the blank that marks an empty line of context.
      std::string marks(Peek().substr(0, parents));
      marks.resize(parents, ' ');
      if (marks.find_first_not_of("+- ") != std::string::npos) break;
      const bool removed = absl::StrContains(marks, '-');
      for (size_t i = 0; i < parents; ++i) left[i] -= marks[i] == (removed ? '-' : ' ') ? 1 : 0;
      if (removed) continue;
      --left.back();
      hunk.lines.push_back({std::string(absl::ClippedSubstr(Peek(), parents)),
                            marks.find_first_not_of('+') == std::string::npos});
    }
    // Only context can be missing if every side is short by as much.
    const bool balanced = std::ranges::min(left) == std::ranges::max(left);
    OARLOCK_REQUIRE(balanced && !AddedLineFollows(),
                    "the hunk does not have the lines that its header counts; the patch was cut "
                    "or edited");
    return absl::OkStatus();
  }

  std::vector<std::string> lines_;
  size_t next_ = 0;
};

}  // namespace

absl::StatusOr<std::vector<Hunk>> ParseUnifiedDiff(std::string_view text) {
  return DiffParser(text).Parse();
}

}  // namespace oarlock
