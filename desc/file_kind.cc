#include "desc/file_kind.h"

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/string_view.h"

namespace oarlock {
namespace {

using namespace std::string_view_literals;

// Field 1 with its length, then the `idx: 0` and the `parent_idx` tag of the first block.
bool StartsLikeProgramDesc(std::string_view bytes) {
  if (!bytes.starts_with('\x0a')) return false;
  size_t last = 1;
  while (last < 5 && last < bytes.size() && (bytes[last] & 0x80) != 0) ++last;
  return last < bytes.size() && bytes.substr(last + 1).starts_with("\x08\x00\x10"sv);
}

// A small `ir_version`, then the tag of one of the next fields of a ModelProto.
bool StartsLikeOnnx(std::string_view bytes) {
  return bytes.size() > 2 && bytes[0] == '\x08' && bytes[1] > 0 && bytes[1] < 32 &&
         absl::StrContains("\x12\x1a\x22\x28\x32\x3a\x42", bytes[2]);
}

bool IsTar(std::string_view bytes) {
  const std::string_view magic = absl::ClippedSubstr(bytes, 256);
  return magic.starts_with("\0ustar"sv);
}

}  // namespace

FileKind KindOfFile(std::string_view bytes) {
  if (bytes.empty()) return FileKind::kEmpty;
  // The length of its header, which may look like the start of anything, and then that JSON.
  if (absl::ClippedSubstr(bytes, 4).starts_with("\0\0\0\0{\""sv) &&
      !bytes.starts_with("\0\0\0\0"sv))
    return FileKind::kSafetensors;
  if (StartsLikeProgramDesc(bytes)) return FileKind::kProgramDesc;
  if (bytes.starts_with("\0\0\0\0"sv)) return FileKind::kWeights;
  if (bytes.starts_with("version https://git-lfs")) return FileKind::kLfsPointer;
  if (bytes.size() > 1 && bytes[0] == '\x80' && bytes[1] >= 2 && bytes[1] <= 5) {
    return FileKind::kPickle;
  }
  if (StartsLikeOnnx(bytes)) return FileKind::kOnnx;
  if (bytes.starts_with("PK\3\4") || bytes.starts_with("PK\5\6")) return FileKind::kZip;
  if (bytes.starts_with("\x93NUMPY")) return FileKind::kNpy;
  if (bytes.starts_with("\x1f\x8b") || IsTar(bytes)) return FileKind::kArchive;
  const std::string_view text = absl::StripLeadingAsciiWhitespace(bytes);
  if (text.starts_with('{')) return FileKind::kJson;
  if (absl::StartsWithIgnoreCase(text, "<!doctype") || absl::StartsWithIgnoreCase(text, "<html")) {
    return FileKind::kHtml;
  }
  return FileKind::kUnknown;
}

absl::Status WrongKindOfFile(std::string_view bytes, std::string_view wanted) {
  auto instead = [&](std::string_view found, std::string_view advice = "") {
    return Invalid("this is ", found, ", not ", wanted, advice.empty() ? "" : "; ", advice);
  };
  switch (KindOfFile(bytes)) {
    case FileKind::kEmpty:
      return Invalid("the file is empty; expected ", wanted);
    case FileKind::kProgramDesc:
      return instead("a Paddle program", "are program and weights swapped?");
    case FileKind::kWeights:
      return instead("a weights file",
                     "name the program (.pdmodel, __model__ or .json), and its weights are found "
                     "beside it or given with --weights");
    case FileKind::kJson:
      return instead("JSON");
    case FileKind::kLfsPointer:
      return instead("a Git LFS pointer", "run `git lfs pull` to fetch the real file");
    case FileKind::kPickle:
      return instead("a Python pickle (such as a .pdparams checkpoint)",
                     "export the model with paddle.jit.save or paddle.static.save_inference_model");
    case FileKind::kSafetensors:
      return instead("a safetensors file", "name the program, and give this with --weights");
    case FileKind::kOnnx:
      return instead("an ONNX model", "use the Paddle model that it came from, or X2Paddle");
    case FileKind::kZip:
      return instead("a zip archive (such as an .npz file)");
    case FileKind::kNpy:
      return instead("a NumPy .npy array");
    case FileKind::kArchive:
      return instead("a tar or gzip archive", "unpack it first");
    case FileKind::kHtml:
      return instead("a web page", "download the raw file");
    case FileKind::kUnknown:
      break;
  }
  return Invalid("this is not ", wanted);
}

}  // namespace oarlock
