// Results that a rule or a single edit builds. What does not fit declines the site.
#include <algorithm>

#include "ir/match/result.h"

namespace oarlock {
namespace {

class RuleResult final : public ResultMaker {
 public:
  RuleResult(Rewriter& rewriter, Op& before, const Match* match)
      : ResultMaker(rewriter.graph()), rewriter_(rewriter), before_(before), match_(match) {}

  // Null once it has declined.
  Value* TryMake(const Pattern& pattern, Value& like) {
    Value* value = nullptr;
    const absl::Status status = Catching([&] { value = &Make(pattern, &like, /*as_like=*/true); });
    IsMisfit(status) ? static_cast<void>(rewriter_.Decline(status.message())) : OrRaise(status);
    return value;
  }

 private:
  Value* Given(const Pattern& pattern) override {
    Value* matched = match_ ? match_->Find(pattern) : nullptr;
    Value* value = matched ? matched : pattern.node().given;
    if (value && &value->block() != &before_.block())
      Raise(Misfit(value->name(), " is in another block"));
    if (value && value->op() && !value->op()->IsBefore(before_))
      Raise(Misfit(value->name(), " has not been computed at that point"));
    return value;
  }

  Value& Constant(const Tensor& tensor) override {
    Value* value = rewriter_.CreateConstant(tensor);
    return value ? *value : Weight({.tensor = tensor}, {});
  }

  Value& Weight(const Pattern::Node& node, std::span<const Value* const> sources) override {
    Value* value = rewriter_.CreateWeight(node.tensor, sources, node.name);
    if (!value) Raise(Misfit("this block cannot take a new weight"));
    return *value;
  }

  Op& Emit(OpSpec spec, const AttrList& hints) override {
    const bool has_homes = std::ranges::any_of(spec.outputs, [](const OpSpec::Output& slot) {
      return std::ranges::any_of(slot.results, &OpSpec::Result::home);
    });
    const uint32_t first_fresh = rewriter_.graph().variable_id_bound();
    Op& op = emitter_.Emit(std::move(spec), hints).op();
    for (const Value& result : op.results()) {
      if (has_homes && op.Writes(result) && result.home()->id() < first_fresh)
        Raise(Misfit(op.type(), " would write ", result.name(), ", which takes a transaction"));
    }
    return op;
  }

  Rewriter& rewriter_;
  Op& before_;
  const Match* match_;
  KnownValues known_;
  Emitter emitter_{
      rewriter_.graph(),
      [this](OpSpec spec) -> Op& { return Create(rewriter_, before_, std::move(spec), known_); },
      known_};
};

bool ReplaceRoots(const Pattern& result, Rewriter& rewriter, const Match& match) {
  const std::span<Value* const> roots = match.results();
  const bool several = result.node().kind == Pattern::Node::kAll;
  const auto parts = several ? std::span(result.node().operands) : std::span(&result, 1);
  Require(parts.size() == roots.size(), "the pattern has ", roots.size(), " roots, and the result ",
          parts.size());
  // All that was matched has been computed there.
  const Value* last =
      std::ranges::max(roots, [](auto* a, auto* b) { return a->op()->IsBefore(*b->op()); });
  RuleResult maker(rewriter, *last->op(), &match);
  std::vector<Value*> values;
  for (size_t i = 0; i < roots.size(); ++i) {
    if (!values.emplace_back(maker.TryMake(parts[i], *roots[i]))) return false;
  }
  return rewriter.Replace(roots, values);
}

}  // namespace

Value* BuildResult(const Pattern& result, Rewriter& rewriter, Op& root, Value& like,
                   const Match* match) {
  return RuleResult(rewriter, root, match).TryMake(result, like);
}

bool ReplaceByResult(const Pattern& result, Rewriter& rewriter, Op& root, const Match* match) {
  Value* old_value = MainResult(root);
  if (match && (match->results().size() > 1 || &match->result() != old_value))
    return ReplaceRoots(result, rewriter, *match);
  if (!old_value) return rewriter.Decline(root.type(), " has no main result");
  Value* value = BuildResult(result, rewriter, root, *old_value, match);
  return value && rewriter.Replace(root, *value);
}

}  // namespace oarlock
