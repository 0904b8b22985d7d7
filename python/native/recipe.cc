#include "python/native/recipe.h"

#include "ir/schema.h"
#include "python/native/convert.h"

namespace oarlock::python {
namespace {

// Whether an op is all said by its operands, its attributes and new names for its results.
bool StandsAlone(const Schema& schema) {
  const auto tied_to_names = [](const SlotSchema& slot) {
    return slot.names_only || slot.binds_name || slot.kept;
  };
  return schema.infer && schema.tied.empty() && schema.effect != Effect::kHiddenAlias &&
         std::ranges::none_of(schema.inputs, tied_to_names) &&
         std::ranges::none_of(schema.outputs, tied_to_names);
}

}  // namespace

bool FitsShapeRule(Rewriter& rewriter, const Op& op, std::vector<Type>& results) {
  Dims contents;
  const absl::Status status = ApplyShapeRule(op, OpFacts::FromGraph(), results, contents);
  return status.ok() || rewriter.Decline("the new ", op.type(), " is invalid: ", status.message());
}

class Recipe::Cook {
 public:
  Cook(Rewriter& rewriter, Op& root, const Value& like, const Match* match)
      : rewriter_(rewriter), root_(root), like_(like), match_(match) {}

  Value* Run(std::span<const Step> steps) {
    for (const Step& step : steps) {
      if (!values_.emplace_back(Make(step, &step == &steps.back()))) return nullptr;
    }
    return values_.back();
  }

 private:
  template <typename... Parts>
  Value* Decline(const Parts&... parts) {
    rewriter_.Decline(parts...);
    return nullptr;
  }

  Value* Make(const Step& step, bool last) {
    switch (step.kind) {
      case Step::kValue:
        return Available(step.value);
      case Step::kPart:
        return Available(match_->Find(*step.part));
      case Step::kNumber:
        return Number(step);
      case Step::kArray:
        if (Value* constant = rewriter_.CreateConstant(step.tensor)) return constant;
        return Weight(step);
      case Step::kWeight:
        return Weight(step);
      default:
        return Operation(step, last);
    }
  }

  Value* Available(Value* value) {
    if (!value) return Decline("the result uses a choice of the pattern that was not taken");
    if (&value->block() != &root_.block()) return Decline(value->name(), " is in another block");
    if (value->op() && !value->op()->IsBefore(root_))
      return Decline(value->name(), " has not been computed at that point");
    return value;
  }

  Value* Number(const Step& step) {
    const Type type = step.sources.empty() ? like_.type() : values_[step.sources[0]]->type();
    const Tensor number = step.tensor.Cast(type.dtype());
    if (number && !IsFloat(type.dtype()) && number.ToDoubles() != step.tensor.ToDoubles())
      return Decline(step.tensor.ToDoubles()[0], " is no ", type.dtype());
    const Dims dims(std::min(type.rank(), 1), 1);
    Value* value = number ? rewriter_.CreateConstant(number.Reshaped(dims)) : nullptr;
    return value ? value : Decline("there is no op for a constant of type ", type.dtype());
  }

  Value* Weight(const Step& step) {
    std::vector<const Value*> sources;
    for (int64_t index : step.sources) sources.push_back(values_[index]);
    Value* weight = rewriter_.CreateWeight(step.tensor, sources);
    return weight ? weight : Decline("this block cannot take a new weight");
  }

  Value* Operation(const Step& step, bool last) {
    const Schema* schema = FindSchema(step.type.str());
    if (schema && !StandsAlone(*schema))
      return Decline(step.type, " is tied to the names of variables, and cannot be made here");
    OpSpec spec(step.type);
    for (const auto& [slot, indices] : step.slots) {
      std::vector<Value*> operands;
      for (int64_t index : indices) operands.push_back(values_[index]);
      spec.In(slot, operands);
    }
    for (const Attr& attr : step.attrs) spec.Attr(attr.name, attr.value);
    if (!schema) spec.Out("Out", nullptr, last ? like_.type() : Type());
    const Op& op = rewriter_.Create(root_, std::move(spec));
    std::vector<Type> types;
    if (!FitsShapeRule(rewriter_, op, types)) return nullptr;
    Value* result = MainResult(op);
    return result ? result : Decline(step.type, " has no main result");
  }

  Rewriter& rewriter_;
  Op& root_;
  const Value& like_;
  const Match* match_;
  std::vector<Value*> values_;
};

Recipe::Recipe(nb::handle steps, const Store* store, std::span<const Pattern> parts) {
  for (nb::handle given : steps) {
    Step& step = steps_.emplace_back(static_cast<Step::Kind>(nb::cast<int>(given.attr("kind"))));
    const nb::object payload = given.attr("payload");
    step.sources = Ints(given.attr("sources"));
    if (step.kind == Step::kValue) {
      step.value = &store->GetValue(nb::cast<Handle>(payload));
    } else if (step.kind == Step::kPart) {
      step.part = parts[nb::cast<size_t>(payload)];
    } else if (step.kind != Step::kOp) {
      step.tensor = ToTensor(payload);
    } else {
      step.type = Text(payload);
      step.attrs = ToAttrs(given.attr("attrs"));
      for (const auto [slot, indices] : nb::cast<nb::dict>(given.attr("slots")))
        step.slots.emplace_back(Text(slot), Ints(indices));
    }
  }
}

std::vector<Value*> Recipe::Leaves() const {
  std::vector<Value*> leaves;
  for (const Step& step : steps_) {
    if (step.value) leaves.push_back(step.value);
  }
  return leaves;
}

Value* Recipe::Build(Rewriter& rewriter, Op& root, const Value& like, const Match* match) const {
  return Cook(rewriter, root, like, match).Run(steps_);
}

bool Recipe::Replace(Rewriter& rewriter, Op& root, const Match* match) const {
  const Value* result = MainResult(root);
  if (!result) return rewriter.Decline(root.type(), " has no main result");
  Value* value = Build(rewriter, root, *result, match);
  return value && rewriter.Replace(root, *value);
}

}  // namespace oarlock::python
