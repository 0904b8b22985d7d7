// Where the user's code asked for something, so that an error can point there.
//
// Public, but for what is marked as internal.
#pragma once

#include <source_location>
#include <string>
#include <string_view>

#include "support/status.h"

namespace oarlock {

class SourceLine {
 public:
  // As a default argument, it is the line of the caller.
  // NOLINTNEXTLINE(google-explicit-constructor)
  SourceLine(std::source_location at = std::source_location::current()) {
    const std::string_view path = at.file_name();
    text_ = absl::StrCat(path.substr(path.rfind('/') + 1), ", line ", at.line());
  }

  // Internal. "rules.py, line 7", or empty for none.
  explicit SourceLine(std::string text) : text_(std::move(text)) {}
  const std::string& text() const { return text_; }
  // Ends the message of an error with this line, unless it names one already, which is nearer.
  absl::Status Mark(const absl::Status& status) const {
    if (status.ok() || text_.empty() || status.message().find(", line ") != std::string::npos)
      return status;
    return {status.code(), absl::StrCat(status.message(), " (", text_, ")")};
  }

 private:
  std::string text_;
};

}  // namespace oarlock
