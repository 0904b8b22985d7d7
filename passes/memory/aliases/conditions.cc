// Carries sharing as data: each pair of names has an integer that says whether the two share now.
// An alias op sets those integers, and a write to one name is followed by a select_input for each
// of the others. The integer of two persistables is persistable too.
#include <map>

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/STLExtras.h"
#include "passes/memory/aliases/tracker.h"

namespace oarlock {
namespace {

class ConditionTracker final : public AliasTracker {
 public:
  ConditionTracker(const AliasClass& group, Rewriter& rewriter)
      : names_(group.variables), rewriter_(rewriter) {}

  void Start(Op& first) override {
    Builder& builder = rewriter_.Edit();
    Block& top = first.block();
    for (size_t i = 0; i < names_.size(); ++i) {
      for (size_t j = 0; j < i; ++j) {
        Variable& a = *names_[j];
        Variable& b = *names_[i];
        const bool lasts = a.persistable() && b.persistable();
        const Flags flags{.persistable = lasts ? Flag::kTrue : Flag::kAbsent,
                          .stop_gradient = Flag::kTrue};
        // A name for a weight may become that of a file.
        Variable& flag = builder.AddFreshVariable(
            top, lasts ? "shares" : absl::StrCat(a.name(), ".shares.", b.name()),
            {flag_type_, flags});
        flags_[{&a, &b}] = flags_[{&b, &a}] = &flag;
        if (!lasts) {
          SetFlag(flag, false, first);
          continue;
        }
        if (a.weight() || b.weight())
          builder.details(flag).weight = Tensor::FromInts(DType::kI32, flag_type_.dims(), Dims{0});
        values_[&flag] = &builder.AddArgument(top, ValueKind::kState, flag, flag_type_);
      }
    }
  }

  void Write(Value& value, Op& next) override {
    values_[value.home()] = &value;
    // The feeds that come before Start share with nothing yet.
    if (!value.op() || value.op()->Is(kUndef) || flags_.empty()) return;
    for (Variable* other : names_) {
      Value* old = other == value.home() ? nullptr : values_.lookup(other);
      if (!old || !old->type()) continue;
      Value& written = value.stop_gradient()
                           ? value
                           : EmitTemporary(rewriter_, next, OpSpec("assign").In("X", &value));
      Value* choices[] = {old, &written};
      Value* mask = values_.lookup(flags_.at({value.home(), other}));
      values_[other] = MainResult(rewriter_.Create(next, OpSpec("select_input")
                                                             .In("X", choices)
                                                             .In("Mask", mask)
                                                             .Out("Out", other, value.type())));
    }
  }

  absl::Status Share(Op& op, std::span<const AliasEdge> edges) override {
    for (const AliasEdge& edge : edges) {
      Variable* source = edge.source->home();
      Variable* target = edge.target->home();
      Value* value = values_.lookup(source);
      if (!value || !value->type())
        return RefuseAlias(op, absl::StrCat(source->name(), " holds no dense tensor here"));
      if (source == target) continue;
      values_[target] = &EmitCopy(rewriter_, op, *value, *target);
      for (Variable* other : names_) {
        if (other == target) continue;
        Variable& flag = *flags_.at({target, other});
        if (other == source) {
          SetFlag(flag, true, op);
        } else {
          values_[&flag] =
              &EmitCopy(rewriter_, op, *values_.lookup(flags_.at({source, other})), flag);
        }
      }
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Value*> Read(Variable& variable, Op&, bool) override {
    return values_.lookup(&variable);
  }

  bool SharingIsData() const override { return true; }

  std::vector<Variable*> Live() const override {
    std::vector<Variable*> live;
    for (const auto& [variable, value] : values_) live.push_back(variable);
    return live;
  }

  void Enter(Block& body) override {
    const Values& outer = outer_.emplace_back(std::exchange(values_, {}));
    for (Value* argument : body.arguments()) {
      if (outer.contains(argument->home()) || llvm::is_contained(names_, argument->home()))
        values_[argument->home()] = argument;
    }
    if (KeepsItsScope(body)) return;
    ResetLocals(body, body.ops().front());
  }

  absl::Status Leave(Op& op) override {
    const Values inner = std::exchange(values_, std::move(outer_.back()));
    outer_.pop_back();
    for (Value& result : op.RegionResults()) {
      if (inner.contains(result.home())) values_[result.home()] = &result;
    }
    // Even a kept scope ends with its loop.
    if (KeepsItsScope(*op.regions()[0])) ResetLocals(*op.regions()[0], *op.next());
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<Variable*>> Finish() override {
    std::vector<Variable*> changed;
    for (const auto& [variable, value] : values_) {
      if (variable->persistable() && value->op()) changed.push_back(variable);
    }
    return changed;
  }

 private:
  using Values = llvm::MapVector<Variable*, Value*>;

  void SetFlag(Variable& flag, bool shared, Op& before) {
    values_[&flag] =
        MainResult(rewriter_.Create(before, OpSpec("fill_constant")
                                                .Out("Out", &flag, flag_type_)
                                                .Attr("shape", flag_type_.dims())
                                                .Attr("dtype", static_cast<int>(DType::kI32))
                                                .Attr("value", shared ? 1.0 : 0.0)));
  }

  void ResetLocals(const Block& body, Op& before) {
    for (Variable* local : names_) {
      if (!IsLocal(*local, body)) continue;
      for (Variable* other : names_) {
        if (other != local && values_.contains(flags_.at({local, other})))
          SetFlag(*flags_.at({local, other}), false, before);
      }
    }
  }

  const std::vector<Variable*>& names_;
  Rewriter& rewriter_;
  const Type flag_type_{DType::kI32, {1}};
  std::map<std::pair<const Variable*, const Variable*>, Variable*> flags_;
  Values values_;  // Of the names and of the flags.
  std::vector<Values> outer_;
};

}  // namespace

std::unique_ptr<AliasTracker> TrackConditions(const AliasClass& group, Rewriter& rewriter) {
  return std::make_unique<ConditionTracker>(group, rewriter);
}

}  // namespace oarlock
