// The Python files that a reproducer carries, so that it needs nothing from where it was made.
#pragma once

#include <map>
#include <span>

#include "inspect/bisect/bisect.h"

namespace oarlock::bisect {

// The path of each one's copy, from the reproducer's folder.
std::vector<std::string> PluginNames(std::span<const PluginFile> plugins);

// The contents by such a path: the plugins, and the modules beside them that they import.
absl::StatusOr<std::map<std::string, std::string>> PluginCopies(
    std::span<const PluginFile> plugins);

}  // namespace oarlock::bisect
