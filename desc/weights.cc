#include "desc/weights.h"

#include <algorithm>
#include <filesystem>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "desc/byte_reader.h"
#include "desc/file_kind.h"
#include "desc/framework.pb.h"
#include "desc/lod.h"
#include "desc/mapped_file.h"
#include "llvm/Support/raw_ostream.h"
#include "support/mapping.h"
#include "support/text.h"

namespace oarlock {
namespace {

constexpr std::string_view kCut = "the file is cut short";
constexpr std::string_view kDamaged = "the file is damaged";
constexpr std::string_view kOtherModel = "; are these the weights of another model?";

std::vector<int64_t> ReadInts(ByteReader& reader, uint64_t count) {
  const std::string_view bytes = reader.Take(count, sizeof(int64_t));
  std::vector<int64_t> values(bytes.size() / sizeof(int64_t));
  std::ranges::copy(bytes, reinterpret_cast<char*>(values.data()));
  return values;
}

absl::StatusOr<Tensor> ReadElements(const MappedFile& file, ByteReader& reader) {
  OARLOCK_REQUIRE(reader.Read<uint32_t>() == 0, kDamaged);
  const std::string_view header = reader.Take(reader.Read<uint32_t>());
  OARLOCK_REQUIRE(!reader.cut(), kCut);
  proto::VarType::TensorDesc desc;
  OARLOCK_REQUIRE(header.size() < 1024 && desc.ParsePartialFromString(header), kDamaged);
  OARLOCK_REQUIRE(desc.IsInitialized(), kDamaged);
  const auto dtype = static_cast<DType>(desc.data_type());
  const std::vector<int64_t> dims(desc.dims().begin(), desc.dims().end());
  const std::optional<int64_t> bytes = ByteSize(dtype, dims);
  OARLOCK_REQUIRE(bytes, kDamaged, ": no tensor can be ", dtype, "[", absl::StrJoin(dims, ","),
                  "]");
  const std::string_view elements = reader.Take(*bytes);
  OARLOCK_REQUIRE(!reader.cut(), kCut);
  return Tensor(dtype, dims, file.SharePart(elements));
}

absl::StatusOr<Tensor> ReadDense(const MappedFile& file, ByteReader& reader) {
  OARLOCK_REQUIRE(reader.Read<uint32_t>() == 0, kDamaged);
  const auto levels = reader.Read<uint64_t>();
  OARLOCK_REQUIRE(levels <= kMaxRank, kDamaged);
  Lod lod(levels);
  for (std::vector<int64_t>& offsets : lod) {
    const auto bytes = reader.Read<uint64_t>();
    OARLOCK_REQUIRE(bytes % sizeof(int64_t) == 0, kDamaged);
    offsets = ReadInts(reader, bytes / sizeof(int64_t));
  }
  OARLOCK_ASSIGN_OR_RETURN(Tensor tensor, ReadElements(file, reader));
  tensor.lod = std::move(lod);
  OARLOCK_RETURN_IF_ERROR(CheckLod(tensor));
  return tensor;
}

absl::StatusOr<Tensor> ReadSelectedRows(const MappedFile& file, ByteReader& reader) {
  OARLOCK_REQUIRE(reader.Read<uint32_t>() == 0, kDamaged);
  Rows rows;
  rows.ids = ReadInts(reader, reader.Read<uint64_t>());
  rows.height = reader.Read<int64_t>();
  OARLOCK_ASSIGN_OR_RETURN(Tensor tensor, ReadElements(file, reader));
  OARLOCK_REQUIRE(!tensor.dims().empty() && tensor.dims()[0] >= std::ssize(rows.ids), kDamaged,
                  ": ", Count(std::ssize(rows.ids), "row id"), " for ", tensor.TypeName());
  tensor.rows = std::make_shared<Rows>(std::move(rows));
  return tensor;
}

absl::StatusOr<Tensor> ReadVocab(const MappedFile& file, ByteReader& reader) {
  const char* start = reader.rest().data();
  for (auto count = reader.Read<uint64_t>(); count > 0 && !reader.cut(); --count) {
    reader.Take(reader.Read<uint64_t>());
    reader.Read<int32_t>();
  }
  OARLOCK_REQUIRE(!reader.cut(), kCut);
  const int64_t dims[] = {reader.rest().data() - start};
  return Tensor(DType::kU8, dims, file.Share(start));
}

bool Fits(const Weight& weight, const Tensor& tensor) {
  if (weight.kind == Weight::Kind::kVocab || weight.dtype == DType::kUnknown) return true;
  if (weight.dtype != tensor.dtype()) return false;
  if (weight.kind == Weight::Kind::kSelectedRows) return true;
  // Releases disagree on whether a scalar is [] or [1].
  const bool scalar = std::ranges::all_of(weight.dims, [](int64_t dim) { return dim == 1; });
  if (scalar && tensor.size() == 1) return true;
  return std::ranges::equal(weight.dims, tensor.dims(), [](int64_t declared, int64_t stored) {
    return declared < 0 || declared == stored;
  });
}

absl::Status ReadRecord(const MappedFile& file, ByteReader& reader, Weight& weight) {
  auto* read = weight.kind == Weight::Kind::kDense   ? ReadDense
               : weight.kind == Weight::Kind::kVocab ? ReadVocab
                                                     : ReadSelectedRows;
  absl::StatusOr<Tensor> tensor = read(file, reader);
  OARLOCK_REQUIRE(tensor.ok(), tensor.status().message(), " at weight ", weight.name);
  OARLOCK_RETURN_IF_ERROR(CheckFit(weight, *tensor));
  weight.tensor = *std::move(tensor);
  return absl::OkStatus();
}

absl::Status ReadRecords(const MappedFile& file, std::span<Weight* const> weights) {
  const bool vocab = !weights.empty() && weights[0]->kind == Weight::Kind::kVocab;
  if (!vocab && KindOfFile(file.bytes()) != FileKind::kWeights) {
    if (weights.empty() && file.bytes().empty()) return absl::OkStatus();
    if (!file.bytes().empty() && file.bytes()[0] == 0 && file.bytes().size() < 4) {
      return Invalid(kCut);
    }
    return WrongKindOfFile(file.bytes(), "a Paddle weights file");
  }
  ByteReader reader(file.bytes());
  for (size_t i = 0; i < weights.size(); ++i) {
    OARLOCK_REQUIRE(!reader.rest().empty(), "the file ends after ", i, " of the program's ",
                    Count(std::ssize(weights), "weight"), ", before ", weights[i]->name,
                    "; is it cut short, or of another model?");
    OARLOCK_RETURN_IF_ERROR(ReadRecord(file, reader, *weights[i]));
  }
  OARLOCK_REQUIRE(reader.rest().empty(), FormatBytes(std::ssize(reader.rest())),
                  " left over after the program's ", Count(std::ssize(weights), "weight"),
                  kOtherModel);
  return absl::OkStatus();
}

absl::Status ReadFile(const std::string& path, std::span<Weight* const> weights) {
  OARLOCK_ASSIGN_OR_RETURN(const MappedFile file, MappedFile::Open(path));
  return InContext(ReadRecords(file, weights), path);
}

// The order of a combined file.
template <typename T>
std::vector<T*> ByName(std::span<T> weights) {
  std::vector<T*> sorted;
  for (T& weight : weights) sorted.push_back(&weight);
  std::ranges::sort(sorted, {}, &Weight::name);
  return sorted;
}

template <typename T>
void Put(llvm::raw_ostream& out, T value) {
  out.write(reinterpret_cast<const char*>(&value), sizeof(T));
}

void PutInts(llvm::raw_ostream& out, std::span<const int64_t> values) {
  out.write(reinterpret_cast<const char*>(values.data()), values.size_bytes());
}

absl::Status WriteRecord(const Weight& weight, llvm::raw_ostream& out) {
  const Tensor& tensor = weight.tensor;
  OARLOCK_REQUIRE(tensor, "weight ", weight.name, " has no value");
  if (weight.kind == Weight::Kind::kDense) {
    Put<uint32_t>(out, 0);
    Put<uint64_t>(out, tensor.lod.size());
    for (const std::vector<int64_t>& offsets : tensor.lod) {
      Put<uint64_t>(out, offsets.size() * sizeof(int64_t));
      PutInts(out, offsets);
    }
  } else if (weight.kind == Weight::Kind::kSelectedRows) {
    OARLOCK_REQUIRE(tensor.rows, "weight ", weight.name, " is SelectedRows, but has a dense value");
    Put<uint32_t>(out, 0);
    Put<uint64_t>(out, tensor.rows->ids.size());
    PutInts(out, tensor.rows->ids);
    Put<int64_t>(out, tensor.rows->height);
  }
  if (weight.kind != Weight::Kind::kVocab) {
    proto::VarType::TensorDesc desc;
    desc.set_data_type(static_cast<proto::VarType::Type>(tensor.dtype()));
    for (int64_t dim : tensor.dims()) desc.add_dims(dim);
    const std::string header = desc.SerializeAsString();
    Put<uint32_t>(out, 0);
    Put<uint32_t>(out, header.size());
    out << header;
  }
  ReadInPieces(
      {reinterpret_cast<const char*>(tensor.data()), static_cast<size_t>(tensor.byte_size())},
      [&](std::string_view piece) { out << piece; });
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckFit(const Weight& weight, const Tensor& tensor) {
  OARLOCK_REQUIRE(Fits(weight, tensor), "weight ", weight.name, " is ", tensor.TypeName(),
                  " here, but the program declares ", weight.dtype, "[",
                  absl::StrJoin(weight.dims, ","), "]", kOtherModel);
  return absl::OkStatus();
}

absl::StatusOr<std::string> WeightPath(const std::string& folder, const std::string& name) {
  for (std::string_view part : absl::StrSplit(name, '/')) {
    OARLOCK_REQUIRE(!part.empty() && part != "." && part != ".." && part.find('\0') == part.npos,
                    folder, ": the weight \"", name,
                    "\" cannot have a file of its own in this folder; use a combined file");
  }
  return (std::filesystem::path(folder) / name).string();
}

absl::Status ReadWeights(const std::string& path, std::span<Weight> weights) {
  std::error_code ignored;
  const std::vector<Weight*> sorted = ByName(weights);
  if (!std::filesystem::is_directory(path, ignored)) return ReadFile(path, sorted);
  for (Weight* weight : sorted) {
    OARLOCK_ASSIGN_OR_RETURN(const std::string file, WeightPath(path, weight->name));
    OARLOCK_REQUIRE(std::filesystem::exists(file, ignored), path, ": no file for the weight ",
                    weight->name);
    OARLOCK_RETURN_IF_ERROR(ReadFile(file, {&weight, 1}));
  }
  return absl::OkStatus();
}

absl::Status WriteCombinedWeights(const std::string& path, std::span<const Weight> weights,
                                  FileGroup& files, FileGroup::Role role) {
  const auto write = [&](llvm::raw_ostream& out) {
    for (const Weight* weight : ByName(weights)) OARLOCK_RETURN_IF_ERROR(WriteRecord(*weight, out));
    return absl::OkStatus();
  };
  return files.Add(path, write, role);
}

absl::Status WriteWeightsFolder(const std::string& folder, std::span<const Weight> weights,
                                FileGroup& files) {
  for (const Weight& weight : weights) {
    OARLOCK_ASSIGN_OR_RETURN(const std::string path, WeightPath(folder, weight.name));
    const auto write = [&](llvm::raw_ostream& out) { return WriteRecord(weight, out); };
    OARLOCK_RETURN_IF_ERROR(files.Add(path, write, FileGroup::Role::kCompanion, folder));
  }
  return absl::OkStatus();
}

}  // namespace oarlock
