#include "desc/model_paths.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <map>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "desc/file_group.h"
#include "desc/mapped_file.h"
#include "desc/weights.h"

namespace oarlock {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kFluidProgram = "__model__";

// In the order of preference, where a folder or a prefix has several.
constexpr std::pair<std::string_view, ProgramFormat> kExtensions[] = {
    {".pdmodel", ProgramFormat::kProgramDesc},
    {".json", ProgramFormat::kPirJson},
    {".oir", ProgramFormat::kText},
    {".pbtxt", ProgramFormat::kProgramDescText},
};

bool IsFile(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

std::string StartOf(const fs::path& path) {
  std::ifstream file(path, std::ios::binary);
  char start[512];
  file.read(start, sizeof(start));
  return {start, static_cast<size_t>(file.gcount())};
}

// The file that has the contents of `path`, after the group's commit if there is one.
std::string Holder(const fs::path& path, const FileGroup* after) {
  return after ? after->Future(path) : path.native();
}

// By name, without hidden ones.
std::vector<fs::path> Entries(const fs::path& folder) {
  std::vector<fs::path> entries;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    if (!entry.path().filename().native().starts_with('.')) entries.push_back(entry.path());
  }
  std::ranges::sort(entries);
  return entries;
}

// Lower is better. Nothing if the file is no program.
std::optional<size_t> Preference(const fs::path& path) {
  if (!IsFile(path) || path.filename().native().starts_with('.')) return std::nullopt;
  const std::optional<ProgramFormat> format = FormatOfName(path);
  if (format == ProgramFormat::kPirJson && !HoldsPir(path)) return std::nullopt;
  if (!format && KindAt(path) != FileKind::kProgramDesc) return std::nullopt;
  const bool startup = absl::StrContainsIgnoreCase(path.filename().native(), "startup");
  const auto* entry = std::ranges::find(kExtensions, format.value_or(ProgramFormat::kProgramDesc),
                                        &std::pair<std::string_view, ProgramFormat>::second);
  return (entry - kExtensions) + (startup ? std::size(kExtensions) : 0);
}

// For a message that there is no program: what the user may have taken for one.
std::string LookAlike(std::span<const fs::path> entries) {
  using enum FileKind;
  for (const FileKind wanted : {kLfsPointer, kOnnx, kPickle, kArchive}) {
    for (const fs::path& path : entries) {
      if (!IsFile(path) || KindAt(path) != wanted || path.extension() == ".info") continue;
      return absl::StrCat("; ", path.native(), ": ",
                          WrongKindOfFile(StartOf(path), "a Paddle program").message());
    }
  }
  for (const fs::path& path : entries) {
    const auto is_program = [](const fs::path& inner) { return Preference(inner).has_value(); };
    if (std::ranges::any_of(Entries(path), is_program))
      return absl::StrCat("; did you mean ", path.native(), "?");
  }
  return "";
}

absl::StatusOr<std::string> FindProgramInFolder(const std::string& folder) {
  std::map<size_t, std::vector<std::string>> found;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    if (const std::optional<size_t> preference = Preference(entry.path())) {
      found[*preference].push_back(entry.path().filename());
    }
  }
  OARLOCK_REQUIRE(!error, folder, ": cannot read: ", error.message());
  OARLOCK_REQUIRE(!found.empty(), folder,
                  ": the folder has no program (.pdmodel, __model__, .json, .oir or .pbtxt)",
                  LookAlike(Entries(folder)));
  std::vector<std::string>& best = found.begin()->second;
  std::ranges::sort(best);
  OARLOCK_REQUIRE(best.size() == 1, folder, ": the folder has several programs; name one of ",
                  absl::StrJoin(best, ", "));
  return (fs::path(folder) / best[0]).string();
}

std::string FolderOf(const fs::path& program) {
  return program.has_parent_path() ? program.parent_path() : ".";
}

std::string BesideAsPdiparams(fs::path program) {
  if (FormatOfName(program)) program.replace_extension();
  return program += ".pdiparams";
}

std::string FindCombined(const fs::path& program, const FileGroup* after = nullptr) {
  const fs::path candidates[] = {BesideAsPdiparams(program), program.parent_path() / "__params__",
                                 program.parent_path() / "params"};
  const fs::path* found = std::ranges::find_if(
      candidates, [&](const fs::path& path) { return IsFile(Holder(path, after)); });
  return found == std::end(candidates) ? "" : *found;
}

bool HasFileOf(const std::string& folder, std::span<const std::string_view> names, bool any_kind,
               const FileGroup* after = nullptr) {
  return std::ranges::any_of(names, [&](std::string_view name) {
    const absl::StatusOr<std::string> path = WeightPath(folder, std::string(name));
    if (!path.ok() || !IsFile(Holder(*path, after))) return false;
    const FileKind kind = KindAt(Holder(*path, after));
    return any_kind || kind == FileKind::kWeights || kind == FileKind::kLfsPointer;
  });
}

std::vector<fs::path> WithExtension(const std::string& folder, std::string_view extension) {
  std::vector<fs::path> found = Entries(folder);
  std::erase_if(found, [&](const fs::path& path) { return path.extension() != extension; });
  return found;
}

}  // namespace

std::optional<ProgramFormat> FormatOfName(const std::string& path) {
  if (fs::path(path).filename() == kFluidProgram) return ProgramFormat::kProgramDesc;
  for (const auto& [extension, format] : kExtensions) {
    if (absl::EndsWithIgnoreCase(path, extension)) return format;
  }
  return std::nullopt;
}

ProgramFormat FormatOfFile(const std::string& path, std::string_view text) {
  const FileKind kind = KindOfFile(text);
  if (kind == FileKind::kJson) return ProgramFormat::kPirJson;
  // The ProgramDesc reader says what a foreign file is.
  if (kind != FileKind::kUnknown) return ProgramFormat::kProgramDesc;
  text = absl::StripLeadingAsciiWhitespace(text);
  if (text.starts_with("blocks {")) return ProgramFormat::kProgramDescText;
  const bool binary = absl::StrContains(text.substr(0, 4096), '\0');
  return FormatOfName(path).value_or(binary ? ProgramFormat::kProgramDesc : ProgramFormat::kText);
}

FileKind KindAt(const std::string& path) { return KindOfFile(IsFile(path) ? StartOf(path) : ""); }

bool HoldsPir(const std::string& path) {
  absl::StatusOr<MappedFile> file = MappedFile::Peek(path);
  return file.ok() && absl::StrContains(file->Text().value_or(""), "\"base_code\"");
}

bool IsNameOfWeights(const std::string& path) {
  const fs::path name = fs::path(path).filename();
  return path.ends_with(".pdiparams") || path.ends_with(".pdiparams.info") || name == "params" ||
         name == "__params__";
}

bool IsProgramFile(const std::string& path) { return Preference(path).has_value(); }

absl::StatusOr<std::string> FindProgram(const std::string& model) {
  std::error_code error;
  if (fs::is_directory(model, error)) return FindProgramInFolder(model);
  if (model == "-" || fs::exists(model, error) || error) return model;
  for (const auto& [extension, format] : kExtensions) {
    const std::string path = absl::StrCat(model, extension);
    if (IsFile(path)) return path;
  }
  OARLOCK_REQUIRE(!IsFile(BackupOf(model)), model,
                  ": a save was killed before it had put this file ",
                  "in place; the old files are ", BackupOf(fs::path(model).replace_filename("*")));
  std::vector<fs::path> same_stem = Entries(FolderOf(model));
  std::erase_if(same_stem,
                [&](const fs::path& path) { return path.stem() != fs::path(model).filename(); });
  return Invalid(model, ": no such file or folder", LookAlike(same_stem));
}

std::string FindWeights(const std::string& program, const WantedWeights& wanted,
                        const FileGroup* after) {
  if (!IsFile(Holder(program, after))) return "";
  const bool fluid = fs::path(program).stem() == kFluidProgram;
  const std::string combined = FindCombined(program, after);
  if (wanted.startup && !fluid) return combined == BesideAsPdiparams(program) ? combined : "";
  if (!combined.empty()) return combined;
  const std::string folder = FolderOf(program);
  // Beside another program, a file may have a weight's name by chance.
  return HasFileOf(folder, wanted.names, /*any_kind=*/fluid, after) ? folder : "";
}

bool IsWeightsFolder(const std::string& weights) {
  std::error_code ignored;
  return weights.ends_with('/') || fs::is_directory(weights, ignored);
}

std::vector<std::string> WeightPaths(const std::string& weights,
                                     std::span<const std::string_view> names) {
  if (weights.empty()) return {};
  if (!IsWeightsFolder(weights)) return {weights, weights + ".info"};
  std::vector<std::string> paths;
  for (const std::string_view name : names) {
    if (absl::StatusOr<std::string> path = WeightPath(weights, std::string(name)); path.ok())
      paths.push_back(*std::move(path));
  }
  return paths;
}

WeightFiles FindWeightFiles(const std::string& program, const WantedWeights& wanted,
                            const FileGroup* after) {
  const std::string weights = FindWeights(program, wanted, after);
  WeightFiles files;
  for (const std::string& path : WeightPaths(weights, wanted.names)) {
    if (std::string holder = Holder(path, after); IsFile(holder))
      (path == weights + ".info" ? files.info : files.records).push_back(std::move(holder));
  }
  return files;
}

std::string ResolveWeights(const std::string& given, const std::string& program,
                           std::span<const std::string_view> names) {
  std::error_code ignored;
  if (!fs::exists(given, ignored) && IsFile(given + ".pdiparams")) return given + ".pdiparams";
  if (!fs::is_directory(given, ignored) || HasFileOf(given, names, /*any_kind=*/true)) return given;
  if (std::string combined = FindCombined(given / fs::path(program).filename()); !combined.empty())
    return combined;
  for (const std::string_view extension : {".pdiparams", ".pdparams", ".safetensors"}) {
    const std::vector<fs::path> found = WithExtension(given, extension);
    if (!found.empty()) return found.size() == 1 ? found[0].native() : given;
  }
  return given;
}

std::string UnreadWeights(const std::string& program) {
  if (!IsFile(program)) return "";
  for (const fs::path& path : WithExtension(FolderOf(program), ".pdiparams")) {
    if (!FindProgram(fs::path(path).replace_extension()).ok())
      return absl::StrCat(path.native(), " is not named after the program; give it with --weights");
  }
  return "";
}

std::string WeightsPathFor(const std::string& program) {
  if (fs::path(program).filename() != kFluidProgram) return BesideAsPdiparams(program);
  const std::string combined = FindCombined(program);
  return combined.empty() ? FolderOf(program) + "/" : combined;
}

}  // namespace oarlock
