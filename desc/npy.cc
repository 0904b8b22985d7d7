#include "desc/npy.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "desc/byte_reader.h"
#include "desc/file_kind.h"

namespace oarlock {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";

struct Code {
  std::string_view text;
  DType dtype;
};

// Reading takes the first match.
constexpr Code kCodes[] = {
    {"b1", DType::kBool},   {"i1", DType::kI8},    {"i2", DType::kI16},  {"i4", DType::kI32},
    {"i8", DType::kI64},    {"u1", DType::kU8},    {"u2", DType::kU16},  {"u4", DType::kU32},
    {"u8", DType::kU64},    {"f2", DType::kF16},   {"f4", DType::kF32},  {"f8", DType::kF64},
    {"c8", DType::kC64},    {"c16", DType::kC128}, {"u2", DType::kBF16}, {"u1", DType::kF8E4M3},
    {"u1", DType::kF8E5M2}, {"u8", DType::kSizeT},
};

// The header is a Python dict. Returns what follows `'key':`.
std::string_view ValueOf(std::string_view header, std::string_view key) {
  const size_t colon = header.find(':', header.find(key));
  return colon == header.npos ? "" : absl::StripLeadingAsciiWhitespace(header.substr(colon + 1));
}

absl::StatusOr<std::vector<int64_t>> ParseShape(std::string_view text) {
  OARLOCK_REQUIRE(text.starts_with('('), "the .npy header has no shape");
  std::vector<int64_t> dims;
  for (std::string_view dim :
       absl::StrSplit(text.substr(1, text.find(')') - 1), ',', absl::SkipWhitespace())) {
    OARLOCK_REQUIRE(absl::SimpleAtoi(dim, &dims.emplace_back()), "the .npy shape is damaged");
  }
  return dims;
}

Tensor SwapBytes(const Tensor& tensor) {
  const bool complex = IsComplex(tensor.dtype());
  const auto width = static_cast<int64_t>(SizeOf(tensor.dtype()) / (complex ? 2 : 1));
  Tensor swapped = tensor.Copy();
  for (int64_t at = 0; at < swapped.byte_size(); at += width) {
    std::reverse(swapped.mutable_data() + at, swapped.mutable_data() + at + width);
  }
  return swapped;
}

}  // namespace

Tensor FromFortranOrder(const Tensor& tensor) {
  const std::vector<int64_t>& dims = tensor.dims();
  const auto width = static_cast<int64_t>(SizeOf(tensor.dtype()));
  Tensor result(tensor.dtype(), dims);
  for (int64_t source = 0; source < tensor.size(); ++source) {
    int64_t target = 0;
    int64_t rest = source;
    for (int64_t dim : dims) {
      target = target * dim + rest % dim;
      rest /= dim;
    }
    std::copy_n(tensor.data() + source * width, width, result.mutable_data() + target * width);
  }
  return result;
}

absl::StatusOr<Tensor> ParseNpy(const std::shared_ptr<const std::byte>& bytes, size_t size) {
  const std::string_view file(reinterpret_cast<const char*>(bytes.get()), size);
  ByteReader reader(file);
  if (reader.Take(kMagic.size()) != kMagic) return WrongKindOfFile(file, "a NumPy array");
  const bool first_version = (reader.Read<uint16_t>() & 0xff) == 1;
  const std::string_view header =
      reader.Take(first_version ? reader.Read<uint16_t>() : reader.Read<uint32_t>());
  OARLOCK_REQUIRE(!reader.cut(), "the array is cut short");

  std::string_view type = ValueOf(header, "descr");
  OARLOCK_REQUIRE(type.size() > 2, "the .npy header has no element type");
  type = type.substr(1, type.find(type[0], 2) - 1);
  const Code* code = std::ranges::find(kCodes, type.substr(1), &Code::text);
  OARLOCK_REQUIRE(code != std::end(kCodes), "the array holds ", type.substr(0, 16),
                  ", not numbers (objects, strings and records are not read)");
  OARLOCK_ASSIGN_OR_RETURN(const std::vector<int64_t> dims, ParseShape(ValueOf(header, "shape")));
  const std::optional<int64_t> byte_size = ByteSize(code->dtype, dims);
  OARLOCK_REQUIRE(byte_size, "the array's shape is negative or past our limits");
  const std::string_view elements = reader.Take(*byte_size);
  OARLOCK_REQUIRE(!reader.cut(), "the array is cut short");

  Tensor tensor(code->dtype, dims, {bytes, reinterpret_cast<const std::byte*>(elements.data())});
  if (type[0] == '>') tensor = SwapBytes(tensor);
  if (ValueOf(header, "fortran_order").starts_with("True")) tensor = FromFortranOrder(tensor);
  return tensor;
}

absl::StatusOr<std::string> NpyHeader(const Tensor& tensor) {
  const Code* code = std::ranges::find(kCodes, tensor.dtype(), &Code::dtype);
  OARLOCK_REQUIRE(code != std::end(kCodes), "NumPy has no type for ", tensor.dtype());
  std::string dict =
      absl::StrCat("{'descr': '", SizeOf(code->dtype) == 1 ? "|" : "<", code->text,
                   "', 'fortran_order': False, 'shape': (", absl::StrJoin(tensor.dims(), ", "),
                   tensor.dims().size() == 1 ? "," : "", "), }");
  // The elements start at a multiple of 64.
  const size_t before = kMagic.size() + 4;
  dict.append(63 - (before + dict.size()) % 64, ' ').push_back('\n');
  const char version_and_length[] = {1, 0, static_cast<char>(dict.size() & 0xff),
                                     static_cast<char>(dict.size() >> 8)};
  return absl::StrCat(kMagic, std::string_view(version_and_length, 4), dict);
}

}  // namespace oarlock
