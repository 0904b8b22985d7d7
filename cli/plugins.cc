#include "cli/plugins.h"

#include <unistd.h>

#include <cerrno>
#include <filesystem>

#include "cli/entry.h"
#include "desc/input_files.h"

namespace oarlock {
namespace {

namespace fs = std::filesystem;

std::vector<std::string>& Loaded() {
  static auto& paths = *new std::vector<std::string>;
  return paths;
}

// bazel-bin/cli/oarlock has the package beside it. A tool with passes of its own does not, and
// would lose them in the handover.
absl::Status HandOver(std::vector<std::string> arguments) {
  std::error_code ignored;
  const fs::path self = fs::read_symlink("/proc/self/exe", ignored);
  std::string launcher = self.parent_path().parent_path() / "python" / "oarlock-python";
  OARLOCK_REQUIRE(self.parent_path().filename() == "cli" && fs::exists(launcher, ignored),
                  "this needs Python: use the oarlock command that pip installs, or "
                  "bazel-bin/cli/oarlock after ./dev build");
  std::vector<char*> argv = {launcher.data()};
  for (std::string& argument : arguments) argv.push_back(argument.data());
  argv.push_back(nullptr);
  execv(launcher.c_str(), argv.data());
  return absl::ErrnoToStatus(errno, absl::StrCat("cannot run ", launcher));
}

}  // namespace

PluginLoader& PluginLoaderHook() {
  static auto& loader = *new PluginLoader;
  return loader;
}

absl::Status LoadPlugins(std::span<const std::string> files, std::vector<std::string> arguments) {
  if (!PluginLoaderHook()) return HandOver(std::move(arguments));
  std::error_code ignored;
  for (const std::string& file : files) {
    Loaded().push_back(fs::absolute(file, ignored));
    CurrentInputs()->Add(file);
  }
  return PluginLoaderHook()(files);
}

const std::vector<std::string>& LoadedPlugins() { return Loaded(); }

}  // namespace oarlock
