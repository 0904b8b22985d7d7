#include "inspect/bisect/plugin_files.h"

#include <filesystem>

#include "absl/strings/str_split.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MemoryBuffer.h"

namespace oarlock::bisect {
namespace {

namespace fs = std::filesystem;

using Copies = std::map<std::string, std::string>;

absl::StatusOr<std::string> Read(const fs::path& path) {
  const auto buffer = llvm::MemoryBuffer::getFile(path.native());
  OARLOCK_REQUIRE(buffer, path.string(), ": cannot read: ", buffer.getError().message());
  return (*buffer)->getBuffer().str();
}

// Every word on a line with `import`. One too many copies a module that is not needed, at worst.
std::vector<std::string> MentionedModules(std::string_view source) {
  std::vector<std::string> words;
  for (const std::string_view line : absl::StrSplit(source, '\n')) {
    const std::vector<std::string> parts =
        absl::StrSplit(line, absl::ByAnyChar(" \t\r,.;:()'\"#/\xef\xbb\xbf"), absl::SkipEmpty());
    if (llvm::is_contained(parts, "import")) llvm::append_range(words, parts);
  }
  return words;
}

// Copies `source` to `name` under `to`, and what it imports from `from`.
absl::Status Add(const fs::path& from, const fs::path& to, const fs::path& name,
                 const std::string& source, Copies& copies) {
  if (!copies.try_emplace(to / name, source).second || from.empty()) return absl::OkStatus();
  std::error_code ignored;
  for (const std::string& module : MentionedModules(source)) {
    if (module == "oarlock") continue;  // It is installed, whatever lies here.
    std::vector<fs::path> files = {from / (module + ".py")};
    for (const fs::path& file : fs::recursive_directory_iterator(
             from / module, fs::directory_options::skip_permission_denied, ignored))
      files.push_back(file);
    for (const fs::path& file : files) {
      const fs::path relative = file.lexically_relative(from);
      if (file.extension() != ".py" || !fs::is_regular_file(file, ignored) ||
          copies.contains(to / relative))
        continue;
      OARLOCK_ASSIGN_OR_RETURN(const std::string text, Read(file));
      OARLOCK_RETURN_IF_ERROR(Add(from, to, relative, text, copies));
    }
  }
  return absl::OkStatus();
}

}  // namespace

std::vector<std::string> PluginNames(std::span<const PluginFile> plugins) {
  // Plugins of one folder stay together, and those of two may have the same name.
  std::vector<fs::path> folders;
  std::vector<std::string> names;
  for (const PluginFile& plugin : plugins) {
    const fs::path from = fs::path(plugin.path).parent_path();
    if (!from.empty() && !llvm::is_contained(folders, from)) folders.push_back(from);
    const auto index = std::ranges::find(folders, from) - folders.begin();
    const fs::path to = from.empty() ? ""
                        : index == 0 ? "plugins"
                                     : absl::StrCat("plugins-", index + 1);
    names.push_back(to / fs::path(plugin.path).filename());
  }
  return names;
}

absl::StatusOr<Copies> PluginCopies(std::span<const PluginFile> plugins) {
  Copies copies;
  for (const auto [plugin, name] : llvm::zip_equal(plugins, PluginNames(plugins))) {
    const fs::path path = name;
    OARLOCK_ASSIGN_OR_RETURN(const std::string source,
                             plugin.source ? *plugin.source : Read(plugin.path));
    OARLOCK_RETURN_IF_ERROR(Add(fs::path(plugin.path).parent_path(), path.parent_path(),
                                path.filename(), source, copies));
  }
  return copies;
}

}  // namespace oarlock::bisect
