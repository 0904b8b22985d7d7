// The models in a folder.
#pragma once

#include <map>
#include <string>

#include "support/status.h"

namespace oarlock::regress {

// Absolute paths by name, which is the path from the suite. A folder with a case.json is one model,
// and so is each other program file.
absl::StatusOr<std::map<std::string, std::string>> ListSuite(const std::string& suite);

}  // namespace oarlock::regress
