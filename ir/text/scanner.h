// A cursor over the text form. The first error sticks and moves the cursor to the end, so that
// callers need to check only before they use what they have read.
#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>

#include "ir/type.h"
#include "llvm/ADT/STLFunctionalExtras.h"
#include "support/status.h"

namespace oarlock::text {

class Scanner {
 public:
  Scanner(std::string_view text, std::string_view file);

  bool ok() const { return status_.ok(); }
  const absl::Status& status() const { return status_; }
  size_t size() const { return text_.size(); }

  template <typename... Parts>
  [[gnu::cold]] void Fail(const char* at, const Parts&... parts) {
    Report(at, absl::StrCat(parts...));
  }
  void FailExpecting(std::string_view what);

  // Of the next token. Spaces and comments are skipped, and line ends too inside brackets.
  const char* Position() {
    // Most calls stand at a token already.
    return next_ != end_ && *next_ > ' ' && *next_ != '/' ? next_ : SkipBlanks();
  }
  void Rewind(const char* position);
  bool AtEnd() { return Position() == end_; }
  char Peek() { return AtEnd() ? '\n' : *next_; }

  bool Eat(char mark) {
    if (AtEnd() || *next_ != mark) return false;
    ++next_;
    return true;
  }
  bool Eat(std::string_view marks);
  void Expect(char mark);
  bool EatWord(std::string_view word);

  bool AtWord();
  // Bare or quoted. Like String, it lasts as long as the scanner.
  std::string_view Word(std::string_view what);
  std::string_view String();
  std::string_view Number();  // Its spelling: digits, letters, signs and points.
  int64_t Integer(int64_t min, int64_t max);
  // An open dimension reads as kDynamic, unless it is a name that a user may have chosen.
  Type ReadType();
  bool has_read_names() const { return has_read_names_; }

  // Items between brackets, separated by commas.
  void List(char open, char close, llvm::function_ref<void()> item);

 private:
  const char* SkipBlanks();

  void Report(const char* at, std::string_view message);
  std::string_view PeekBareWord();
  Dim ReadDim();
  Type ReadTensorType(TypeKind kind, DType dtype);

  std::string_view text_;
  std::string_view file_;
  const char* next_;
  const char* end_;
  int brackets_ = 0;
  bool has_read_names_ = false;
  absl::Status status_;
  std::deque<std::string> unescaped_;
  // Runs of one type are common, and interning takes a lock.
  std::string_view last_type_text_;
  Type last_type_;
};

}  // namespace oarlock::text
