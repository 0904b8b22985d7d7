#include "desc/state_dict.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_join.h"
#include "desc/byte_reader.h"
#include "desc/file_kind.h"
#include "desc/mapped_file.h"
#include "desc/npy.h"
#include "desc/pickle.h"
#include "llvm/Support/ConvertUTF.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/raw_ostream.h"
#include "support/json_depth.h"

namespace oarlock {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kVariableNames = "StructuredToParameterName@@";
constexpr std::string_view kCutArrays = "UnpackBigParamInfor@@";

struct ElementName {
  DType dtype;
  std::string_view numpy;
  std::string_view safetensors;
};
constexpr ElementName kElementNames[] = {
    {DType::kF32, "f4", "F32"},   {DType::kF64, "f8", "F64"}, {DType::kF16, "f2", "F16"},
    {DType::kBF16, "u2", "BF16"}, {DType::kI64, "i8", "I64"}, {DType::kI32, "i4", "I32"},
    {DType::kI16, "i2", "I16"},   {DType::kI8, "i1", "I8"},   {DType::kU8, "u1", "U8"},
    {DType::kBool, "b1", "BOOL"}, {DType::kC64, "c8", "C64"}, {DType::kC128, "c16", "C128"}};

absl::StatusOr<DType> Named(std::string_view name, std::string_view ElementName::* dialect) {
  const auto* found = std::ranges::find(kElementNames, name, dialect);
  OARLOCK_REQUIRE(found != std::end(kElementNames), "its elements are of the type ",
                  name.substr(0, 40));
  return found->dtype;
}

absl::Status CheckSize(DType dtype, std::span<const int64_t> dims, size_t bytes) {
  OARLOCK_REQUIRE(ByteSize(dtype, dims) == static_cast<int64_t>(bytes), "it has ", bytes,
                  " bytes for ", dtype, "[",
                  absl::StrJoin(dims.first(std::min<size_t>(dims.size(), kMaxRank)), ","), "]");
  return absl::OkStatus();
}

// A part that is absent reads as None.
const Pickled& At(const Pickled& object, size_t index) {
  static const auto& none = *new Pickled;
  return index < object.items.size() ? *object.items[index] : none;
}

const Pickled& At(const Pickled& dict, std::string_view key) {
  size_t index = 0;
  while (index < dict.items.size() && dict.items[index]->text != key) index += 2;
  return At(dict, index + 1);
}

std::string_view Callee(const Pickled& object) {
  return object.kind == Pickled::kCall ? At(object, 0).text : "";
}

std::vector<int64_t> Numbers(const Pickled& list) {
  std::vector<int64_t> numbers;
  for (size_t i = 0; i < list.items.size() && i <= kMaxRank; ++i)
    numbers.push_back(list.items[i]->kind == Pickled::kInt ? list.items[i]->number : -1);
  return numbers;
}

class PickledTensors {
 public:
  explicit PickledTensors(const MappedFile& file) : file_(file), budget_(2 * file.bytes().size()) {}

  absl::StatusOr<std::vector<StateEntry>> Run() && {
    constexpr std::string_view kNames[] = {"collections.OrderedDict",
                                           "numpy.ndarray",
                                           "numpy.dtype",
                                           "numpy.core.multiarray._reconstruct",
                                           "numpy._core.multiarray._reconstruct",
                                           "numpy.core.multiarray.scalar",
                                           "numpy._core.multiarray.scalar",
                                           "numpy.core.numeric._frombuffer",
                                           "numpy._core.numeric._frombuffer",
                                           "builtins.tuple",
                                           "__builtin__.tuple",
                                           "__builtin__.bytes",
                                           "_codecs.encode"};
    OARLOCK_ASSIGN_OR_RETURN(const Pickle pickle, ReadPickle(file_.bytes(), kNames));
    const Pickled& top = pickle.front();
    OARLOCK_REQUIRE(top.kind == Pickled::kDict, "this pickle is no dictionary of arrays");
    OARLOCK_REQUIRE(At(top, kCutArrays).items.empty(),
                    "its largest arrays are cut into pieces; save it with protocol=4");
    OARLOCK_RETURN_IF_ERROR(AddAll(top, /*nested=*/false));
    std::map<std::string_view, std::string_view> variables;
    const Pickled& names = At(top, kVariableNames);
    for (size_t i = 0; i < names.items.size(); i += 2)
      variables[At(names, i).text] = At(names, i + 1).text;
    for (StateEntry& entry : entries_) {
      if (variables.contains(entry.key))
        entry.variable = variables[entry.key].substr(0, kLongestName);
    }
    return std::move(entries_);
  }

 private:
  static constexpr size_t kLongestName = 4096;
  static constexpr size_t kMostTensors = 1 << 17;

  // One level further down are master weights, and the state dicts of a training checkpoint.
  absl::Status AddAll(const Pickled& dict, bool nested) {
    for (size_t i = 0; i < dict.items.size(); i += 2) {
      const std::string_view key = At(dict, i).text.substr(0, kLongestName);
      const Pickled* value = &At(dict, i + 1);
      OARLOCK_REQUIRE(++seen_ < 4 * kMostTensors && entries_.size() < kMostTensors,
                      "it has too many entries");
      if (value->kind == Pickled::kDict && !nested && key != "master_weights")
        OARLOCK_RETURN_IF_ERROR(AddAll(*value, true));
      // Paddle writes a tensor that it finds inside another object as (name, array).
      if (Callee(*value) == "tuple") value = &At(At(*value, 1), 0);
      const std::string_view variable = value->kind == Pickled::kList ? At(*value, 0).text : "";
      if (value->kind == Pickled::kList) value = &At(*value, 1);
      if (Callee(*value) != "_reconstruct" && Callee(*value) != "_frombuffer") continue;
      absl::StatusOr<Tensor> tensor = Array(*value);
      OARLOCK_RETURN_IF_ERROR(InContext(tensor.status(), key));
      entries_.push_back(
          {std::string(key), std::string(variable.substr(0, kLongestName)), *std::move(tensor)});
    }
    return absl::OkStatus();
  }

  // The state is (version, shape, type, is Fortran, bytes), or the arguments are (bytes, type,
  // shape, order).
  absl::StatusOr<Tensor> Array(const Pickled& call) {
    const bool rebuilt = Callee(call) == "_reconstruct";
    const Pickled& parts = At(call, rebuilt ? 2 : 1);
    const Pickled& type = At(parts, rebuilt ? 2 : 1);
    const Pickled& data = At(parts, rebuilt ? 4 : 0);
    const bool fortran = At(parts, 3).number != 0 || At(parts, 3).text == "F";
    std::vector<int64_t> dims = Numbers(At(parts, rebuilt ? 1 : 2));
    OARLOCK_ASSIGN_OR_RETURN(const DType dtype,
                             Named(At(At(type, 1), 0).text, &ElementName::numpy));
    OARLOCK_REQUIRE(At(At(type, 2), 1).text != ">", "its elements are big-endian");
    // Protocol 2 has no bytes, and writes them as Latin-1 text.
    const bool as_text = Callee(data) == "encode";
    std::string_view bytes = as_text ? At(At(data, 1), 0).text : data.text;
    OARLOCK_REQUIRE(!(as_text || fortran) || bytes.size() <= budget_,
                    "the pickle repeats its arrays too often");
    if (as_text || fortran) budget_ -= bytes.size();
    std::string narrow;
    if (as_text) {
      llvm::SmallVector<llvm::UTF16> wide;
      llvm::convertUTF8ToUTF16String(bytes, wide);
      bytes = narrow.assign(wide.begin(), wide.end());
    }
    OARLOCK_RETURN_IF_ERROR(CheckSize(dtype, dims, bytes.size()));
    Tensor tensor = as_text || bytes.empty() ? Tensor(dtype, dims)
                                             : Tensor(dtype, dims, file_.SharePart(bytes));
    if (as_text) std::ranges::copy(bytes, tensor.mutable_data<char>());
    return fortran ? FromFortranOrder(tensor) : tensor;
  }

  const MappedFile& file_;
  size_t budget_;  // In bytes that are copied.
  size_t seen_ = 0;
  std::vector<StateEntry> entries_;
};

absl::StatusOr<Tensor> SafeTensor(const MappedFile& file, std::string_view data,
                                  const llvm::json::Value& description) {
  std::string type;
  std::vector<int64_t> dims;
  std::vector<int64_t> range;
  llvm::json::Path::Root root;
  llvm::json::ObjectMapper fields(description, root);
  OARLOCK_REQUIRE(fields && fields.map("dtype", type) && fields.map("shape", dims) &&
                      fields.map("data_offsets", range) && range.size() == 2 && range[0] >= 0 &&
                      range[0] <= range[1],
                  "its description is damaged");
  OARLOCK_REQUIRE(range[1] <= std::ssize(data), "the file is cut short");
  OARLOCK_ASSIGN_OR_RETURN(const DType dtype, Named(type, &ElementName::safetensors));
  OARLOCK_RETURN_IF_ERROR(CheckSize(dtype, dims, range[1] - range[0]));
  return Tensor(dtype, dims, file.SharePart(data.substr(range[0], range[1] - range[0])));
}

absl::StatusOr<std::vector<StateEntry>> SafeTensors(const MappedFile& file) {
  ByteReader reader(file.bytes());
  const std::string_view header = reader.Take(reader.Read<uint64_t>());
  OARLOCK_REQUIRE(!reader.cut(), "the file is cut short");
  OARLOCK_REQUIRE(header.size() < (16 << 20) && !IsJsonDeeperThan(header, 8),
                  "its header is too large");
  llvm::Expected<llvm::json::Value> json = llvm::json::parse(header);
  OARLOCK_REQUIRE(json, "its header is damaged: ", llvm::toString(json.takeError()));
  std::vector<StateEntry> entries;
  for (const auto& [key, description] : *json->getAsObject()) {
    if (key == "__metadata__") continue;
    absl::StatusOr<Tensor> tensor = SafeTensor(file, reader.rest(), description);
    OARLOCK_RETURN_IF_ERROR(InContext(tensor.status(), key.str()));
    entries.push_back({key.str(), "", *std::move(tensor)});
  }
  std::ranges::sort(entries, {}, &StateEntry::key);
  return entries;
}

// In protocol 4, with the instructions that pickle.cc reads.
class Pickler {
 public:
  explicit Pickler(llvm::raw_ostream& out) : out_(out) {}

  absl::Status Run(std::span<const StateEntry> entries) {
    out_ << "\x80\x04}(";
    for (const StateEntry& entry : entries) OARLOCK_RETURN_IF_ERROR(Array(entry));
    if (std::ranges::any_of(entries, [](const auto& entry) { return !entry.variable.empty(); })) {
      Text(kVariableNames) << "}(";
      for (const StateEntry& entry : entries) Text(entry.key), Text(entry.variable);
      out_ << "u";
    }
    out_ << "u.";
    return absl::OkStatus();
  }

 private:
  template <typename T>
  llvm::raw_ostream& Number(std::string_view code, T number) {
    return (out_ << code).write(reinterpret_cast<const char*>(&number), sizeof(number));
  }

  llvm::raw_ostream& Text(std::string_view text) {
    return Number<uint32_t>("X", text.size()) << text;
  }

  absl::Status Array(const StateEntry& entry) {
    const Tensor& tensor = entry.tensor;
    const auto* type = std::ranges::find(kElementNames, tensor.dtype(), &ElementName::dtype);
    OARLOCK_REQUIRE(type != std::end(kElementNames) && !tensor.rows && tensor.lod.empty() &&
                        llvm::json::isUTF8(entry.key + entry.variable),
                    entry.key, " cannot be stored in a state dict");
    Text(entry.key) << "cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\0\x85"
                       "C\x01"
                       "b\x87R(K\x01("sv;
    for (const int64_t dim : tensor.dims()) Number("\x8a\x08", dim);
    out_ << "tcnumpy\ndtype\n";
    Text(type->numpy) << "\x89\x88\x87R(K\x03";
    Text("<") << "NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\0tb\x89"sv;
    Number("\x8e", tensor.byte_size())
            .write(reinterpret_cast<const char*>(tensor.data()), tensor.byte_size())
        << "tb";
    return absl::OkStatus();
  }

  llvm::raw_ostream& out_;
};

}  // namespace

bool IsNameOfStateDict(std::string_view path) {
  return path.ends_with(".pdparams") || path.ends_with(".pdopt");
}

absl::StatusOr<std::vector<StateEntry>> ReadStateDict(const std::string& path) {
  OARLOCK_ASSIGN_OR_RETURN(const MappedFile file, MappedFile::Open(path));
  const FileKind kind = KindOfFile(file.bytes());
  absl::StatusOr<std::vector<StateEntry>> entries =
      kind == FileKind::kSafetensors ? SafeTensors(file)
      : kind == FileKind::kPickle    ? PickledTensors(file).Run()
                                     : WrongKindOfFile(file.bytes(), "a state dict");
  OARLOCK_RETURN_IF_ERROR(InContext(entries.status(), path));
  return entries;
}

absl::Status WriteStateDict(const std::string& path, std::span<const StateEntry> entries,
                            FileGroup& files) {
  return files.Add(path, [&](llvm::raw_ostream& out) { return Pickler(out).Run(entries); });
}

}  // namespace oarlock
