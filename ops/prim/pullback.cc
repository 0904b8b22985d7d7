// Gradients of bodies, from the rules of the primitives. They are the meaning of Paddle's gradient
// ops.
#include <algorithm>
#include <map>

#include "absl/strings/str_split.h"
#include "llvm/ADT/DenseMap.h"
#include "ops/prim/prim.h"

namespace oarlock {
namespace {

// Hands gradients from results to operands, always at the newest op that has one waiting. An op
// whose gradient is that of its body is built again from that body, whose ops are then the newest.
class Backward {
 public:
  Backward(Emitter& emitter, const Terms& operands) : emitter_(emitter), operands_(operands) {
    for (Term operand : operands) depends_[operand.get()] = true;
  }

  void Add(Term value, Term gradient) {
    if (!value || !gradient || !Depends(*value.get())) return;
    // Paddle gives a scalar's gradient one axis or none, and an open length may have another name.
    gradient = Reshape(gradient, ShapeOf(value));
    Term& sum = waiting_[value.get()];
    sum = sum ? sum + gradient : gradient;
    const bool wanted = std::ranges::count(operands_, value.get(), &Term::get) > 0;
    if (!wanted) ops_[value.get()->op()->id()] = value.get()->op();
  }

  Terms Run() {
    while (!ops_.empty()) Visit(*ops_.extract(std::prev(ops_.end())).mapped());
    Terms gradients;
    for (Term operand : operands_) {
      const Term gradient = waiting_.lookup(operand.get());
      gradients.push_back(gradient || !operand ? gradient : FullLike(operand, 0));
    }
    return gradients;
  }

 private:
  bool Depends(const Value& value) {
    // Taking it for an integer would give zeros.
    if (value.type().dtype() == DType::kUnknown)
      Raise(Undecided("the type of ", value.name(), " is unknown"));
    if (!(ElementsOf(value.type().dtype()) & kInexact)) return false;
    if (const auto known = depends_.find(&value); known != depends_.end()) return known->second;
    const bool depends = value.op() && std::ranges::any_of(value.op()->operands(), [&](Use& use) {
                           return use.get() && use.ReadsData() && Depends(*use.get());
                         });
    return depends_[&value] = depends;
  }

  void Visit(const Op& op) {
    Terms gradients;
    for (const Value& result : op.results())
      gradients.push_back(std::exchange(waiting_[&result], {}));
    std::vector<Value*> operands;
    for (const Use& use : op.operands()) operands.push_back(use.get());
    if (op.schema()->gradient) {
      GradientContext context(op, emitter_, gradients);
      op.schema()->gradient(context);
      for (size_t i = 0; i < operands.size(); ++i) Add(emitter_(operands[i]), context.given()[i]);
      return;
    }
    if (!op.schema()->body || !op.IsPure()) Raise(Unsupported(op.type(), " has no gradient"));
    const Terms results = Inline(OrRaise(Expand(op, emitter_.known())), emitter_, operands);
    for (size_t i = 0; i < results.size(); ++i) Add(results[i], gradients[i]);
  }

  Emitter& emitter_;
  const Terms& operands_;
  llvm::DenseMap<const Value*, bool> depends_;
  llvm::DenseMap<const Value*, Term> waiting_;
  std::map<uint32_t, const Op*> ops_;  // By id.
};

Emitted EmitForward(const BodyContext& op, const Schema& forward) {
  OpSpec spec(forward.type);
  spec.attrs = AttrsFor(forward.type.str(), op);
  for (const Slot& slot : op.op().signature().inputs) {
    const std::string_view name = slot.name.str();
    if (slot.schema && !slot.schema->gradient_of.empty() && slot.size > 0)
      spec.Out(slot.schema->gradient_of, std::vector<OpSpec::Result>(slot.size));
    const bool taken = slot.kind == SlotKind::kAttribute ? forward.FindDeclared(name) != nullptr
                                                         : slot.schema && forward.FindInput(name);
    if (!taken || !op.Has(name)) continue;
    spec.inputs.push_back({slot.name, slot.kind});
    for (Term operand : op.Ins(name)) spec.inputs.back().values.push_back(operand.get());
  }
  return op.emitter().Emit(std::move(spec));
}

}  // namespace

Terms Pullback(const Terms& results, const Terms& gradients, const Terms& operands) {
  Require(!results.empty() && results.size() == gradients.size(), "each result needs a gradient");
  Backward backward(results[0].emitter(), operands);
  for (size_t i = 0; i < results.size(); ++i) backward.Add(results[i], gradients[i]);
  return backward.Run();
}

void DerivedGradient(BodyContext& op) {
  const Schema& schema = *op.op().schema();
  const Emitted forward = EmitForward(op, *FindSchema(schema.gradient_of.str()));
  Terms results;
  Terms gradients;
  for (const SlotSchema& slot : schema.inputs) {
    for (int i = 0; !slot.gradient_of.empty() && i < op.InputCount(slot.name.str()); ++i) {
      results.push_back(forward.List(slot.gradient_of.str())[i]);
      gradients.push_back(op.In(slot.name.str(), i));
    }
  }
  Terms operands;
  std::vector<std::pair<Symbol, int>> places;
  for (const SlotSchema& slot : schema.outputs) {
    for (int i = 0; i < op.OutputCount(slot.name.str()); ++i) {
      if (!op.HasOutput(slot.name.str(), i)) continue;
      operands.push_back(op.In(slot.gradient_of.str(), i));
      places.emplace_back(slot.name, i);
    }
  }
  const Terms given = Pullback(results, gradients, operands);
  for (size_t i = 0; i < given.size(); ++i) {
    op.Set(places[i].first.str(), places[i].second,
           given[i] ? Reshape(given[i], ShapeOf(operands[i])) : Term());
  }
}

Schema& DefineDerivedGradient(Schema& forward, std::string_view inputs, std::string_view outputs) {
  Schema& schema = DefineWithAttrsOf(absl::StrCat(forward.type, "_grad"), forward.type.str());
  schema.inputs = forward.Differentiable().inputs;
  for (const SlotSchema& slot : forward.outputs) {
    if (schema.FindInput(slot.name.str())) continue;
    const std::string_view name = slot.name.str();
    schema.In(absl::StrCat(name, slot.list ? "*" : "?")).ShapeOnly(name).MayBeUndefined(name);
  }
  const std::vector<std::string_view> sources = absl::StrSplit(outputs, ' ');
  for (std::string_view name : sources) {
    const bool list = forward.FindOutput(name)->list;
    schema.In(absl::StrCat(name, "@GRAD", list ? "*" : sources.size() > 1 ? "?" : ""));
  }
  for (std::string_view name : absl::StrSplit(inputs, ' '))
    schema.Out(absl::StrCat(name, "@GRAD", forward.FindInput(name)->list ? "*" : ""));
  return schema.Body(DerivedGradient);
}

}  // namespace oarlock
