#include "desc/mapped_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "desc/input_files.h"
#include "desc/links.h"
#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/ConvertUTF.h"
#include "llvm/Support/Errno.h"
#include "support/mapping.h"

namespace oarlock {
namespace {

// For what is copied or parsed. A file that is only mapped may be of any size.
constexpr size_t kMaxBytes = size_t{2} << 30;
constexpr int64_t kSmallestMapped = 1 << 16;

absl::Status CannotRead(const std::string& path) {
  return Invalid(path, ": cannot read: ", std::strerror(errno));
}

// LLVM's reader has no limit, and a pipe may have no end.
absl::StatusOr<std::shared_ptr<std::vector<char>>> ReadAll(const std::string& path,
                                                           int descriptor) {
  auto bytes = std::make_shared<std::vector<char>>();
  char chunk[1 << 16];
  while (const ssize_t size =
             llvm::sys::RetryAfterSignal(-1, ::read, descriptor, &chunk[0], sizeof(chunk))) {
    if (size < 0) return CannotRead(path);
    OARLOCK_REQUIRE(bytes->size() + size <= kMaxBytes, path, ": a pipe cannot exceed 2 GiB");
    bytes->insert(bytes->end(), chunk, chunk + size);
  }
  return bytes;
}

// Files, read one after the other.
class Sequence {
 public:
  explicit Sequence(std::span<const std::string> paths) : paths_(paths) {}

  // What is left of the first file that has anything left; nothing if one cannot be read.
  std::optional<std::string_view> Rest() {
    for (; at_ == file_.bytes().size() && !paths_.empty(); paths_ = paths_.subspan(1), at_ = 0) {
      absl::StatusOr<MappedFile> next = MappedFile::Peek(paths_[0]);
      if (!next.ok()) return std::nullopt;
      file_ = *std::move(next);
    }
    return file_.bytes().substr(at_);
  }
  void Skip(size_t count) { at_ += count; }

 private:
  std::span<const std::string> paths_;
  MappedFile file_;
  size_t at_ = 0;
};

}  // namespace

absl::StatusOr<MappedFile> MappedFile::Open(const std::string& path) {
  std::error_code ignored;
  const bool standard = path == "-" || path == "/dev/stdin";
  OARLOCK_REQUIRE(standard || (!std::filesystem::is_character_file(path, ignored) &&
                               !std::filesystem::is_block_file(path, ignored)),
                  path, ": this is a device, not a file");
  const int descriptor =
      standard ? STDIN_FILENO
               : llvm::sys::RetryAfterSignal(-1, ::open, path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return CannotRead(path);
  const absl::Cleanup close_it = [&] {
    if (!standard) close(descriptor);
  };
  struct stat status = {};
  const bool regular = !standard && fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode);
  MappedFile file;
  if (regular && status.st_size >= kSmallestMapped) {
    if (const std::shared_ptr<Mapping> mapping = Mapping::Of(RealPath(path), descriptor, status)) {
      file.owner_ = mapping;
      file.bytes_ = mapping->bytes();
      CurrentInputs()->Add(path, mapping->Watch());
      return file;
    }
    if (errno != ENODEV) return CannotRead(path);  // Some file systems map nothing.
  }
  OARLOCK_ASSIGN_OR_RETURN(const auto bytes, ReadAll(path, descriptor));
  file.owner_ = bytes;
  file.bytes_ = bytes->empty() ? "" : std::string_view(bytes->data(), bytes->size());
  if (regular) CurrentInputs()->Add(path);
  return file;
}

absl::StatusOr<MappedFile> MappedFile::Peek(const std::string& path) {
  std::error_code ignored;
  OARLOCK_REQUIRE(std::filesystem::is_regular_file(path, ignored), path, ": no such file");
  const InputScope no_input;
  return Open(path);
}

std::shared_ptr<const std::byte> MappedFile::Share(const char* position) const {
  return {owner_, reinterpret_cast<const std::byte*>(position)};
}

std::shared_ptr<const std::byte> MappedFile::SharePart(std::string_view part) const {
  constexpr size_t kLarge = size_t{1} << 20;
  std::shared_ptr<Mapping> mapping = part.size() < kLarge ? nullptr : Mapping::At(part.data());
  if (!mapping) return Share(part.data());
  return {reinterpret_cast<const std::byte*>(part.data()),
          [mapping = std::move(mapping)](const std::byte*) { mapping->DropPages(); }};
}

absl::StatusOr<std::string_view> MappedFile::Text() {
  std::string_view text = bytes();
  OARLOCK_REQUIRE(text.size() <= kMaxBytes, "a text file cannot exceed 2 GiB");
  const llvm::ArrayRef<char> characters(text.data(), text.size());
  auto converted = std::make_shared<std::string>();
  if (llvm::hasUTF16ByteOrderMark(characters)) {
    OARLOCK_REQUIRE(llvm::convertUTF16ToUTF8String(characters, *converted),
                    "the file starts as UTF-16 text, but is damaged");
    text = *converted;
  }
  // Beside LF, a CR ends no line: a patch may hold one within a line of its source.
  if (!absl::StrContains(text, '\n') && absl::StrContains(text, '\r'))
    text = *converted = absl::StrReplaceAll(text, {{"\r", "\n"}});
  converted_ = std::move(converted);
  return absl::StripPrefix(text, "\xef\xbb\xbf");
}

bool HaveSameBytes(std::span<const std::string> a, std::span<const std::string> b) {
  if (std::ranges::equal(a, b)) return true;
  Sequence first(a);
  Sequence second(b);
  while (true) {
    const std::optional<std::string_view> x = first.Rest();
    const std::optional<std::string_view> y = second.Rest();
    if (!x || !y || x->empty() || y->empty()) return x && x == y;
    const size_t count = std::min({x->size(), y->size(), kPieceBytes});
    bool same = false;
    ReadInPieces(x->substr(0, count), [&](std::string_view left) {
      ReadInPieces(y->substr(0, count), [&](std::string_view right) { same = left == right; });
    });
    if (!same) return false;
    first.Skip(count);
    second.Skip(count);
  }
}

}  // namespace oarlock
