#include "support/byte_count.h"

#include <cmath>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "support/status.h"

namespace oarlock {

absl::StatusOr<int64_t> ParseByteCount(std::string_view text, std::string_view option) {
  const std::string lower = absl::AsciiStrToLower(absl::StripAsciiWhitespace(text));
  std::string_view number = lower;
  if (int64_t whole = 0; absl::SimpleAtoi(number, &whole) && whole >= 0) return whole;
  const bool binary = absl::ConsumeSuffix(&number, "ib") || !absl::ConsumeSuffix(&number, "b");
  const size_t power = number.empty() ? 0 : std::string_view("kmgt").find(number.back()) + 1;
  if (power > 0) number.remove_suffix(1);
  double bytes = 0;
  const bool parsed = absl::SimpleAtod(number, &bytes);
  bytes *= std::pow(binary ? 1024 : 1000, power);
  OARLOCK_REQUIRE(parsed && bytes >= 0 && bytes < 0x1p62, option, ": '", text,
                  "' is not a size; write one such as 1048576, 512MiB or 1.5GB");
  return static_cast<int64_t>(bytes);
}

}  // namespace oarlock
