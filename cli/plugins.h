// --plugin FILE.py, which every command that takes a pipeline has. Only the Python package can load
// such a file, so the plain binary hands the whole command over to that.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "support/status.h"

namespace oarlock {

// `arguments` are those of the whole program, which is handed over even if there is no file.
absl::Status LoadPlugins(std::span<const std::string> files, std::vector<std::string> arguments);

// The absolute path of each file that was loaded.
const std::vector<std::string>& LoadedPlugins();

}  // namespace oarlock
