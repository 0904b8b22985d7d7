#include "desc/npz.h"

#include <zip.h>

#include <algorithm>
#include <deque>

#include "absl/strings/strip.h"
#include "desc/file_kind.h"
#include "desc/lod.h"
#include "desc/mapped_file.h"
#include "desc/npy.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/raw_ostream.h"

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
Archive OpenArchive(const Source& source, int flags) {
  Archive archive(zip_open_from_source(source.get(), flags, nullptr), zip_discard);
  if (archive) zip_source_keep(source.get());
  return archive;
}

absl::StatusOr<Tensor> ReadMember(zip_t* archive, const zip_stat_t& stat) {
  const Member member(zip_fopen_index(archive, stat.index, 0), zip_fclose);
  OARLOCK_REQUIRE(member, zip_strerror(archive));
  const std::shared_ptr<std::byte> bytes = AllocateBytes(stat.size);
  // Reading on to the end makes libzip compare the checksum.
  char extra = 0;
  OARLOCK_REQUIRE(zip_fread(member.get(), bytes.get(), stat.size) == stat.size &&
                      zip_fread(member.get(), &extra, 1) == 0,
                  "the array is damaged: ", zip_file_strerror(member.get()));
  return ParseNpy(bytes, stat.size);
}

absl::StatusOr<std::vector<NamedTensor>> ParseNpz(std::string_view bytes) {
  if (KindOfFile(bytes) != FileKind::kZip) return WrongKindOfFile(bytes, "an .npz file");
  const Source source(zip_source_buffer_create(bytes.data(), bytes.size(), 0, nullptr),
                      zip_source_free);
  const Archive archive = OpenArchive(source, ZIP_RDONLY);
  OARLOCK_REQUIRE(archive, "the .npz file is cut short or damaged");
  std::vector<NamedTensor> arrays;
  uint64_t budget = bytes.size() * kMaxDeflateRatio;
  for (int64_t i = 0; i < zip_get_num_entries(archive.get(), 0); ++i) {
    zip_stat_t stat;
    OARLOCK_REQUIRE(zip_stat_index(archive.get(), i, 0, &stat) == 0, zip_strerror(archive.get()));
    const std::string name(absl::StripSuffix(stat.name, ".npy"));
    OARLOCK_REQUIRE(stat.size <= budget, name, ": the array claims more than the file can hold");
    budget -= stat.size;
    absl::StatusOr<Tensor> tensor = ReadMember(archive.get(), stat);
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

// `header` and the tensor must outlive the archive.
bool AddMember(zip_t* archive, const NamedTensor& array, std::string& header) {
  Tensor tensor = array.tensor;
  const zip_buffer_fragment_t parts[] = {
      {reinterpret_cast<uint8_t*>(header.data()), header.size()},
      {tensor.mutable_data<uint8_t>(), static_cast<uint64_t>(tensor.byte_size())}};
  Source source(zip_source_buffer_fragment(archive, parts, 2, 0), zip_source_free);
  const int64_t index =
      zip_file_add(archive, (array.name + ".npy").c_str(), source.get(), ZIP_FL_ENC_GUESS);
  if (index < 0) return false;
  std::ignore = source.release();  // The archive owns it now.
  constexpr uint16_t kFirstDosDate = 0x21;
  return zip_set_file_compression(archive, index, ZIP_CM_STORE, 0) == 0 &&
         zip_file_set_dostime(archive, index, 0, kFirstDosDate, 0) == 0;
}

absl::Status SerializeNpz(std::span<const NamedTensor> members, llvm::raw_ostream& out) {
  if (members.empty()) {  // libzip writes no empty archive.
    (out << "PK\5\6").write_zeros(18);
    return absl::OkStatus();
  }
  const Source buffer(zip_source_buffer_create(nullptr, 0, 0, nullptr), zip_source_free);
  Archive archive = OpenArchive(buffer, ZIP_TRUNCATE);
  OARLOCK_CHECK(archive != nullptr);
  std::deque<std::string> headers;
  for (const NamedTensor& member : members) {
    absl::StatusOr<std::string> header = NpyHeader(member.tensor);
    OARLOCK_RETURN_IF_ERROR(InContext(header.status(), member.name));
    OARLOCK_REQUIRE(AddMember(archive.get(), member, headers.emplace_back(*header)), member.name,
                    ": ", zip_strerror(archive.get()));
  }
  OARLOCK_REQUIRE(zip_close(archive.get()) == 0, zip_strerror(archive.get()));
  std::ignore = archive.release();  // Closing freed it.

  OARLOCK_CHECK(zip_source_open(buffer.get()) == 0);
  std::string chunk(size_t{1} << 18, '\0');
  for (int64_t size = 0; (size = zip_source_read(buffer.get(), chunk.data(), chunk.size())) > 0;) {
    out.write(chunk.data(), size);
  }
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
    (out << header).write(reinterpret_cast<const char*>(tensor.data()), tensor.byte_size());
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
