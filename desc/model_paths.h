// Paddle's conventions for naming a program and finding its weights.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "support/status.h"

namespace oarlock {

enum class ProgramFormat { kProgramDesc, kProgramDescText, kPirJson, kText };

// From the extension; `__model__` is a ProgramDesc.
std::optional<ProgramFormat> FormatOfName(const std::string& path);
// From the first bytes where they are certain, and otherwise from the name.
ProgramFormat FormatOfFile(const std::string& path, std::string_view text);

// By its name or its first bytes; a hidden file is none.
bool IsProgramFile(const std::string& path);

// `model` is "-", a file, a file without its extension, or a folder with one main program.
absl::StatusOr<std::string> FindProgram(const std::string& model);

// The combined file beside `program`, or its folder if that has a file for one of `names`. Empty if
// there is neither.
std::string FindWeights(const std::string& program, std::span<const std::string_view> names);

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
