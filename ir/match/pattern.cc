#include "ir/match/pattern.h"

#include <algorithm>

#include "absl/strings/str_split.h"
#include "ir/dims.h"
#include "ir/match/node.h"
#include "ir/schema.h"
#include "llvm/ADT/SetVector.h"

namespace oarlock {
namespace {

std::vector<Symbol> Words(std::string_view text) {
  std::vector<Symbol> words;
  for (std::string_view word : absl::StrSplit(text, ' ', absl::SkipEmpty()))
    words.emplace_back(word);
  return words;
}

Pattern Make(Pattern::Node node) {
  return Pattern(std::make_shared<Pattern::Node>(std::move(node)));
}

}  // namespace

std::vector<std::pair<Symbol, size_t>> PositionalSlots(const Schema& schema, size_t count) {
  std::vector<std::pair<Symbol, size_t>> slots;
  for (const SlotSchema& slot : schema.inputs) {
    for (size_t i = 0; slots.size() < count && !slot.names_only && (i == 0 || slot.list); ++i)
      slots.emplace_back(slot.name, i);
  }
  return slots;
}

std::vector<const Pattern::Node*> NodesOf(const Pattern::Node& root) {
  llvm::SetVector<const Pattern::Node*, std::vector<const Pattern::Node*>> nodes;
  nodes.insert(&root);
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (const Pattern& operand : nodes[i]->operands) nodes.insert(&operand.node());
    for (const auto& [slot, operand] : nodes[i]->named_operands) nodes.insert(&operand.node());
  }
  return nodes.takeVector();
}

Pattern::Pattern(Value& value) : Pattern(Make({.given = &value})) {}

Pattern Pattern::Result(std::string_view slot, int index) const {
  node_->wanted_results.emplace_back(slot, index);
  return Make({.kind = Node::kResult, .operands = {*this}, .slot = slot, .index = index});
}

Pattern Pattern::Attr(std::string_view name, AttrValue value) const {
  node_->attrs.push_back({name, std::move(value)});
  return *this;
}

Pattern Pattern::AnyAttrs(std::string_view names) const {
  node_->any_attrs |= names == "*";
  std::ranges::copy(Words(names), std::back_inserter(node_->free_attrs));
  return *this;
}

Pattern Pattern::In(std::string_view slot, Pattern operand) const {
  node_->named_operands.emplace_back(slot, std::move(operand));
  return *this;
}

Pattern Pattern::AnyInputs() const {
  node_->any_inputs = true;
  return *this;
}

Pattern Pattern::Shared() const {
  node_->shared = true;
  return *this;
}

Pattern Pattern::Rank(int rank) const {
  Where(absl::StrCat("rank ", rank), [rank](const Value& value) {
    return value.type().ranked() && value.type().rank() == rank;
  });
  node_->conditions.back().dims = Dims(std::max(rank, 0), kDynamic);
  return *this;
}

Pattern Pattern::Shape(Dims dims) const {
  Where(absl::StrCat("shape ", ToString(dims)), [dims](const Value& value) {
    const auto fits = [](Dim wanted, Dim found) { return wanted == kDynamic || wanted == found; };
    return value.type().ranked() && std::ranges::equal(dims, value.type().dims(), fits);
  });
  node_->conditions.back().dims = std::move(dims);
  return *this;
}

Pattern Pattern::Element(DType dtype) const {
  Where(NameOf(dtype), [dtype](const Value& value) { return value.type().dtype() == dtype; });
  node_->conditions.back().dtype = dtype;
  return *this;
}

Pattern Pattern::Where(std::string wanted, std::function<bool(const Value&)> condition) const {
  node_->conditions.push_back({std::move(wanted), std::move(condition)});
  return *this;
}

namespace m {

Pattern Any() { return Make({}); }

Pattern Op(std::string_view types, std::vector<Pattern> operands) {
  return Make({.kind = Pattern::Node::kOp, .types = Words(types), .operands = std::move(operands)});
}

Pattern Either(std::vector<Pattern> choices) {
  return Make({.kind = Pattern::Node::kEither, .operands = std::move(choices)});
}

Pattern All(std::vector<Pattern> roots) {
  return Make({.kind = Pattern::Node::kAll, .operands = std::move(roots)});
}

Pattern Const(Tensor tensor) {
  return Make({.kind = Pattern::Node::kConstant, .tensor = std::move(tensor)});
}

Pattern Constant() { return Make({.kind = Pattern::Node::kConstant}); }

Pattern Scalar() { return Make({.kind = Pattern::Node::kScalar}); }

Pattern Const(double value, double tolerance) {
  return Make({.kind = Pattern::Node::kScalar, .value = value, .tolerance = tolerance});
}

}  // namespace m

Value* Match::Find(const Pattern& pattern) const {
  const auto found = std::ranges::find(bindings_, &pattern.node(), &Binding::node);
  return found == bindings_.end() ? nullptr : found->value;
}

const Match::Binding& Match::Get(const Pattern& pattern) const {
  const auto found = std::ranges::find(bindings_, &pattern.node(), &Binding::node);
  OARLOCK_CHECK(found != bindings_.end());
  return *found;
}

double Match::scalar(const Pattern& scalar) const { return tensor(scalar).ToDoubles().at(0); }

}  // namespace oarlock
