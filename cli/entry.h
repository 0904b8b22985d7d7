// All that another program may use of the command line, as the Python package's command does.
#pragma once

#include <functional>
#include <span>
#include <string>

#include "absl/status/status.h"

namespace oarlock {

// The whole program, for a binary that links further passes, ops or commands.
int OarlockMain(int argc, char** argv);

// Makes the passes of the files of --plugin known. Empty unless the host is Python.
using PluginLoader = std::function<absl::Status(std::span<const std::string> files)>;
PluginLoader& PluginLoaderHook();

}  // namespace oarlock
