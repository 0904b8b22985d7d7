#include "runtime/inputs/inputs.h"

#include <algorithm>
#include <cstring>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "ir/dims.h"
#include "ir/program.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringMap.h"
#include "runtime/inputs/fitting_shapes.h"
#include "support/text.h"

namespace oarlock {
namespace {

// The declaration, and not what an earlier run has specialised it to.
Type Declared(const Value& input) {
  return input.home() && input.home()->type() ? input.home()->type() : input.type();
}

void AddNote(std::vector<std::string>* notes, std::string note) {
  if (notes) notes->push_back(std::move(note));
}

std::vector<std::string_view> NamesOf(std::span<Value* const> values) {
  std::vector<std::string_view> names;
  for (const Value* value : values) names.push_back(value->name());
  return names;
}

std::string FirstFew(std::span<const std::string_view> names) {
  constexpr size_t kShown = 12;
  if (names.size() <= kShown) return absl::StrJoin(names, ", ");
  return absl::StrCat(absl::StrJoin(names.first(kShown), ", "), " and ", names.size() - kShown,
                      " more");
}

absl::Status CheckShape(const Value& input, const Dims& dims) {
  const Type type = Declared(input);
  OARLOCK_REQUIRE(!type.ranked() || MayEqual(type.dims(), dims), "input ", input.name(),
                  " has shape ", ToString(dims), ", but the program takes ", type);
  return absl::OkStatus();
}

Dims ChooseDims(Dims dims, int64_t batch) {
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    if (IsKnown(dims[axis])) continue;
    dims[axis] = axis == 0 ? batch : dims.size() == 4 && axis >= 2 ? 64 : 8;
  }
  return dims;
}

// In pieces, since the doubles of a whole tensor may take several times its memory.
bool HasSameValues(const Tensor& converted, const Tensor& original) {
  constexpr int64_t kPiece = 1 << 16;
  for (int64_t at = 0; at < original.size(); at += kPiece) {
    const int64_t dims[] = {std::min(kPiece, original.size() - at)};
    const auto piece = [&](const Tensor& whole) {
      const std::byte* first = whole.data() + at * SizeOf(whole.dtype());
      return Tensor(whole.dtype(), dims, {whole.shared_data(), first});
    };
    const Tensor before = piece(original);
    const Tensor after = piece(converted);
    // The way back shows lost digits, and the doubles a changed sign.
    const Tensor back = after.Cast(before.dtype());
    const bool same_bits = std::memcmp(back.data(), before.data(), before.byte_size()) == 0;
    if ((!same_bits && !IsFloat(before.dtype())) || after.ToDoubles() != before.ToDoubles())
      return false;
  }
  return true;
}

absl::StatusOr<Tensor> Convert(const NamedTensor& given, DType wanted,
                               std::vector<std::string>* notes) {
  const Tensor& tensor = given.tensor;
  if (wanted == tensor.dtype() || wanted == DType::kUnknown) return tensor.Aligned();
  // NumPy has neither type, so Paddle hands their bits over as unsigned integers.
  const bool f8 = wanted == DType::kF8E4M3 || wanted == DType::kF8E5M2;
  if ((wanted == DType::kBF16 && tensor.dtype() == DType::kU16) ||
      (f8 && tensor.dtype() == DType::kU8)) {
    Tensor bits(wanted, tensor.dims(), tensor.shared_data());
    bits.lod = tensor.lod;
    return bits.Aligned();
  }

  const Tensor converted = tensor.Cast(wanted);
  const std::string mismatch = absl::StrCat("input ", given.name, " is ", tensor.dtype(),
                                            ", but the program takes ", wanted);
  OARLOCK_REQUIRE(converted, mismatch);
  OARLOCK_REQUIRE((IsFloat(tensor.dtype()) && IsFloat(wanted)) || HasSameValues(converted, tensor),
                  mismatch, ", and converting would change its values");
  AddNote(notes,
          absl::StrCat("converted input ", given.name, " from ", tensor.dtype(), " to ", wanted));
  return converted;
}

}  // namespace

absl::StatusOr<std::vector<NamedShape>> ParseShapes(std::span<const std::string> texts) {
  std::vector<NamedShape> shapes;
  for (std::string_view text : texts) {
    const size_t equals = text.rfind('=');
    NamedShape& shape = shapes.emplace_back();
    if (equals != text.npos) shape.name = absl::StripAsciiWhitespace(text.substr(0, equals));
    for (std::string_view dim :
         absl::StrSplit(text.substr(equals + 1), absl::ByAnyChar(",x[]() "), absl::SkipEmpty())) {
      OARLOCK_REQUIRE(absl::SimpleAtoi(dim, &shape.dims.emplace_back()) && shape.dims.back() >= 0,
                      "cannot read the shape \"", text, "\"; write it as x=1,3,224,224");
    }
    OARLOCK_REQUIRE(ByteSize(DType::kF64, shape.dims), "the shape \"", text, "\" is too large");
  }
  return shapes;
}

absl::StatusOr<std::vector<NamedShape>> InputShapes(const Graph& graph,
                                                    std::span<const NamedShape> given,
                                                    std::vector<std::string>* notes,
                                                    int64_t batch) {
  const std::vector<Value*> inputs = ProgramInputs(graph);
  const std::vector<std::string_view> names = NamesOf(inputs);
  llvm::StringMap<const Dims*> fixed;
  for (const NamedShape& shape : given) {
    OARLOCK_REQUIRE(!names.empty(), "a shape is given, but the program has no input");
    OARLOCK_REQUIRE(!shape.name.empty() || names.size() == 1,
                    "a shape needs the name of its input, one of ", FirstFew(names));
    const std::string_view name = shape.name.empty() ? names[0] : shape.name;
    OARLOCK_REQUIRE(std::ranges::count(names, name) > 0, "the program has no input ", name,
                    " (it has ", FirstFew(names), ")", SuggestNearest(name, names));
    fixed[name] = &shape.dims;
  }

  std::vector<ShapeGuess> guesses;
  for (const Value* input : inputs) {
    const Type type = Declared(*input);
    const Dims* dims = fixed.lookup(input->name());
    if (dims) OARLOCK_RETURN_IF_ERROR(CheckShape(*input, *dims));
    OARLOCK_REQUIRE(dims || type.ranked(), "input ", input->name(),
                    " has no declared shape; give one with --shape");
    guesses.push_back(
        {type, dims ? *dims : ChooseDims(type.dims(), batch), dims || type.IsStatic()});
  }
  if (!std::ranges::all_of(guesses, &ShapeGuess::fixed)) FitShapes(graph, guesses);

  std::vector<NamedShape> shapes;
  std::vector<std::string> chosen;
  for (const auto [name, guess] : llvm::zip_equal(names, guesses)) {
    shapes.push_back({std::string(name), guess.dims});
    if (!guess.fixed) chosen.push_back(absl::StrCat(name, "=", absl::StrJoin(guess.dims, ",")));
  }
  if (!chosen.empty()) {
    const std::vector<std::string_view> views(chosen.begin(), chosen.end());
    AddNote(notes,
            absl::StrCat("assuming the shapes ", FirstFew(views), "; set them with --shape"));
  }
  return shapes;
}

absl::StatusOr<std::vector<NamedTensor>> FitInputs(std::span<Value* const> inputs,
                                                   std::span<const NamedTensor> given,
                                                   std::vector<std::string>* notes) {
  llvm::StringMap<const NamedTensor*> by_name;
  for (const NamedTensor& array : given) by_name[array.name] = &array;
  llvm::StringMap<const NamedTensor*> others = by_name;
  std::vector<std::string_view> missing;
  for (const Value* input : inputs) {
    if (!by_name.contains(input->name())) missing.push_back(input->name());
    others.erase(input->name());
  }
  std::vector<std::string_view> unused;
  for (const NamedTensor& array : given) {
    if (others.erase(array.name)) unused.push_back(array.name);
  }
  OARLOCK_REQUIRE(missing.empty(), "missing input", missing.size() > 1 ? "s " : " ",
                  FirstFew(missing),
                  unused.empty() ? "" : "; given, but no input of the program: ", FirstFew(unused));
  if (!unused.empty()) {
    AddNote(notes, absl::StrCat("ignored what is no input of the program: ", FirstFew(unused)));
  }

  std::vector<NamedTensor> fitted;
  for (const Value* input : inputs) {
    const NamedTensor& array = *by_name.lookup(input->name());
    OARLOCK_RETURN_IF_ERROR(CheckShape(*input, array.tensor.dims()));
    OARLOCK_ASSIGN_OR_RETURN(Tensor tensor, Convert(array, Declared(*input).dtype(), notes));
    fitted.push_back({array.name, std::move(tensor)});
  }
  return fitted;
}

}  // namespace oarlock
