#include "ops/paddle/formula.h"

#include <map>

#include "absl/strings/str_replace.h"
#include "ops/paddle/elementwise.h"

namespace oarlock::elementwise {
namespace {

std::string FormulaName(const FormulaOp& kind, const OpView& op) {
  const std::string& name = kind.formula;
  if (name == "scale" && !op.Bool("bias_after_scale")) return "scale_after_bias";
  if (name.starts_with("gelu") && op.Bool("approximate")) {
    return absl::StrReplaceAll(name, {{"gelu", "gelu_tanh"}});
  }
  if (name == "bitwise_not" && op.Input("X").dtype() == DType::kBool) return "logical_not";
  return name;
}

absl::StatusOr<Dims> AlignedDims(const OpView& op, std::string_view slot, int rank) {
  if (slot == "Alpha") return AlphaDims(op);
  const Type type = op.Input(slot);
  if (type.size() == 1) return Dims(rank, 1);
  return AlignDims(type.dims(), BroadcastAxis(op), std::max(rank, type.rank()));
}

}  // namespace

const FormulaOp* FindFormulaOp(std::string_view type) {
  static const auto& by_type = *[] {
    auto* map = new std::map<std::string_view, const FormulaOp*>;
    for (const FormulaOp& kind : UnaryOps()) map->emplace(kind.type, &kind);
    for (const FormulaOp& kind : BinaryOps()) map->emplace(kind.type, &kind);
    return map;
  }();
  const auto found = by_type.find(type);
  return found == by_type.end() ? nullptr : found->second;
}

absl::StatusOr<FormulaCall> CallOf(const FormulaOp& kind, const OpView& op) {
  FormulaCall call{FormulaName(kind, op)};
  const int rank = op.Output(kind.result).rank();
  for (std::string_view name : kind.arguments) {
    if (const size_t bar = name.find('|'); bar != std::string_view::npos) {
      name = op.Has(name.substr(0, bar)) ? name.substr(0, bar) : name.substr(bar + 1);
    }
    FormulaArgument& argument = call.arguments.emplace_back();
    if (op.Has(name)) {
      argument.slot = name;
      OARLOCK_ASSIGN_OR_RETURN(argument.dims, AlignedDims(op, name, rank));
    } else {
      OARLOCK_REQUIRE(op.Find(name), name, " is missing");
      argument.constant = op.Float(name);
    }
  }
  return call;
}

}  // namespace oarlock::elementwise
