// Pieces of messages.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace oarlock {

// "512 B", "8 MiB", "1.5 GiB".
std::string FormatBytes(int64_t bytes);

// "1 op", "2 ops".
std::string Count(int64_t count, std::string_view noun);

// "; did you mean X?" if a candidate is near `name`, and otherwise nothing.
std::string SuggestNearest(std::string_view name, std::span<const std::string_view> candidates);

}  // namespace oarlock
