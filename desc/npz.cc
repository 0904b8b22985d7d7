#include "desc/npz.h"

#include <zip.h>

#include <algorithm>

#include "absl/strings/strip.h"
#include "desc/file_kind.h"
#include "desc/lod.h"
#include "desc/mapped_file.h"
#include "desc/npy.h"
#include "desc/zip_writer.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/raw_ostream.h"
#include "support/mapping.h"

namespace oarlock {
namespace {

using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;
using Member = std::unique_ptr<zip_file_t, decltype(&zip_fclose)>;
using Source = std::unique_ptr<zip_source_t, decltype(&zip_source_free)>;

constexpr uint64_t kMaxDeflateRatio = 1032;

std::string LodName(std::string_view name, size_t level) {
  return absl::StrCat(name, ".lod", level);
}

// The archive shares `source`. Null if it is not one.
Archive OpenArchive(const Source& source) {
  Archive archive(zip_open_from_source(source.get(), ZIP_RDONLY, nullptr), zip_discard);
  if (archive) zip_source_keep(source.get());
  return archive;
}

absl::StatusOr<Tensor> ReadMember(zip_t* archive, const zip_stat_t& stat, Mapping* mapping) {
  const Member member(zip_fopen_index(archive, stat.index, 0), zip_fclose);
  OARLOCK_REQUIRE(member, zip_strerror(archive));
  const std::shared_ptr<std::byte> bytes = AllocateBytes(stat.size);
  bool whole = true;
  for (uint64_t at = 0; whole && at < stat.size; at += kPieceBytes) {
    const uint64_t size = std::min<uint64_t>(kPieceBytes, stat.size - at);
    whole = zip_fread(member.get(), bytes.get() + at, size) == size;
    if (mapping) mapping->DropPages();  // Or the array would be in memory twice.
  }
  // Reading on to the end makes libzip compare the checksum.
  char extra = 0;
  OARLOCK_REQUIRE(whole && zip_fread(member.get(), &extra, 1) == 0,
                  "the array is damaged: ", zip_file_strerror(member.get()));
  return ParseNpy(bytes, stat.size);
}

absl::StatusOr<std::vector<NamedTensor>> ParseNpz(std::string_view bytes) {
  if (KindOfFile(bytes) != FileKind::kZip) return WrongKindOfFile(bytes, "an .npz file");
  const Source source(zip_source_buffer_create(bytes.data(), bytes.size(), 0, nullptr),
                      zip_source_free);
  const Archive archive = OpenArchive(source);
  OARLOCK_REQUIRE(archive, "the .npz file is cut short or damaged");
  std::vector<NamedTensor> arrays;
  uint64_t budget = bytes.size() * kMaxDeflateRatio;
  for (int64_t i = 0; i < zip_get_num_entries(archive.get(), 0); ++i) {
    zip_stat_t stat;
    OARLOCK_REQUIRE(zip_stat_index(archive.get(), i, 0, &stat) == 0, zip_strerror(archive.get()));
    const std::string name(absl::StripSuffix(stat.name, ".npy"));
    OARLOCK_REQUIRE(stat.size <= budget, name, ": the array claims more than the file can hold");
    budget -= stat.size;
    absl::StatusOr<Tensor> tensor =
        ReadMember(archive.get(), stat, Mapping::At(bytes.data()).get());
    OARLOCK_RETURN_IF_ERROR(InContext(tensor.status(), name));
    arrays.push_back({name, *std::move(tensor)});
  }
  OARLOCK_RETURN_IF_ERROR(AttachLod(arrays));
  return arrays;
}

std::vector<NamedTensor> DetachLod(std::span<const NamedTensor> arrays) {
  std::vector<NamedTensor> members;
  llvm::StringSet<> seen;
  for (const NamedTensor& array : arrays) {
    if (!seen.insert(array.name).second) continue;
    members.push_back(array);
    for (size_t level = 0; level < array.tensor.lod.size(); ++level) {
      const std::vector<int64_t>& offsets = array.tensor.lod[level];
      const int64_t dims[] = {std::ssize(offsets)};
      members.push_back({LodName(array.name, level), Tensor::FromInts(DType::kI64, dims, offsets)});
    }
  }
  return members;
}

std::string_view BytesOf(const Tensor& tensor) {
  return {reinterpret_cast<const char*>(tensor.data()), static_cast<size_t>(tensor.byte_size())};
}

absl::Status SerializeNpz(std::span<const NamedTensor> members, llvm::raw_ostream& out) {
  ZipWriter archive(out);
  for (const auto& [name, tensor] : members) {
    const absl::StatusOr<std::string> header = NpyHeader(tensor);
    OARLOCK_RETURN_IF_ERROR(InContext(header.status(), name));
    OARLOCK_RETURN_IF_ERROR(
        InContext(archive.Add(name + ".npy", {*header, BytesOf(tensor)}), name));
  }
  archive.Finish();
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Tensor> ReadNpy(const std::string& path) {
  OARLOCK_ASSIGN_OR_RETURN(const MappedFile file, MappedFile::Open(path));
  absl::StatusOr<Tensor> tensor = ParseNpy(file.Share(file.bytes().data()), file.bytes().size());
  OARLOCK_RETURN_IF_ERROR(InContext(tensor.status(), path));
  return tensor;
}

absl::Status WriteNpy(const std::string& path, const Tensor& tensor, FileGroup& files) {
  return files.Add(path, [&](llvm::raw_ostream& out) -> absl::Status {
    OARLOCK_ASSIGN_OR_RETURN(const std::string header, NpyHeader(tensor));
    out << header << BytesOf(tensor);
    return absl::OkStatus();
  });
}

absl::StatusOr<std::vector<NamedTensor>> ReadNpz(const std::string& path) {
  OARLOCK_ASSIGN_OR_RETURN(const MappedFile file, MappedFile::Open(path));
  absl::StatusOr<std::vector<NamedTensor>> arrays = ParseNpz(file.bytes());
  OARLOCK_RETURN_IF_ERROR(InContext(arrays.status(), path));
  return arrays;
}

absl::Status WriteNpz(const std::string& path, std::span<const NamedTensor> arrays,
                      FileGroup& files) {
  const std::vector<NamedTensor> members = DetachLod(arrays);
  return files.Add(path, [&](llvm::raw_ostream& out) { return SerializeNpz(members, out); });
}

absl::Status AttachLod(std::vector<NamedTensor>& arrays) {
  llvm::StringMap<Tensor*> by_name;
  for (NamedTensor& array : arrays) by_name[array.name] = &array.tensor;
  for (NamedTensor& array : arrays) {
    while (Tensor* offsets = by_name.lookup(LodName(array.name, array.tensor.lod.size()))) {
      OARLOCK_REQUIRE(IsInteger(offsets->dtype()) && offsets->dims().size() == 1,
                      LodName(array.name, array.tensor.lod.size()),
                      " must be a list of integer offsets, but is ", offsets->TypeName());
      array.tensor.lod.push_back(offsets->ToInts());
      *offsets = Tensor();
    }
    OARLOCK_RETURN_IF_ERROR(InContext(CheckLod(array.tensor), array.name));
  }
  std::erase_if(arrays, [](const NamedTensor& array) { return !array.tensor; });
  return absl::OkStatus();
}

}  // namespace oarlock
