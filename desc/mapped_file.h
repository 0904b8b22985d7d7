// Files for reading.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

#include "support/status.h"

namespace llvm {
class MemoryBuffer;
}  // namespace llvm

namespace oarlock {

// Copies share the mapping, which lives as long as any of them.
class MappedFile {
 public:
  // "-" is standard input, which is read, as pipes are. Errors name the path.
  static absl::StatusOr<MappedFile> Open(const std::string& path);

  std::string_view bytes() const;

  // A pointer into bytes() that keeps the mapping alive.
  std::shared_ptr<const std::byte> Share(const char* position) const;
  // The same for one of many parts. When a large part is let go, as after it has been copied, the
  // file's pages stop counting as the process's memory until they are read again.
  std::shared_ptr<const std::byte> SharePart(std::string_view part) const;

  // The bytes as UTF-8 without a byte-order mark, from UTF-8 or marked UTF-16. Where all lines end
  // in a lone CR, that becomes LF.
  absl::StatusOr<std::string_view> Text();

 private:
  std::shared_ptr<llvm::MemoryBuffer> buffer_;
  std::shared_ptr<const std::string> converted_;
};

}  // namespace oarlock
