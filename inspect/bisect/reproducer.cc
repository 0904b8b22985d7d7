#include "inspect/bisect/reproducer.h"

#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "converters/model.h"
#include "desc/npz.h"
#include "inspect/bisect/plugin_files.h"
#include "ir/program.h"
#include "support/utf8.h"
#include "verify/json_files.h"

namespace oarlock::bisect {
namespace {

namespace fs = std::filesystem;

constexpr JsonFormat kFormat = {"oarlock-reproducer", 1};
constexpr const char* kManifest = "reproducer.json";
constexpr const char* kProgram = "model.oir";
constexpr const char* kWeights = "model.pdiparams";
constexpr const char* kInputs = "inputs.npz";
constexpr const char* kScript = "replay.sh";

bool Exists(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

std::string Quoted(const std::string& word) {
  const auto is_plain = [](char c) {
    return absl::ascii_isalnum(c) || absl::StrContains("_-./:+@", c);
  };
  if (!word.empty() && std::ranges::all_of(word, is_plain)) return word;
  return absl::StrCat("'", absl::StrReplaceAll(word, {{"'", "'\\''"}}), "'");
}

std::string Join(const std::vector<std::string>& words) {
  return absl::StrJoin(words, " ",
                       [](std::string* text, const std::string& word) { *text += Quoted(word); });
}

// All of the command but the program. `folder` is shell text that ends in a slash, or empty.
std::string Arguments(const BisectOptions& options, std::string_view folder) {
  const BisectOptions defaults;
  std::string text = absl::StrCat("bisect ", folder, kProgram, " -p ", Quoted(options.pipeline));
  if (!options.inputs.empty()) absl::StrAppend(&text, " --input ", folder, kInputs);
  if (options.steps != defaults.steps) absl::StrAppend(&text, " --steps ", options.steps);
  if (options.seed != defaults.seed) absl::StrAppend(&text, " --seed ", options.seed);
  if (options.timeout != defaults.timeout) absl::StrAppend(&text, " --timeout ", options.timeout);
  for (const std::string& plugin : PluginNames(options.plugins))
    absl::StrAppend(&text, " --plugin ", folder, Quoted(plugin));
  return text;
}

// What the program is called where it is on the PATH. More than one word is Python and a script.
std::string ProgramName(const BisectOptions& options) {
  return options.program.size() == 1 ? fs::path(options.program[0]).filename() : "oarlock";
}

std::string Script(const BisectOptions& options) {
  // The build that found the fault is the one most likely to have it.
  std::vector<std::string> tests;
  for (const std::string& word : options.program) {
    if (word.starts_with('/')) tests.push_back(absl::StrCat("[ -e ", Quoted(word), " ]"));
  }
  const std::string own = tests.empty()
                              ? ""
                              : absl::StrCat("if ", absl::StrJoin(tests, " && "), "; then set -- ",
                                             Join(options.program), "; fi\n");
  return absl::StrFormat(R"sh(#!/bin/sh
# Exits with 1 while the fault remains. OARLOCK names another build.
script=$(readlink -f -- "$0") || exit 2
here=${script%%/*}
set -- %s
%sif [ -n "$OARLOCK" ]; then set -- "$OARLOCK"; fi
exec "$@" %s
)sh",
                         Quoted(ProgramName(options)), own, Arguments(options, "\"$here\"/"));
}

int64_t CountOps(const Graph& graph) {
  int64_t count = 0;
  Walk(graph.top(), [&](const Op& op) { count += !op.Is(kYield) && !op.Is(kUndef); });
  return count;
}

}  // namespace

absl::Status CheckReproducerFolder(const BisectOptions& options) {
  const std::string& folder = options.output;
  std::error_code ignored;
  OARLOCK_REQUIRE(folder != "-" && (!Exists(folder) || fs::is_directory(folder, ignored)), folder,
                  ": a reproducer needs a folder");
  if (Exists(fs::path(folder) / kManifest))
    return ReadJsonFile(fs::path(folder) / kManifest, kFormat).status();
  std::vector<std::string> names = {kProgram, kWeights, kInputs, kScript};
  OARLOCK_ASSIGN_OR_RETURN(const auto plugins, PluginCopies(options.plugins));
  for (const auto& [name, source] : plugins) names.push_back(name);
  for (const std::string& name : names) {
    OARLOCK_REQUIRE(!Exists(fs::path(folder) / name), folder, ": a reproducer would replace its ",
                    name, "; name another folder");
  }
  return absl::OkStatus();
}

absl::Status WriteReproducer(const Graph& graph, const BisectOptions& options, const Fault& fault) {
  const fs::path folder = options.output;
  FileGroup files;
  files.MayReplace(folder / kManifest);  // It was read to see that this is a reproducer.
  // A reproducer may be shrunk further where it is.
  if (const std::shared_ptr<InputFiles> inputs = CurrentInputs(); inputs->Has(folder / kProgram)) {
    for (const std::string& input : inputs->paths()) files.MayReplace(input);
  }
  OARLOCK_RETURN_IF_ERROR(AddModel(graph, folder / kProgram, files));
  if (!HasWeights(graph) || !AbsentWeights(graph).empty()) files.Remove(folder / kWeights);
  if (!graph.info().jit_info) files.Remove(absl::StrCat((folder / kWeights).string(), ".info"));
  if (options.inputs.empty()) {
    files.Remove(folder / kInputs);
  } else {
    OARLOCK_RETURN_IF_ERROR(WriteNpz(folder / kInputs, options.inputs, files));
  }
  OARLOCK_ASSIGN_OR_RETURN(const auto plugins, PluginCopies(options.plugins));
  for (const auto& [name, source] : plugins)
    OARLOCK_RETURN_IF_ERROR(files.Add(folder / name, source));
  OARLOCK_RETURN_IF_ERROR(files.Add(folder / kScript, Script(options)));
  const std::string manifest = JsonFileText(kFormat, [&](llvm::json::OStream& json) {
    json.attribute("pipeline", Utf8(options.pipeline));
    json.attribute("steps", options.steps);
    json.attribute("seed", options.seed);
    json.attribute("timeout", options.timeout);
    json.attribute("ops", CountOps(graph));
    json.attribute("kind", fault.kind);
    json.attribute("pass", Utf8(fault.pass));
    json.attribute("pattern", Utf8(fault.pattern));
    json.attribute("command",
                   Utf8(absl::StrCat(Quoted(ProgramName(options)), " ", Arguments(options, ""))));
  });
  OARLOCK_RETURN_IF_ERROR(files.Add(folder / kManifest, manifest));
  return files.Commit();
}

absl::StatusOr<bool> ReadReproducer(const std::string& folder, BisectOptions& options) {
  const fs::path path = fs::path(folder) / kManifest;
  if (!Exists(path)) return false;
  OARLOCK_ASSIGN_OR_RETURN(const llvm::json::Value manifest, ReadJsonFile(path, kFormat));
  llvm::json::Path::Root root;
  llvm::json::ObjectMapper fields(manifest, root);
  OARLOCK_REQUIRE(fields.map("pipeline", options.pipeline) && fields.map("steps", options.steps) &&
                      fields.map("seed", options.seed) && fields.map("timeout", options.timeout),
                  path.string(), ": ", llvm::toString(root.getError()));
  options.inputs.clear();
  if (Exists(fs::path(folder) / kInputs)) {
    OARLOCK_ASSIGN_OR_RETURN(options.inputs, ReadNpz(fs::path(folder) / kInputs));
  }
  return true;
}

absl::StatusOr<Reproducer> DescribeReproducer(const BisectOptions& options) {
  const fs::path folder = fs::absolute(options.output).lexically_normal();
  BisectOptions stored = options;
  OARLOCK_RETURN_IF_ERROR(ReadReproducer(folder, stored).status());
  OARLOCK_ASSIGN_OR_RETURN(const llvm::json::Value manifest,
                           ReadJsonFile(folder / kManifest, kFormat));
  return Reproducer{
      options.output, manifest.getAsObject()->getInteger("ops").value_or(0),
      absl::StrCat(Join(options.program), " ", Arguments(stored, Quoted(folder / "")))};
}

}  // namespace oarlock::bisect
