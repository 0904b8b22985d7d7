// The JSON of a Paddle 3 program. Messages do not name the file: the caller does.
#pragma once

#include <string>
#include <string_view>

#include "nlohmann/json.hpp"
#include "support/status.h"

namespace oarlock {

// Objects keep their keys sorted, as Paddle writes them.
using Json = nlohmann::json;

inline constexpr int kNewestPirVersion = 4;

// Any JSON whose nesting is within our limit.
absl::StatusOr<Json> ParseJson(std::string_view text);

// Checks `base_code`, but not the program under it.
absl::StatusOr<Json> ParsePirJson(std::string_view text);

// As Paddle writes it.
absl::StatusOr<std::string> SerializeJson(const Json& json);

// The library's message without its error number.
std::string_view MessageOf(const Json::exception& error);

}  // namespace oarlock
