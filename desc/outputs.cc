#include "desc/outputs.h"

#include <filesystem>

#include "desc/file_group.h"
#include "desc/file_kind.h"
#include "desc/links.h"
#include "desc/model_paths.h"
#include "desc/state_dict.h"

namespace oarlock {
namespace {

// What the file is, if an output of `kind` must not take its place.
std::string_view OtherThan(OutputKind kind, const std::string& path) {
  const bool weights = kind == OutputKind::kWeights;
  const bool program = kind == OutputKind::kProgram;
  const std::optional<ProgramFormat> format = FormatOfName(path);
  if (IsProgramFile(path)) return program ? "" : "a program";
  // Not every .json is a program.
  if (format && !program && (format != ProgramFormat::kPirJson || weights)) return "a program";
  if (!weights && (IsNameOfWeights(path) || IsNameOfStateDict(path))) return "weights";
  switch (KindAt(path)) {
    case FileKind::kProgramDesc:
      return program ? "" : "a program";
    case FileKind::kOnnx:
      return kind == OutputKind::kOnnx ? "" : "an ONNX model";
    case FileKind::kWeights:
      return weights ? "" : "weights";
    case FileKind::kLfsPointer:
      return weights || program ? "" : "a model";
    case FileKind::kPickle:
      return weights && IsNameOfStateDict(path) ? "" : "a pickle";
    case FileKind::kSafetensors:
      return "safetensors";
    case FileKind::kZip:
    case FileKind::kNpy:
      return kind == OutputKind::kArrays ? "" : "arrays";
    case FileKind::kArchive:
      return "an archive";
    case FileKind::kJson:
      return kind == OutputKind::kBaseline || (program && HoldsPir(path)) ? "" : "other JSON";
    case FileKind::kEmpty:
    case FileKind::kHtml:
    case FileKind::kUnknown:
      break;
  }
  return "";
}

absl::Status CheckKind(const std::string& path, OutputKind kind) {
  constexpr std::string_view kNames[] = {"a report", "a baseline", "arrays",
                                         "weights",  "a program",  "an ONNX model"};
  for (const std::string& name : LinkChain(path)) {
    const std::string_view other = OtherThan(kind, name);
    OARLOCK_REQUIRE(other.empty(), path, ": this file is for ", other, ", not for ",
                    kNames[static_cast<int>(kind)], "; choose another name");
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckKindOfOutput(const std::string& path, OutputKind kind) {
  if (IsStream(path)) return absl::OkStatus();
  FolderLock lock;
  OARLOCK_RETURN_IF_ERROR(lock.TakeToRead(path));
  return CheckKind(path, kind);
}

absl::Status CheckOutput(const std::string& path, OutputKind kind) {
  std::error_code ignored;
  OARLOCK_REQUIRE(path == "-" || !std::filesystem::is_directory(path, ignored), path,
                  ": cannot write: this is a folder");
  if (IsStream(path)) return absl::OkStatus();
  FolderLock lock;
  OARLOCK_RETURN_IF_ERROR(lock.TakeToRead(path));
  if (kind == OutputKind::kReport || kind == OutputKind::kArrays)
    OARLOCK_RETURN_IF_ERROR(CheckNotAnInput(path));
  OARLOCK_RETURN_IF_ERROR(CheckKind(path, kind));
  return CheckWritable(path);
}

absl::Status WriteReport(const std::string& path, std::string_view text) {
  OARLOCK_RETURN_IF_ERROR(CheckOutput(path, OutputKind::kReport));
  return WriteFile(path, text);
}

}  // namespace oarlock
