#include "converters/other_programs.h"

#include <filesystem>
#include <set>

#include "absl/strings/match.h"
#include "converters/model_weights.h"
#include "converters/program_files.h"
#include "desc/input_files.h"
#include "desc/links.h"
#include "desc/mapped_file.h"
#include "ir/text/printer.h"

namespace oarlock {
namespace {

namespace fs = std::filesystem;

// What `model.oir`, `model.pdiparams` and `model.pdiparams.info` have in common.
std::string PrefixOf(const fs::path& path) {
  const std::string name = path.filename();
  return name.substr(0, name.find('.'));
}

// The files that may be programs that find one of the changed files. No reader is known of a file
// that is linked to from a folder that takes no part in the save.
std::set<std::string> Candidates(const std::string& program, const FileGroup& files) {
  std::set<fs::path> folders = {fs::path(LinkChain(program).front()).parent_path()};
  const std::shared_ptr<InputFiles> inputs = CurrentInputs();
  for (const fs::path input : inputs->paths()) folders.insert(input.parent_path());
  std::set<std::string> prefixes;
  bool any_name = false;
  for (const fs::path changed : files.ChangedPaths()) {
    folders.insert(changed.parent_path());
    prefixes.insert(PrefixOf(changed));
    any_name |= !FormatOfName(changed) && !absl::StrContains(changed.filename().native(), ".pdip");
  }
  std::set<std::string> candidates;
  for (const fs::path& folder : folders) {
    std::vector<fs::path> entries;
    bool links = false;
    std::error_code error;
    for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
      entries.push_back(entry->path());
      links |= entry->is_symlink(error);
    }
    for (const fs::path& entry : entries) {
      if (any_name || links || prefixes.contains(PrefixOf(entry))) candidates.insert(entry);
    }
  }
  return candidates;
}

// Tells, without reading the program, that it keeps its combined file or can have no other.
bool IsUntouched(const std::string& other, const FileGroup& files, bool only_combined) {
  const WeightFiles before = FindWeightFiles(other, {});
  return before == FindWeightFiles(other, {}, &files) && (only_combined || !before.empty());
}

bool HaveSameWeights(const WeightFiles& a, const WeightFiles& b) {
  return HaveSameBytes(a.records, b.records) && HaveSameBytes(a.info, b.info);
}

std::string ForMessage(const std::string& path) {
  std::error_code ignored;
  const std::string relative = fs::path(path).lexically_relative(fs::current_path(ignored));
  return relative.empty() || relative.starts_with("..") ? path : relative;
}

absl::Status CheckOther(const Graph& graph, const std::string& other, const FileGroup& files) {
  const InputScope no_input;
  const absl::StatusOr<std::unique_ptr<Graph>> read = ReadProgram(other);
  if (read.ok() && !ReadsAbsentWeights(**read)) return absl::OkStatus();
  // A program that cannot be read, such as one that is being edited, may still need its file.
  const WantedWeights wanted = read.ok() ? WeightsWantedBy(**read) : WantedWeights();
  const WeightFiles before = FindWeightFiles(other, wanted);
  if (HaveSameWeights(before, FindWeightFiles(other, wanted, &files))) return absl::OkStatus();
  if (!before.empty()) {
    return absl::FailedPreconditionError(absl::StrCat(
        "this would change the weights of ", ForMessage(other), ", which reads ",
        ForMessage(before.records[0]), "; choose another name or folder, or move that program"));
  }
  // The same program in another format may well get the weights that it lacked.
  const PrintOptions brief = {.brief = true};
  if (!read.ok() || (!HasWeights(**read) && PrintGraph(**read, brief) == PrintGraph(graph, brief)))
    return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat(ForMessage(other), " has no weights, and would take these for its own; choose ",
                   "another name or folder, or move that program"));
}

// By way of a link, `alias` is the saved program too, but finds weights by its own name.
absl::Status CheckAlias(const std::string& alias, const std::string& program,
                        const WantedWeights& wanted, const FileGroup& files) {
  const WeightFiles after = FindWeightFiles(alias, wanted, &files);
  const std::string future = files.Future(alias);
  if (after.empty() || HaveSameWeights(after, FindWeightFiles(program, wanted, &files)) ||
      (HaveSameBytes({&alias, 1}, {&future, 1}) &&
       HaveSameWeights(after, FindWeightFiles(alias, wanted)))) {
    return absl::OkStatus();
  }
  return absl::FailedPreconditionError(absl::StrCat(
      ForMessage(alias), " is the same file by way of a link, and would not match its ",
      "weights; choose another name, or remove the link"));
}

}  // namespace

absl::Status CheckOtherPrograms(const Graph& graph, const std::string& program,
                                const WantedWeights& wanted, const FileGroup& files) {
  const std::vector<std::string> own = LinkChain(program);
  const bool only_combined = std::ranges::all_of(files.ChangedPaths(), [](const std::string& path) {
    return FormatOfName(path) || IsNameOfWeights(path);
  });
  for (const std::string& other : Candidates(program, files)) {
    if (other == own.front()) continue;
    if (RealPath(other) == own.back()) {
      OARLOCK_RETURN_IF_ERROR(CheckAlias(other, program, wanted, files));
    } else if (files.Future(other) == other && !IsUntouched(other, files, only_combined) &&
               IsProgramFile(other) && KindAt(other) != FileKind::kEmpty) {
      OARLOCK_RETURN_IF_ERROR(CheckOther(graph, other, files));
    }
  }
  return absl::OkStatus();
}

}  // namespace oarlock
