#include "cli/output.h"

#include <cstdio>

namespace oarlock {

void PrintText(std::string_view text) { std::fwrite(text.data(), 1, text.size(), stdout); }

void Note(std::string_view message, std::string_view kind) {
  std::fputs(absl::StrCat("oarlock: ", kind, Plain(message), "\n").c_str(), stderr);
}

}  // namespace oarlock
