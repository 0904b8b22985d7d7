// Writes an uncompressed zip archive from front to back. libzip seeks in what it writes, so it
// would have to build the archive in memory first.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>

#include "support/status.h"

namespace llvm {
class raw_ostream;
}  // namespace llvm

namespace oarlock {

// Equal members give equal bytes. Sizes, offsets and counts past the format's first limits are
// written as Zip64.
class ZipWriter {
 public:
  explicit ZipWriter(llvm::raw_ostream& out) : out_(out) {}

  // The member's contents are the parts, one after the other.
  absl::Status Add(std::string_view name, std::initializer_list<std::string_view> parts);
  void Finish();

 private:
  llvm::raw_ostream& out_;
  std::string directory_;
  uint64_t members_ = 0;
  uint64_t offset_ = 0;
};

}  // namespace oarlock
