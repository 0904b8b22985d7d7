// Keeps a mistyped name of an output from destroying a file of another kind.
#pragma once

#include <string>
#include <string_view>

#include "support/status.h"

namespace oarlock {

enum class OutputKind : uint8_t { kReport, kBaseline, kArrays, kWeights, kProgram, kOnnx };

// Fails if `path` is read-only, or has the name or the contents of a model's file or of other data
// that is not of this kind. Reports and arrays also never replace one of CurrentInputs().
absl::Status CheckOutput(const std::string& path, OutputKind kind);
// Only the part about the name and the contents.
absl::Status CheckKindOfOutput(const std::string& path, OutputKind kind);

// Writes text that is for people or for other tools.
absl::Status WriteReport(const std::string& path, std::string_view text);

}  // namespace oarlock
