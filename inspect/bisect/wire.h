// What a trial sends to its parent. Both ends are one program, so there is no version.
#pragma once

#include <string>

#include "inspect/bisect/trial.h"

namespace oarlock::bisect {

std::string Encode(const Position& position);
Position DecodePosition(const std::string& bytes);  // No bytes give the start.

std::string Encode(Trial trial);
Trial DecodeTrial(std::string bytes);

}  // namespace oarlock::bisect
