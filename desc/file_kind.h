// Tells files apart by their first bytes, so that a message can say what the user gave us.
#pragma once

#include <string_view>

#include "support/status.h"

namespace oarlock {

enum class FileKind {
  kUnknown,
  kEmpty,
  kProgramDesc,
  kWeights,
  kJson,
  kLfsPointer,
  kPickle,
  kSafetensors,
  kOnnx,
  kZip,
  kNpy,
  kArchive,  // tar or gzip
  kHtml,
};

FileKind KindOfFile(std::string_view bytes);

// The error for bytes that are not `wanted` ("a Paddle program"): what they are instead, and the
// way out.
absl::Status WrongKindOfFile(std::string_view bytes, std::string_view wanted);

}  // namespace oarlock
