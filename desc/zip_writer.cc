#include "desc/zip_writer.h"

#include <zlib.h>

#include <algorithm>

#include "llvm/Support/JSON.h"
#include "llvm/Support/raw_ostream.h"
#include "support/mapping.h"

namespace oarlock {
namespace {

// In a short field, these say that the number is in a Zip64 record.
constexpr uint64_t kWide16 = 0xffff;
constexpr uint64_t kWide32 = 0xffffffff;
constexpr uint16_t kVersion = 20;
constexpr uint16_t kZip64Version = 45;

// Little-endian numbers, each as wide as its type.
template <typename... Numbers>
std::string Pack(Numbers... numbers) {
  std::string bytes;
  (bytes.append(reinterpret_cast<const char*>(&numbers), sizeof(numbers)), ...);
  return bytes;
}

uint16_t Short16(uint64_t number) { return std::min(number, kWide16); }
uint32_t Short32(uint64_t number) { return std::min(number, kWide32); }

std::string Zip64Field(const std::string& numbers) {
  return numbers.empty() ? "" : Pack(uint16_t{1}, Short16(numbers.size())) + numbers;
}

}  // namespace

absl::Status ZipWriter::Add(std::string_view name, std::initializer_list<std::string_view> parts) {
  OARLOCK_REQUIRE(name.size() <= kWide16, "the name is too long for a zip archive");
  uint64_t size = 0;
  uint32_t checksum = 0;
  for (const std::string_view part : parts) {
    size += part.size();
    ReadInPieces(part, [&](std::string_view piece) {
      checksum = crc32_z(checksum, reinterpret_cast<const Bytef*>(piece.data()), piece.size());
    });
  }
  const std::string wide_sizes = size >= kWide32 ? Pack(size, size) : "";
  const std::string local_extra = Zip64Field(wide_sizes);
  const std::string extra = Zip64Field(wide_sizes + (offset_ >= kWide32 ? Pack(offset_) : ""));
  const uint16_t version = extra.empty() ? kVersion : kZip64Version;
  const uint16_t flags = llvm::json::isUTF8(name) ? 1 << 11 : 0;
  constexpr uint16_t kStored = 0;
  constexpr uint32_t kFirstDosTime = 0x21 << 16;
  const std::string fields = Pack(version, flags, kStored, kFirstDosTime, checksum, Short32(size),
                                  Short32(size), Short16(name.size()));

  constexpr uint16_t kMadeOnUnix = 3 << 8 | kZip64Version;
  constexpr uint32_t kFileMode = 0100644U << 16;
  // The zeros are the length of a comment, the number of a disk, and flags.
  absl::StrAppend(
      &directory_, "PK\1\2", Pack(kMadeOnUnix), fields,
      Pack(Short16(extra.size()), uint16_t{0}, uint32_t{0}, kFileMode, Short32(offset_)), name,
      extra);
  const std::string header =
      absl::StrCat("PK\3\4", fields, Pack(Short16(local_extra.size())), name, local_extra);
  out_ << header;
  for (const std::string_view part : parts)
    ReadInPieces(part, [&](std::string_view piece) { out_ << piece; });
  offset_ += header.size() + size;
  ++members_;
  return absl::OkStatus();
}

// The zeros are the numbers of disks, and the length of a comment.
void ZipWriter::Finish() {
  const uint64_t size = directory_.size();
  out_ << directory_;
  if (members_ >= kWide16 || std::max(size, offset_) >= kWide32) {
    const std::string record =
        Pack(kZip64Version, kZip64Version, uint64_t{0}, members_, members_, size, offset_);
    out_ << "PK\6\6" << Pack(uint64_t{record.size()}) << record;
    out_ << "PK\6\7" << Pack(uint32_t{0}, offset_ + size, uint32_t{1});
  }
  out_ << "PK\5\6"
       << Pack(uint32_t{0}, Short16(members_), Short16(members_), Short32(size), Short32(offset_),
               uint16_t{0});
}

}  // namespace oarlock
