#include "desc/mapped_file.h"

#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>

#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/ConvertUTF.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/SmallVectorMemoryBuffer.h"

namespace oarlock {
namespace {

namespace fs = llvm::sys::fs;

// For what is copied or parsed. A file that is only mapped may be of any size.
constexpr size_t kMaxBytes = size_t{2} << 30;

// LLVM's reader has no limit, and a pipe may have no end.
absl::StatusOr<std::shared_ptr<llvm::MemoryBuffer>> ReadStream(const std::string& path) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(
      path == "-" ? stdin : std::fopen(path.c_str(), "rb"),
      [](std::FILE* opened) { return opened == stdin ? 0 : std::fclose(opened); });
  llvm::SmallVector<char, 0> bytes;
  char chunk[1 << 16];
  while (const size_t size = file ? std::fread(chunk, 1, sizeof(chunk), file.get()) : 0) {
    OARLOCK_REQUIRE(bytes.size() + size <= kMaxBytes, path, ": a pipe cannot exceed 2 GiB");
    bytes.append(chunk, chunk + size);
  }
  OARLOCK_REQUIRE(file && !std::ferror(file.get()), path, ": cannot read: ", std::strerror(errno));
  return std::make_shared<llvm::SmallVectorMemoryBuffer>(std::move(bytes), false);
}

}  // namespace

absl::StatusOr<MappedFile> MappedFile::Open(const std::string& path) {
  MappedFile file;
  const fs::file_type type = fs::get_file_type(path);
  if (path == "-" || path == "/dev/stdin" || type == fs::file_type::fifo_file) {
    OARLOCK_ASSIGN_OR_RETURN(file.buffer_, ReadStream(path));
    return file;
  }
  OARLOCK_REQUIRE(type != fs::file_type::character_file && type != fs::file_type::block_file, path,
                  ": this is a device, not a file");
  auto buffer = llvm::MemoryBuffer::getFile(path, /*IsText=*/false,
                                            /*RequiresNullTerminator=*/false);
  OARLOCK_REQUIRE(buffer, path, ": cannot read: ", buffer.getError().message());
  file.buffer_ = std::move(*buffer);
  return file;
}

std::string_view MappedFile::bytes() const { return buffer_->getBuffer(); }

std::shared_ptr<const std::byte> MappedFile::Share(const char* position) const {
  return {buffer_, reinterpret_cast<const std::byte*>(position)};
}

std::shared_ptr<const std::byte> MappedFile::SharePart(std::string_view part) const {
  constexpr size_t kLarge = size_t{1} << 20;
  if (part.size() < kLarge || buffer_->getBufferKind() != llvm::MemoryBuffer::MemoryBuffer_MMap) {
    return Share(part.data());
  }
  // MemoryBuffer::dontNeedIfMmap leaves the pages resident on Linux.
  const auto release = [buffer = buffer_](const std::byte*) {
    madvise(const_cast<char*>(buffer->getBufferStart()), buffer->getBufferSize(), MADV_DONTNEED);
  };
  return {reinterpret_cast<const std::byte*>(part.data()), release};
}

absl::StatusOr<std::string_view> MappedFile::Text() {
  std::string_view text = bytes();
  OARLOCK_REQUIRE(text.size() <= kMaxBytes, "a text file cannot exceed 2 GiB");
  const llvm::ArrayRef<char> characters(text.data(), text.size());
  if (llvm::hasUTF16ByteOrderMark(characters)) {
    auto converted = std::make_shared<std::string>();
    OARLOCK_REQUIRE(llvm::convertUTF16ToUTF8String(characters, *converted),
                    "the file starts as UTF-16 text, but is damaged");
    converted_ = converted;
    text = *converted;
  }
  if (text.find('\n') == text.npos && text.find('\r') != text.npos) {
    auto converted = std::make_shared<std::string>(text);
    std::ranges::replace(*converted, '\r', '\n');
    converted_ = converted;
    text = *converted;
  }
  constexpr std::string_view kMark = "\xef\xbb\xbf";
  return text.starts_with(kMark) ? text.substr(kMark.size()) : text;
}

}  // namespace oarlock
