#include "inspect/lint/cpp_tokens.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"

namespace oarlock {
namespace {

constexpr size_t kNowhere = std::string::npos;

bool IsWordCharacter(char c) { return absl::ascii_isalnum(c) || c == '_' || c == '$'; }

bool OpensRawString(std::string_view word) {
  return word == "R" || word == "LR" || word == "uR" || word == "UR" || word == "u8R";
}

bool HasStarMargin(std::string_view line) {
  line = absl::StripAsciiWhitespace(line);
  return line == "*" || line.starts_with("* ");
}

class Lexer {
 public:
  explicit Lexer(const Hunk& hunk) : may_start_inside_(hunk.first_line > 1) {
    bool in_margin = may_start_inside_;
    for (const Hunk::Line& line : hunk.lines) {
      line_starts_.push_back(text_.size());
      in_margin = in_margin && HasStarMargin(line.text) && line.text.find("*/") == kNowhere;
      if (!in_margin) text_ += line.text;
      if (line.text.ends_with('\\') && !in_margin) {
        text_.pop_back();
      } else {
        text_ += '\n';
      }
    }
  }

  std::vector<CppToken> Run() && {
    while (at_ < text_.size()) {
      const std::string_view rest = std::string_view(text_).substr(at_);
      if (rest.starts_with("//")) {
        at_ = text_.find('\n', at_);
      } else if (rest.starts_with("/*")) {
        SkipPast("*/", at_ + 2);
      } else if (rest.starts_with("*/") && !rest.starts_with("*/*")) {
        LeaveWhatWasOpen(2);
      } else if (rest[0] == '"' || rest[0] == '\'') {
        ReadQuoted();
      } else if (IsWordCharacter(rest[0])) {
        ReadWord();
      } else if (rest[0] == '\n' && std::exchange(in_directive_, false)) {
        Emit(";", 1);
      } else if (absl::ascii_isspace(rest[0])) {
        ++at_;
      } else {
        in_directive_ = in_directive_ || rest[0] == '#';
        const bool pair =
            rest.starts_with("->") || rest.starts_with("::") || rest.starts_with("&&");
        Emit(rest.substr(0, pair ? 2 : 1), pair ? 2 : 1);
      }
    }
    return std::move(tokens_);
  }

 private:
  void Emit(std::string_view text, size_t length) {
    const auto after = std::ranges::upper_bound(line_starts_, at_);
    tokens_.push_back({std::string(text), static_cast<size_t>(after - line_starts_.begin() - 1)});
    at_ += length;
  }

  void SkipPast(std::string_view end, size_t from) {
    at_ = std::min(text_.find(end, from), text_.size()) + end.size();
    may_start_inside_ = false;
  }

  void LeaveWhatWasOpen(size_t length) {
    if (std::exchange(may_start_inside_, false)) tokens_.clear();
    at_ += length;
  }

  void ReadQuoted() {
    const char quote = text_[at_];
    size_t end = at_ + 1;
    while (end < text_.size() && text_[end] != quote && text_[end] != '\n') {
      end += text_[end] == '\\' ? 2 : 1;
    }
    if (end < text_.size() && text_[end] == quote) return Emit("\"", end + 1 - at_);
    // Never closed, so it is prose, or it is the `)tag"` that ends a raw string.
    size_t tag = at_;
    while (tag > 0 && IsWordCharacter(text_[tag - 1])) --tag;
    if (quote == '"' && tag > 0 && text_[tag - 1] == ')') return LeaveWhatWasOpen(1);
    ++at_;
  }

  void ReadWord() {
    const bool is_number = absl::ascii_isdigit(text_[at_]);
    size_t end = at_;
    while (IsWordCharacter(text_[end]) || (is_number && text_[end] == '\'')) ++end;
    const std::string_view word = std::string_view(text_).substr(at_, end - at_);
    if (text_[end] != '"' || !OpensRawString(word)) return Emit(word, word.size());
    Emit("\"", word.size() + 1);
    SkipPast(absl::StrCat(")", text_.substr(at_, text_.find('(', at_) - at_), "\""), at_);
  }

  std::string text_;  // With lines joined where a backslash ends them.
  std::vector<size_t> line_starts_;
  size_t at_ = 0;
  bool may_start_inside_;
  bool in_directive_ = false;
  std::vector<CppToken> tokens_;
};

}  // namespace

bool CppToken::IsWord() const { return IsWordCharacter(text.front()); }

std::vector<CppToken> TokenizeCpp(const Hunk& hunk) { return Lexer(hunk).Run(); }

}  // namespace oarlock
