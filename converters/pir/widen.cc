// Paddle 3 has kernels for element types that Paddle 2.6 lacks. Such an op computes in a wider
// type, and its result is cast back: the sum of two bools is then their `or`, as it should be.
#include "absl/strings/str_split.h"
#include "converters/pir/lowering.h"
#include "llvm/ADT/STLExtras.h"

namespace oarlock::pir {
namespace {

struct Gap {
  std::string_view op;
  std::string_view lacks;
  std::string_view operands;  // The slots of that type.
  std::string_view result;
  DType wide = DType::kI32;
};

constexpr Gap kGaps[] = {
    {"allclose", "bool i32 i64", "Input Other", "", DType::kF64},
    {"argsort", "i16 u8", "X", "Out"},
    {"cumsum", "i8 u8", "X", "Out"},
    {"elementwise_add", "bool i8 u8", "X Y", "Out"},
    {"elementwise_div", "i8 i16 u8", "X Y", "Out"},
    {"gather", "bool i8 i16", "X", "Out"},
    {"index_select", "bool", "X", "Out"},
    {"isinf_v2", "i8 i16 u8", "X", ""},
    {"masked_select", "bool i8 i16 u8", "X", "Y"},
    {"pad", "i16", "X", "Out"},
    {"put_along_axis", "i16", "Input Value", "Result"},
    {"roll", "bool", "X", "Out"},
    {"size", "i8", "Input", ""},
    {"take_along_axis", "i16", "Input", "Result"},
    {"tile", "i8 i16 u8", "X", "Out"},
    {"where", "bool", "X Y", "Out"},
};

std::vector<std::string> Words(std::string_view text) {
  return absl::StrSplit(text, ' ', absl::SkipEmpty());
}

}  // namespace

std::optional<DraftOp> Lowering::Widen(DraftOp& op) {
  const Gap* gap = std::ranges::find(kGaps, op.type, &Gap::op);
  if (gap == std::end(kGaps)) return std::nullopt;
  DType narrow = DType::kUnknown;
  for (const std::string& slot : Words(gap->operands)) {
    for (std::string& name : op.inputs[slot]) {
      if (!llvm::is_contained(Words(gap->lacks), NameOf(TypeOf(name).dtype()))) continue;
      narrow = TypeOf(name).dtype();
      name = Cast(name, gap->wide);
    }
  }
  const auto results = op.outputs.find(std::string(gap->result));
  if (narrow == DType::kUnknown || results == op.outputs.end() || results->second.size() != 1)
    return std::nullopt;
  std::string& result = results->second[0];
  const std::string wide = Temporary(result + ".wide", TypeOf(result).WithDType(gap->wide));
  draft.Find(wide)->removable = true;
  return CastOp(wide, gap->wide, std::exchange(result, wide), narrow);
}

}  // namespace oarlock::pir
