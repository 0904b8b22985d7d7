// Sizes as people type them.
#pragma once

#include <cstdint>
#include <string_view>

#include "absl/status/statusor.h"

namespace oarlock {

// "1048576", "512MiB", "1.5 GB". K, M, G and T are powers of 1024 alone or before "iB", and of 1000
// before "B". `option` names the value in an error.
absl::StatusOr<int64_t> ParseByteCount(std::string_view text, std::string_view option);

}  // namespace oarlock
