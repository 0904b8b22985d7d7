#include "converters/pir/expansion.h"

#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "llvm/ADT/STLExtras.h"

namespace oarlock::pir {

Expansion::Expansion(Lowering& lowering, const Op& from)
    : Composer(lowering, std::string(from.Output(kResults) ? from.Output(kResults)->name() : "t")),
      from(from) {}

Composer::Name Expansion::In(size_t operand) const {
  const Names names = List(operand);
  return names.empty() ? "" : names[0];
}

double Expansion::Number(std::string_view attr, double fallback) const {
  const std::vector<double> numbers = ReadAttr(from, attr).value_or(fallback).ToFloats();
  return numbers.empty() ? fallback : numbers[0];
}

Dims Expansion::Ints(std::string_view attr) const {
  return ReadAttr(from, attr).value_or(AttrKind::kInts).ToInts();
}

void Expansion::YieldList(size_t result, const Names& names) {
  const Value* value = from.Output(kResults, result);
  const Names targets = value ? lowering.Define(*value) : Names();
  for (const auto& [name, target] : llvm::zip(names, targets)) {
    std::vector<DraftOp>& ops = lowering.draft.blocks[lowering.block].ops;
    const bool part = lowering.draft.Find(name)->removable && !lowering.TypeOf(name).ranked();
    if (part && !ops.empty() && ops.back().outputs.size() == 1 &&
        ops.back().outputs.begin()->second == Names{name}) {
      ops.back().outputs.begin()->second = {target};
    } else {
      lowering.Assign(name, target);
    }
  }
}

const Formula* FindFormula(std::string_view name) {
  static const auto& by_name = *[] {
    auto* all = new llvm::StringMap<const Formula*>;
    for (const std::span<const Formula> formulas :
         {TensorFormulas(), ArrayFormulas(), PoolingFormulas()}) {
      for (const Formula& formula : formulas) {
        for (const std::string_view op : absl::StrSplit(formula.ops, ' ')) (*all)[op] = &formula;
      }
    }
    return all;
  }();
  return by_name.lookup(name);
}

absl::Status Expand(Lowering& lowering, const Op& op, const Formula& formula) {
  Expansion expansion(lowering, op);
  std::string_view letters = formula.operands;
  const size_t count = op.Inputs(kOperands).size();
  const bool more = absl::ConsumeSuffix(&letters, "*");
  OARLOCK_REQUIRE(more ? count >= letters.size() : count == letters.size(), "it has ", count,
                  " operands, not ", letters.size());
  for (size_t i = 0; i < letters.size(); ++i) {
    const size_t names = expansion.List(i).size();
    OARLOCK_REQUIRE(letters[i] == '?' || (letters[i] == 'L' ? names > 0 : names == 1), "operand ",
                    i, " is not a ", letters[i] == 'L' ? "list" : "tensor");
  }
  return formula.expand(expansion);
}

}  // namespace oarlock::pir
