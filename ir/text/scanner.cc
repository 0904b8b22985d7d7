#include "ir/text/scanner.h"

#include <algorithm>
#include <limits>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "ir/dims/inputs.h"
#include "ir/text/syntax.h"

namespace oarlock::text {

Scanner::Scanner(std::string_view text, std::string_view file)
    : text_(absl::StripPrefix(text, "\xEF\xBB\xBF")),
      file_(file),
      next_(text_.data()),
      end_(text_.data() + text_.size()) {}

void Scanner::Report(const char* at, std::string_view message) {
  if (!ok()) return;
  const std::string_view before(text_.data(), at);
  const std::string_view line = before.substr(before.rfind('\n') + 1);
  const auto column = std::ranges::count_if(line, [](char c) { return (c & 0xC0) != 0x80; });
  status_ =
      Invalid(file_, ":", std::ranges::count(before, '\n') + 1, ":", column + 1, ": ", message);
  next_ = end_;
}

void Scanner::FailExpecting(std::string_view what) {
  std::string found = AtEnd() ? "the end of the file" : "the end of the line";
  if (Peek() != '\n') {
    found.clear();
    AppendString(found, std::string_view(next_, std::clamp<size_t>(PeekBareWord().size(), 1, 40)));
  }
  Fail(next_, "expected ", what, ", found ", found);
}

const char* Scanner::SkipBlanks() {
  while (next_ != end_ && (*next_ <= ' ' || *next_ == '/')) {
    const char c = *next_;
    if (c == ' ' || c == '\t' || c == '\r' || (c == '\n' && brackets_ > 0)) {
      ++next_;
    } else if (c == '/' && next_ + 1 != end_ && next_[1] == '/') {
      next_ = std::find(next_, end_, '\n');
    } else {
      break;
    }
  }
  return next_;
}

void Scanner::Rewind(const char* position) {
  if (ok()) next_ = position;
}

bool Scanner::Eat(std::string_view marks) {
  if (!std::string_view(Position(), end_).starts_with(marks)) return false;
  next_ += marks.size();
  return true;
}

void Scanner::Expect(char mark) {
  if (!Eat(mark)) FailExpecting(absl::StrCat("\"", std::string_view(&mark, 1), "\""));
}

std::string_view Scanner::PeekBareWord() {
  const char* end = Position();
  while (end != end_ && IsWordByte(*end) && !(*end == '/' && end + 1 != end_ && end[1] == '/'))
    ++end;
  return {next_, end};
}

bool Scanner::EatWord(std::string_view word) {
  if (Peek() != word[0] || PeekBareWord() != word) return false;
  next_ += word.size();
  return true;
}

bool Scanner::AtWord() { return Peek() == '"' || IsWordByte(Peek()); }

std::string_view Scanner::Word(std::string_view what) {
  if (Peek() == '"') return String();
  const std::string_view word = PeekBareWord();
  next_ += word.size();
  if (word.empty()) FailExpecting(what);
  return word;
}

std::string_view Scanner::String() {
  const char* start = Position();
  if (!Eat('"')) {
    FailExpecting("a string");
    return {};
  }
  bool escaped = false;
  for (; next_ != end_ && *next_ != '"' && *next_ != '\n'; ++next_) {
    if (*next_ != '\\' || next_ + 1 == end_) continue;
    escaped = true;
    ++next_;
  }
  if (next_ == end_ || *next_ != '"') {
    Fail(start, "this string has no closing quote");
    return {};
  }
  const std::string_view body(start + 1, next_++);
  if (!escaped) return body;
  std::string error;
  if (!absl::CUnescape(body, &unescaped_.emplace_back(), &error)) Fail(start, error);
  return unescaped_.back();
}

std::string_view Scanner::Number() {
  const char* start = Position();
  next_ = std::find_if_not(start, end_, [](char c) {
    return absl::ascii_isalnum(c) || c == '.' || c == '-' || c == '+';
  });
  return {start, next_};
}

int64_t Scanner::Integer(int64_t min, int64_t max) {
  const std::string_view text = Number();
  int64_t value = 0;
  if (!absl::SimpleAtoi(text, &value)) {
    Rewind(text.data());
    FailExpecting("an integer");
  } else if (value < min || value > max) {
    Fail(text.data(), value, " is not between ", min, " and ", max);
  }
  return ok() ? value : min;
}

Dim Scanner::ReadDim() {
  const char* start = Position();
  Dim number = 0;
  if (absl::SimpleAtoi(Number(), &number) && Peek() != '*' && Peek() != '/') return number;
  std::string_view rest(start, end_);
  const std::optional<DimExpr> expr = ConsumeDimExpr(rest);
  Rewind(expr ? rest.data() : start);
  if (!expr) FailExpecting("a dimension such as 8, ? or batch");
  if (!expr || !IsUserDimName(expr->name().str())) return kDynamic;
  has_read_names_ = true;
  return expr->dim();
}

Type Scanner::ReadTensorType(TypeKind kind, DType dtype) {
  Dims dims;
  bool ranked = true;
  List('[', ']', [&] {
    if (dims.empty() && Eat('*')) {
      ranked = false;
    } else {
      dims.push_back(ReadDim());
    }
  });
  return ranked ? Type(kind, dtype, dims) : Type::Unranked(kind, dtype);
}

Type Scanner::ReadType() {
  if (!last_type_text_.empty() && Eat(last_type_text_)) return last_type_;
  const char* start = Position();
  const auto read_dtype = [&] {
    const char* at = Position();
    const std::string_view name = PeekBareWord();
    next_ += name.size();
    if (name == "dtype") Number();  // The sign of "dtype-1".
    const std::optional<DType> dtype = ParseDType(std::string_view(at, next_));
    if (dtype) return *dtype;
    Rewind(at);
    FailExpecting("a type such as f32[2,?]");
    return DType::kUnknown;
  };
  const std::string_view word = PeekBareWord();
  if (const std::optional<TypeKind> kind = ParseTypeKind(word)) {
    next_ += word.size();
    if (!Eat('<')) return Type::Unranked(*kind);
    const Type type = ReadTensorType(*kind, read_dtype());
    Expect('>');
    return type;
  }
  last_type_ = ReadTensorType(TypeKind::kDense, read_dtype());
  last_type_text_ = {start, next_};
  return last_type_;
}

void Scanner::List(char open, char close, llvm::function_ref<void()> item) {
  Expect(open);
  ++brackets_;
  while (ok() && Peek() != close) {
    item();
    if (!Eat(',')) break;
  }
  if (!Eat(close)) FailExpecting(absl::StrCat("\",\" or \"", std::string_view(&close, 1), "\""));
  --brackets_;
}

}  // namespace oarlock::text
