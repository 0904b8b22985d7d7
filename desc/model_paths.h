// Paddle's conventions for naming a program and finding its weights.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "desc/file_kind.h"
#include "support/status.h"

namespace oarlock {

class FileGroup;

enum class ProgramFormat { kProgramDesc, kProgramDescText, kPirJson, kText };

// From the extension; `__model__` is a ProgramDesc.
std::optional<ProgramFormat> FormatOfName(const std::string& path);
// From the first bytes where they are certain, and otherwise from the name.
ProgramFormat FormatOfFile(const std::string& path, std::string_view text);

// kEmpty if there is no such file.
FileKind KindAt(const std::string& path);
// Model folders also hold configurations and vocabularies in JSON.
bool HoldsPir(const std::string& path);
// Whether a program beside it would take a file of this name for its weights, or their .info.
bool IsNameOfWeights(const std::string& path);

// By its name or its first bytes; a hidden file is none.
bool IsProgramFile(const std::string& path);

// `model` is "-", a file, a file without its extension, or a folder with one main program.
absl::StatusOr<std::string> FindProgram(const std::string& model);

struct WantedWeights {
  std::vector<std::string_view> names;
  bool startup = false;  // The weights that a folder has for any program are the main program's.
};

// The combined file beside `program`, or its folder if that has a file for one of the names. Empty
// if there is neither. With `after`, it is the answer once that group has been committed.
std::string FindWeights(const std::string& program, const WantedWeights& wanted,
                        const FileGroup* after = nullptr);

// A folder that is yet to be made ends in a slash.
bool IsWeightsFolder(const std::string& weights);
// A combined file and its .info, or a folder's file for each name. They need not exist.
std::vector<std::string> WeightPaths(const std::string& weights,
                                     std::span<const std::string_view> names);

// The files that hold what FindWeights finds. With `after`, some may be temporary ones.
struct WeightFiles {
  std::vector<std::string> records;  // In the order of a combined file.
  std::vector<std::string> info;

  bool empty() const { return records.empty(); }
  bool operator==(const WeightFiles&) const = default;
};
WeightFiles FindWeightFiles(const std::string& program, const WantedWeights& wanted,
                            const FileGroup* after = nullptr);

// What a user means by `given`: a file or a folder with a file for one of `names` as it is, and
// otherwise the combined file that has this prefix or is in this folder.
std::string ResolveWeights(const std::string& given, const std::string& program,
                           std::span<const std::string_view> names);

// After FindWeights found none: why a file that looks like them was not taken. May be empty.
std::string UnreadWeights(const std::string& program);

// Where the weights of a new `program` go: NAME.pdiparams. For `__model__` it is the combined file
// that is already beside it, or else its folder.
std::string WeightsPathFor(const std::string& program);

}  // namespace oarlock
