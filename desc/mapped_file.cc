#include "desc/mapped_file.h"

#include <sys/mman.h>

#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/ConvertUTF.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"

namespace oarlock {

absl::StatusOr<MappedFile> MappedFile::Open(const std::string& path) {
  // Reading /dev/zero would never end.
  namespace fs = llvm::sys::fs;
  OARLOCK_REQUIRE(path == "/dev/stdin" || fs::get_file_type(path) != fs::file_type::character_file,
                  path, ": this is a device, not a file");
  auto buffer = llvm::MemoryBuffer::getFileOrSTDIN(path, /*IsText=*/false,
                                                   /*RequiresNullTerminator=*/false);
  OARLOCK_REQUIRE(buffer, path, ": cannot read: ", buffer.getError().message());
  MappedFile file;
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
  const llvm::ArrayRef<char> characters(text.data(), text.size());
  if (llvm::hasUTF16ByteOrderMark(characters)) {
    auto converted = std::make_shared<std::string>();
    OARLOCK_REQUIRE(llvm::convertUTF16ToUTF8String(characters, *converted),
                    "the file starts as UTF-16 text, but is damaged");
    converted_ = converted;
    text = *converted;
  }
  constexpr std::string_view kMark = "\xef\xbb\xbf";
  return text.starts_with(kMark) ? text.substr(kMark.size()) : text;
}

}  // namespace oarlock
