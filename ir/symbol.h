// Interned strings: op types, slot names and attribute names.
//
// Public.
#pragma once

#include <string>
#include <string_view>

namespace oarlock {

// Equal symbols are one pointer. They live as long as the process, and any thread may make them.
class Symbol {
 public:
  Symbol() : text_(&kEmpty) {}
  Symbol(std::string_view text);                                // NOLINT: a string is a symbol
  Symbol(const char* text) : Symbol(std::string_view(text)) {}  // NOLINT
  Symbol(const std::string& text) : Symbol(std::string_view(text)) {}  // NOLINT

  std::string_view str() const { return *text_; }
  bool empty() const { return text_->empty(); }
  const void* key() const { return text_; }

  friend bool operator==(Symbol a, Symbol b) { return a.text_ == b.text_; }
  friend bool operator==(Symbol a, std::string_view b) { return a.str() == b; }
  friend bool operator==(Symbol a, const char* b) { return a.str() == b; }
  friend bool operator==(Symbol a, const std::string& b) { return a.str() == b; }

  template <typename Sink>
  friend void AbslStringify(Sink& sink, Symbol symbol) {
    sink.Append(symbol.str());
  }

 private:
  static constexpr std::string_view kEmpty{};
  const std::string_view* text_;
};

}  // namespace oarlock
