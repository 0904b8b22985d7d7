// Makes the program as small as it can be while the same failure remains.
#pragma once

#include "inspect/bisect/extract.h"
#include "inspect/bisect/search.h"

namespace oarlock::bisect {

struct Shrunk {
  Extract program;  // With all its inputs, if they can be made.
  std::string pipeline;
};

// Nothing if no part of the program fails by itself.
absl::StatusOr<std::optional<Shrunk>> Shrink(Subject subject, const Finding& finding);

}  // namespace oarlock::bisect
