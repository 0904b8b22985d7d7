#pragma once

#include <string>
#include <vector>

#include "cli/command.h"

namespace oarlock {

// Sets the variables that `command` declares. Returns false if it printed help instead.
absl::StatusOr<bool> ParseCommandLine(const CommandInfo& info, Command& command,
                                      std::vector<std::string> arguments);

}  // namespace oarlock
