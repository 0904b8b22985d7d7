#include "support/text.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "llvm/ADT/StringRef.h"

namespace oarlock {

std::string FormatBytes(int64_t bytes) {
  if (bytes < 1024) return absl::StrCat(bytes, " B");
  constexpr std::string_view kUnits[] = {"KiB", "MiB", "GiB", "TiB"};
  double size = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; size >= 1024 && unit + 1 < std::size(kUnits); ++unit) size /= 1024;
  return absl::StrFormat("%.*g %s", size < 999.5 ? 3 : 6,
                         size < 999.5 ? size : static_cast<int64_t>(size), kUnits[unit]);
}

std::string Count(int64_t count, std::string_view noun) {
  return absl::StrCat(count, " ", noun, count == 1 ? "" : "s");
}

std::string SuggestNearest(std::string_view name, std::span<const std::string_view> candidates) {
  unsigned best = 2 + name.size() / 3;
  std::string_view nearest;
  for (std::string_view candidate : candidates) {
    const unsigned distance =
        llvm::StringRef(name).edit_distance_insensitive(candidate, true, best);
    if (distance < best) {
      best = distance;
      nearest = candidate;
    }
  }
  return nearest.empty() ? "" : absl::StrCat("; did you mean ", nearest, "?");
}

}  // namespace oarlock
