// Files for reading.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "support/status.h"

namespace oarlock {

// Copies share the mapping, which lives as long as any of them.
class MappedFile {
 public:
  // "-" is standard input, which is read, as pipes and small files are. Errors name the path. The
  // file becomes one of CurrentInputs().
  static absl::StatusOr<MappedFile> Open(const std::string& path);
  // A regular file that is only looked at, and is no input.
  static absl::StatusOr<MappedFile> Peek(const std::string& path);

  std::string_view bytes() const { return bytes_; }

  // A pointer into bytes() that keeps the mapping alive.
  std::shared_ptr<const std::byte> Share(const char* position) const;
  // The same for one of many parts. When a large part is let go, the file's pages stop counting as
  // the process's memory until they are read again.
  std::shared_ptr<const std::byte> SharePart(std::string_view part) const;

  // The bytes as UTF-8 without a byte-order mark, from UTF-8 or marked UTF-16. Where all lines end
  // in a lone CR, that becomes LF.
  absl::StatusOr<std::string_view> Text();

 private:
  std::shared_ptr<const void> owner_;
  std::string_view bytes_;
  std::shared_ptr<const std::string> converted_;
};

// Whether the files of `a`, one after the other, have the bytes of those of `b`.
bool HaveSameBytes(std::span<const std::string> a, std::span<const std::string> b);

}  // namespace oarlock
