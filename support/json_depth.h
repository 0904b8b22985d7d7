#pragma once

#include <cstdint>
#include <string_view>

namespace oarlock {

// To ask before parsing, which takes stack or fifty bytes for each "[".
inline bool IsJsonDeeperThan(std::string_view text, int64_t limit) {
  int64_t depth = 0;
  bool quoted = false;
  for (size_t i = 0; i < text.size() && depth <= limit; ++i) {
    const char c = text[i];
    if (c == '\\') ++i;
    if (c == '"') quoted = !quoted;
    if (!quoted) depth += (c == '[' || c == '{') - (c == ']' || c == '}');
  }
  return depth > limit;
}

}  // namespace oarlock
