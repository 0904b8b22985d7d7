#include "converters/pir/lowering.h"

#include "absl/strings/strip.h"
#include "llvm/ADT/STLExtras.h"

namespace oarlock::pir {

std::vector<OpSpec::Result> AsResults(const Variables& homes) {
  std::vector<OpSpec::Result> results;
  for (Variable* home : homes) results.push_back({home});
  return results;
}

Variables Lowering::VariablesOf(const Value* operand) {
  const Value* value = Uncaptured(operand);
  if (!value) return {};
  if (value->op() && value->op()->Is(kCombine)) {
    Variables members;
    for (const Use& use : value->op()->operands())
      llvm::append_range(members, VariablesOf(use.get()));
    return members;
  }
  Variable* variable = value->home();
  if (value->kind() == ValueKind::kBound) {
    // A loop keeps each value that it carries in its result, but an array grows where it is.
    const Op& loop = *value->block().owner();
    const size_t index = value->index() - loop.RegionOperands().size();
    variable = loop.Output(kResults, index)->home();
    if (variable->type().kind() == TypeKind::kArray)
      return VariablesOf(loop.Input(kOperands, index + 1));
  }
  const Variable* first = variable;
  while (Variable* successor = successors.lookup(variable)) variable = successor;
  if (variable != first) successors[first] = variable;  // So that no chain is walked twice.
  return {variable};
}

std::optional<AttrValue> Lowering::Fold(const Terms& terms) {
  const auto is_constant = [&](Term term) { return constants.contains(term.get()->home()); };
  if (!std::ranges::all_of(terms, is_constant)) return std::nullopt;
  AttrValue all =
      terms.empty() ? AttrKind::kLongs : constants[terms[0].get()->home()].elements.kind;
  for (const Term term : terms) {
    const AttrValue part = constants[term.get()->home()].elements.As(all.kind);
    llvm::append_range(all.ints, part.ints);
    llvm::append_range(all.floats, part.floats);
    writer.MakeRemovable(*term.get()->home());
  }
  return all;
}

PirOp::PirOp(Lowering& lowering, Conversion& conversion)
    : lowering(lowering),
      writer(lowering.writer),
      emitter(conversion.emitter()),
      rewriter(conversion.rewriter()),
      from(conversion.op()),
      results_(from.Outputs(kResults).size()) {
  rewriter.Edit();  // The writer has seen each new op, so a rewrite that fails must not be undone.
  writer.before = &from;
  writer.stem = from.Output(kResults) ? from.Output(kResults)->name() : "t";
}

Terms PirOp::Read(const Variables& variables) const {
  Terms terms;
  for (Variable* variable : variables) terms.push_back(Read(*variable));
  return terms;
}

Terms PirOp::List(size_t operand) const {
  return Read(lowering.VariablesOf(from.Input(kOperands, operand)));
}

Term PirOp::operator[](size_t operand) const {
  const Terms terms = List(operand);
  return terms.empty() ? Term() : terms[0];
}

Variables PirOp::AllOperands() const {
  Variables all;
  for (const Use& use : from.Inputs(kOperands))
    llvm::append_range(all, lowering.VariablesOf(use.get()));
  return all;
}

double PirOp::Number(std::string_view attr, double fallback) const {
  const std::vector<double> numbers = ReadAttr(from, attr).value_or(fallback).ToFloats();
  return numbers.empty() ? fallback : numbers[0];
}

Dims PirOp::Ints(std::string_view attr) const {
  return ReadAttr(from, attr).value_or(AttrKind::kInts).ToInts();
}

void PirOp::RequireOperands(std::string_view letters) const {
  const size_t count = from.Inputs(kOperands).size();
  const bool more = absl::ConsumeSuffix(&letters, "*");
  Require(more ? count >= letters.size() : count == letters.size(), "it has ", count,
          " operands, not ", letters.size());
  for (size_t i = 0; i < letters.size(); ++i) {
    const size_t size = List(i).size();
    Require(letters[i] == '?' || (letters[i] == 'L' ? size > 0 : size == 1), "operand ", i,
            " is not a ", letters[i] == 'L' ? "list" : "tensor");
  }
}

Variables PirOp::Define(size_t result) {
  Variable* home = from.Output(kResults, result) ? from.Output(kResults, result)->home() : nullptr;
  if (!home || !home->type()) return {};
  Variables& defined = results_[result];
  if (home->type().kind() != kVector) return defined = {home};
  if (!defined.empty()) return defined;
  for (const Type type : MemberTypes(*home)) {
    Variable& member = writer.NewVariable(home->name(), absl::StrCat(".", defined.size()), type);
    rewriter.Edit().declaration(member).flags.stop_gradient = home->flags().stop_gradient;
    if (lowering.survey.non_negative.contains(home)) lowering.survey.non_negative.insert(&member);
    defined.push_back(&member);
  }
  return defined;
}

Variables PirOp::DefineAll() {
  Variables all;
  for (size_t i = 0; i < results_.size(); ++i) llvm::append_range(all, Define(i));
  return all;
}

void PirOp::GiveList(size_t result, const Terms& terms) {
  for (const auto [term, variable] : llvm::zip(terms, Define(result))) {
    Require(term.get(), "an operand that is needed is absent");
    writer.Move(*term.get(), *variable);
  }
}

void PirOp::Alias(size_t result, Variables variables) {
  if (result < results_.size()) results_[result] = std::move(variables);
}

void PirOp::OverwriteOperand() {
  const Variables operands = lowering.VariablesOf(OverwrittenOperand(from));
  if (results_.empty() || results_[0].size() != operands.size()) return;
  for (auto [older, newer] : llvm::zip(operands, results_[0])) {
    if (newer == older || lowering.successors.contains(newer)) continue;
    lowering.constants.erase(older);
    lowering.survey.non_negative.erase(older);
    // Another block, or the next step, finds the value only in the old variable.
    if (&older->block() == &from.block() && !older->persistable()) {
      lowering.successors[older] = newer;
    } else {
      writer.Assign(*std::exchange(newer, older), *older);
    }
  }
}

void PirOp::Finish() {
  for (auto [result, variables] : llvm::zip(from.Outputs(kResults), results_)) {
    if (!result.HasUses()) continue;
    const std::vector<Value*> values = ValuesOf(Read(variables));
    if (values.size() > 1 || result.home()->type().kind() == kVector) {
      const OpSpec list = OpSpec(kCombine).In(kOperands, values).Out(kResults, result.home());
      rewriter.Edit().ReplaceAllUses(result, rewriter.Create(from, list).results()[0]);
    } else if (!values.empty()) {
      rewriter.Edit().ReplaceAllUses(result, *values[0]);
    }
  }
  // The readers of the others get an absent operand.
  for (const Value& result : from.results()) {
    while (result.HasUses()) rewriter.Edit().SetOperand(*result.uses().begin(), nullptr);
  }
  writer.Erase(from);
}

}  // namespace oarlock::pir
