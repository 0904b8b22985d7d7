#include "verify/prove/meaning.h"

#include <algorithm>

#include "ir/dims.h"
#include "llvm/ADT/STLExtras.h"

namespace oarlock::prove {

Index Meanings::LengthOf(Dim dim) {
  if (IsKnown(dim)) return sizes(dim);
  const bool named = MustEqual(dim, dim);
  const Index length =
      sizes.Named(named ? absl::StrCat("n", SymbolId(dim)) : absl::StrCat("?", ++unknown_lengths_));
  if (!named || lengths_.insert(dim).second) sizes.Assume(length >= 0);
  return length;
}

void Meanings::Equate(Dim dim, const Index& length) {
  if (!MustEqual(dim, dim)) return;
  if (const Index own = LengthOf(dim); !z3::eq(own, length)) sizes.Assume(own == length);
}

void Meanings::Require(const Index& given, std::string_view op) {
  const Index statement = given.simplify();
  if (statement.is_true()) return;
  if (assumes) return sizes.Assume(statement);
  if (!sizes.Holds(statement)) demands.emplace_back(statement, op);
}

FormulaRef Meanings::OfLeaf(Leaf leaf) {
  if (!(ElementsOf(leaf.dtype) & kOrdered)) GiveUp("it has elements of type ", leaf.dtype);
  const int number = static_cast<int>(algebra.leaves.size());
  algebra.leaves.push_back(leaf);
  return std::make_shared<Formula>(leaf.dtype, leaf.dims, [this, number](const Positions& at) {
    Indices indices;
    for (const Position& position : at) indices.push_back(position.index);
    return Scalar{.value = algebra.Element(number, indices)};
  });
}

FormulaRef Meanings::Known(const Tensor& constant) {
  Indices dims;
  for (Dim dim : constant.dims()) dims.push_back(sizes(dim));
  const FormulaRef table = OfLeaf({constant.dtype(), dims, constant});
  const std::vector<double> numbers = constant.ToDoubles();
  const bool uniform =
      !numbers.empty() && std::ranges::count(numbers, numbers[0]) == std::ssize(numbers);
  if (!uniform && constant.size() > kMaxKnownElements) return table;
  return std::make_shared<Formula>(constant.dtype(), dims, [=, this](const Positions& at) {
    int64_t offset = 0;
    for (size_t axis = 0; axis < at.size() && !uniform; ++axis) {
      const int64_t length = constant.dims()[axis];
      const int64_t index = length == 1 ? 0 : NumberIn(Tidy(at[axis].index)).value_or(-1);
      if (index < 0 || index >= length) return table->element(at);
      offset = offset * length + index;
    }
    // A double would lose the digits of an open end, such as that of a slice.
    if (constant.dtype() == DType::kI64) return Scalar{sizes(constant.ToInts()[offset])};
    return NumberAs(algebra, numbers[offset], constant.dtype());
  });
}

void Meanings::AddLeaf(const Value& value, const Tensor& constant) {
  const Type type = value.type();
  if (!constant && (!type.dense() || !type.ranked())) GiveUp(value.name(), " is ", type);
  Leaf leaf{type.dtype()};
  for (Dim dim : constant ? Dims() : type.dims()) leaf.dims.push_back(LengthOf(dim));
  const FormulaRef formula = constant ? Known(constant) : OfLeaf(std::move(leaf));
  formulas_[&value] = formula;
}

FormulaRef Meanings::Of(const Value& value) const {
  const FormulaRef formula = formulas_.lookup(&value);
  if (!formula) GiveUp(value.op()->type(), " does not compute ", value.op()->SlotOf(value).name);
  return formula;
}

void Meanings::AddOp(const Op& op, const OpFacts& facts) { Open(op, facts, 0); }

void Meanings::Open(const Op& op, const OpFacts& facts, int depth) {
  std::vector<FormulaRef> operands;
  for (const Use& use : op.operands()) operands.push_back(formulas_.lookup(use.get()));
  if (HasTrait(op, Trait::kPrimitive)) {
    if (llvm::is_contained(operands, nullptr)) GiveUp("an operand of ", op.type(), " is not known");
    auto formula =
        std::make_shared<Formula>(PrimitiveFormula(*this, OpView(op, facts), std::move(operands)));
    formulas_[op.Output("Out")] = std::move(formula);
    return;
  }
  if (!op.schema() || !op.schema()->body || depth > kMaxNesting) GiveUp(op.type(), " has no body");
  absl::StatusOr<Expansion> body = Expand(op, facts);
  if (!body.ok()) GiveUp(op.type(), ": ", body.status().message());
  for (const auto& [argument, operand] : llvm::zip(body->operands, operands)) {
    if (argument) formulas_[argument] = operand;
  }
  for (const Op& inner : body->graph->top().ops()) {
    if (!inner.Is(kYield)) Open(inner, body->known, depth + 1);
  }
  for (const auto& [result, computed] : llvm::zip(op.results(), body->results)) {
    const FormulaRef formula = formulas_.lookup(computed);
    formulas_[&result] = formula;
  }
  bodies_.push_back(*std::move(body));
}

Scalar Meanings::At(const FormulaRef& x, const Positions& at) {
  // What was found under other facts may rest on them.
  std::vector<uintptr_t> key = {reinterpret_cast<uintptr_t>(x.get()), sizes.epoch()};
  for (const Position& position : at) key.push_back(2 * position.index.id() + position.loose);
  if (const auto found = elements_.find(key); found != elements_.end())
    return found->second.element;
  constexpr size_t kMaxElements = 50'000;
  if (elements_.size() > kMaxElements) GiveUp("its formula is too long");
  Scalar element = x->element(at);
  elements_.emplace(std::move(key), Remembered{x, at, element});
  return element;
}

}  // namespace oarlock::prove
