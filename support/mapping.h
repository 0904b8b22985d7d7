// Files that are mapped into memory. Another program may write into such a file, or cut it short.
// The memory then changes under its readers, so what they computed counts only if the file is
// unchanged afterwards.
#pragma once

#include <sys/stat.h>

#include <atomic>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"

namespace oarlock {

class Mapping : public std::enable_shared_from_this<Mapping> {
 public:
  // The whole of the regular file at the absolute `path`, which is open as `descriptor` and has
  // `status`. Null, with errno set, if it cannot be mapped.
  static std::shared_ptr<Mapping> Of(const std::string& path, int descriptor,
                                     const struct stat& status);
  // The one that holds this byte, or null.
  static std::shared_ptr<Mapping> At(const void* byte);
  ~Mapping();

  std::string_view bytes() const { return {begin_, static_cast<size_t>(status_.st_size)}; }

  // Whether the file was written since it was mapped. A file that only took its name does not
  // count.
  bool Changed();
  // The same question, for later: once the mapping has ended, the answer stays.
  std::function<bool()> Watch();

  // Stops counting the pages as the process's memory, until they are read again.
  void DropPages() { DropPages(begin_, bytes().size()); }
  void DropPages(const void* first, size_t count);
  // A new descriptor of the file, for the caller to close, or -1.
  int Reopen() const;
  // Puts a copy in the file's place, at the same address, if there is memory for one.
  void Detach();

 private:
  friend class BusErrorGuard;
  Mapping(std::string path, int descriptor, const struct stat& status, char* begin);
  bool IsOurs(const struct stat& status) const;

  const std::string path_;
  const int descriptor_;  // -1 if there was none to spare; the file is then found by its path.
  const struct stat status_;
  char* const begin_;
  const std::shared_ptr<std::atomic<bool>> changed_ = std::make_shared<std::atomic<bool>>();
  bool detached_ = false;
};

// Reading past the end of a file that was cut short raises SIGBUS. While a guard lives, the reader
// gets zeros instead, and the mapping counts as changed. Any other SIGBUS goes where it went
// before.
class BusErrorGuard {
 public:
  BusErrorGuard();
  BusErrorGuard(const BusErrorGuard&) = delete;
  BusErrorGuard& operator=(const BusErrorGuard&) = delete;
  ~BusErrorGuard();

 private:
  static bool FillWithZeros(const void* byte);
};

inline constexpr size_t kPieceBytes = size_t{8} << 20;

// Hands `bytes` to `use` in pieces. Where they are mapped, the pieces do not pile up in memory.
void ReadInPieces(std::string_view bytes, absl::FunctionRef<void(std::string_view)> use);

}  // namespace oarlock
