#include "ir/body.h"

#include <algorithm>

#include "ir/builder.h"

namespace oarlock {
namespace {

std::vector<Value*> OperandsOf(const Op& op) {
  std::vector<Value*> operands;
  for (const Use& use : op.operands()) operands.push_back(use.get());
  return operands;
}

// A number that an op takes as an attribute may be an operand too, in a slot of that name.
void RequireInput(const Op& op, std::string_view slot) {
  const Schema* schema = op.schema();
  if (schema && !schema->FindInput(slot) && !schema->FindDeclared(slot))
    Raise(Internal(op.type(), " has no input ", slot));
}

// The elements of other operands say nothing about shapes.
bool ElementsMatter(const Op& op, const Use& use, Type type) {
  const Slot& slot = op.SlotOf(use);
  return IsInteger(type.dtype()) || !slot.schema || slot.schema->setup_data;
}

uint32_t LastSymbol(uint32_t last, const Dims& dims) {
  for (Dim dim : dims) last = std::max(last, LastUnknown(OfElement(dim)));
  return last;
}

// Shows a body its operands as the arguments of the expansion, in which every unknown has a symbol.
class ArgumentFacts : public OpFacts {
 public:
  explicit ArgumentFacts(const Expansion& expansion) : expansion_(expansion) {}

  Type OperandType(const Op&, int operand) const override {
    return At(operand) ? At(operand)->type() : Type();
  }
  Type ResultType(const Op& op, int) const override {
    Raise(Internal("the body of ", op.type(), " asks for the type of a result"));
  }
  const Tensor* Data(const Op&, int operand) const override {
    return At(operand) ? expansion_.known.Data(*At(operand)) : nullptr;
  }
  const Dims* Contents(const Op&, int operand) const override {
    return At(operand) ? expansion_.known.Contents(*At(operand)) : nullptr;
  }

 private:
  const Value* At(int operand) const { return expansion_.operands[operand]; }

  const Expansion& expansion_;
};

class WidenedFacts : public OpFacts {
 public:
  WidenedFacts(const OpFacts& facts, DType least) : facts_(facts), least_(least) {}

  Type OperandType(const Op& op, int operand) const override {
    const Type type = facts_.OperandType(op, operand);
    if (!type || HasTrait(op, Trait::kRoundsAsStored)) return type;
    if (type.dtype() == DType::kC64 && least_ == DType::kF64) return type.WithDType(DType::kC128);
    return IsFloat(type.dtype()) && type.dtype() != DType::kF64 ? type.WithDType(least_) : type;
  }
  const Tensor* Data(const Op& op, int operand) const override { return facts_.Data(op, operand); }
  const Dims* Contents(const Op& op, int operand) const override {
    return facts_.Contents(op, operand);
  }

 private:
  const OpFacts& facts_;
  const DType least_;
};

bool RoundsToHalf(const Op& op) {
  constexpr std::string_view kOnlyMove[] = {
      "prim.reshape", "prim.transpose", "prim.broadcast", "prim.slice",  "prim.pad",
      "prim.concat",  "prim.gather",    "prim.reverse",   "prim.select", "prim.stop_gradient"};
  return std::ranges::count(kOnlyMove, op.type().str()) == 0 &&
         std::ranges::any_of(op.results(), [](const Value& x) { return IsHalf(x.type().dtype()); });
}

void AddArguments(const Op& op, const OpFacts& facts, Expansion& expansion) {
  uint32_t& last = expansion.last_outer_symbol;
  for (const Use& use : op.operands()) {
    last = LastSymbol(last, facts.OperandType(op, use.index()).dims());
    if (const Dims* contents = facts.Contents(op, use.index())) last = LastSymbol(last, *contents);
  }
  Builder builder(*expansion.graph);
  builder.ReserveSymbols(last);
  Block& top = expansion.graph->top();
  for (const Use& use : op.operands()) {
    const Slot& slot = op.SlotOf(use);
    const Type type = use.get() ? facts.OperandType(op, use.index()) : Type();
    Value*& argument = expansion.operands.emplace_back();
    if (use.get() && !type && slot.schema && !slot.schema->optional && !slot.schema->list &&
        !slot.schema->may_be_undefined)
      Raise(Unsupported("the input ", slot.name, " is undefined"));
    // A slot that the schema lacks has no meaning, and is not checked.
    if (!type || (op.schema() && !slot.schema && slot.kind != SlotKind::kAttribute)) continue;
    if (!type.dense()) Raise(Unsupported(slot.name, " is ", type, ", not a dense tensor"));
    Dims dims = type.dims();
    for (Dim& dim : dims) dim = MustEqual(dim, dim) ? dim : builder.NewSymbol();
    argument = &builder.AddArgument(
        top, ValueKind::kInput,
        builder.AddFreshVariable(top, slot.name.str(), {.source = Declaration::kImplied}),
        type.ranked() ? type.WithDims(dims) : type);
    if (!ElementsMatter(op, use, type)) continue;
    const Tensor* data = facts.Data(op, use.index());
    const Dims* contents = facts.Contents(op, use.index());
    expansion.known.Set(*argument, data ? *data : Tensor(), contents ? *contents : Dims());
  }
}

void EndAndPrune(Expansion& expansion) {
  Builder builder(*expansion.graph);
  std::vector<Value*> outputs = expansion.results;
  std::erase(outputs, nullptr);
  const Op& yield =
      builder.Insert(expansion.graph->top(), nullptr, OpSpec(kYield).In(kOutputsSlot, outputs));
  for (Op* op = yield.previous(); op;) {
    Op& current = *std::exchange(op, op->previous());
    const bool needless = current.IsPure() || current.effect() == Effect::kRandom;
    if (needless && !current.HasUsedResults()) builder.Erase(current);
  }
}

// The planner lets go of such an operand's memory.
void CheckShapeOnly(const Op& op, const Expansion& expansion) {
  for (const Use& use : op.operands()) {
    const Value* argument = expansion.operands[use.index()];
    if (argument && !use.ReadsData() && std::ranges::any_of(argument->uses(), &Use::ReadsData)) {
      // An open length may be known only from what the elements give.
      if (!std::ranges::all_of(expansion.graph->top().arguments(), &Type::IsStatic, &Value::type))
        Raise(Undecided("it depends on a size that is open"));
      Raise(Internal("the body of ", op.type(), " reads the elements of ", op.SlotOf(use).name,
                     ", which is marked ShapeOnly"));
    }
  }
}

// Empty if known elements may decide the types.
std::vector<const void*> KeyOf(const Op& op, const OpFacts& facts) {
  std::vector<const void*> key = {&op.signature(), &op.stored_attrs()};
  for (const Use& use : op.operands()) {
    const Type type = facts.OperandType(op, use.index());
    const bool known = facts.Data(op, use.index()) || facts.Contents(op, use.index());
    if (known && ElementsMatter(op, use, type)) return {};
    key.push_back(type.key());
  }
  for (const Value& result : op.results()) key.push_back(result.home() ? key[0] : nullptr);
  return key;
}

Dims ForOutside(Dims dims, const Expansion& expansion, Dim unknown) {
  for (Dim& dim : dims) {
    if (LastUnknown(OfElement(dim)) > expansion.last_outer_symbol) dim = unknown;
  }
  return dims;
}

void SetDerived(ShapeContext& op, const Builder::DerivedTypes::mapped_type& derived) {
  const auto& [types, constraints] = derived;
  for (const Slot& slot : op.op().signature().outputs) {
    for (uint32_t i = 0; i < slot.size; ++i) op.Set(slot.name.str(), i, types[slot.begin + i]);
  }
  std::ranges::for_each(constraints, Demand);
}

// What is cached must follow from the op and its operands alone, and not from earlier constraints.
absl::StatusOr<Expansion> ExpandAlone(const OpView& op, std::vector<Constraint>& constraints) {
  ConstraintScope scope(/*nested=*/false);
  for (const Use& use : op.op().operands()) {
    for (Dim dim : op.facts().OperandType(op.op(), use.index()).dims())
      DemandAtLeast(OfDim(dim), 0);
  }
  scope.constraints().clear();
  absl::StatusOr<Expansion> expansion = Expand(op.op(), op.facts());
  constraints = std::move(scope.constraints());
  std::erase_if(constraints, [](const Constraint& constraint) {
    return !FollowsFromNames(constraint.a) || !FollowsFromNames(constraint.b);
  });
  return expansion;
}

}  // namespace

Term OpTerms::In(std::string_view slot, int index) const {
  RequireInput(*op_, slot);
  const int position = OperandIndex(slot, index);
  return position < 0 ? Term() : operand(position);
}

Terms OpTerms::Ins(std::string_view slot) const {
  RequireInput(*op_, slot);
  Terms terms;
  for (int i = 0; i < InputCount(slot); ++i) terms.push_back(In(slot, i));
  return terms;
}

void BodyContext::Set(std::string_view slot, int index, Term term) {
  if (op_->schema() && !op_->schema()->FindOutput(slot))
    Raise(Internal(op_->type(), " has no output ", slot));
  if (const int position = ResultIndex(slot, index); position >= 0) results_[position] = term.get();
}

void BodyContext::SetAll(std::string_view slot, const Terms& terms) {
  Require(OutputCount(slot) == 0 || OutputCount(slot) == std::ssize(terms), "the output ", slot,
          " has ", OutputCount(slot), " variables, not ", terms.size());
  for (int i = 0; i < std::ssize(terms); ++i) Set(slot, i, terms[i]);
}

GradientContext::GradientContext(const Op& op, Emitter& emitter, Terms result_gradients)
    : OpTerms(op, emitter.known(), emitter, OperandsOf(op)),
      result_gradients_(std::move(result_gradients)),
      given_(op.operands().size()) {}

Term GradientContext::Out(std::string_view slot, int index) const {
  return {emitter(), op_->Output(slot, index)};
}

Term GradientContext::Gradient(std::string_view slot, int index) const {
  const int position = ResultIndex(slot, index);
  return position < 0 ? Term() : result_gradients_[position];
}

void GradientContext::Give(std::string_view slot, int index, Term gradient) {
  RequireInput(*op_, slot);
  if (const int position = OperandIndex(slot, index); position >= 0) given_[position] = gradient;
}

absl::StatusOr<Expansion> Expand(const Op& op, const OpFacts& facts, const BodyRule& body) {
  if (!body && !(op.schema() && op.schema()->body)) return Unsupported(op.type(), " has no body");
  Expansion expansion{.graph = std::make_unique<Graph>(), .last_outer_symbol = 0};
  const absl::Status status = Catching([&] {
    AddArguments(op, facts, expansion);
    Emitter emitter(expansion.graph->top(), expansion.known);
    const ArgumentFacts arguments(expansion);
    BodyContext context(op, arguments, emitter, expansion.operands);
    (body ? body : op.schema()->body)(context);
    expansion.results = context.results();
    for (const Value& result : op.results()) {
      if (!op.Writes(result)) expansion.results[result.index()] = nullptr;
    }
    EndAndPrune(expansion);
    CheckShapeOnly(op, expansion);
  });
  if (status.ok()) return expansion;
  // The checks that a body shares with a shape rule take an unknown rank for a wrong one.
  const auto lacks_rank = [](const Value* value) { return value && !value->type().ranked(); };
  const bool early =
      absl::IsInvalidArgument(status) && std::ranges::any_of(expansion.operands, lacks_rank);
  return early ? Undecided("the rank of an operand is unknown") : status;
}

absl::StatusOr<Expansion> ExpandWidened(const Op& op, const OpFacts& facts, DType least) {
  return Expand(op, WidenedFacts(facts, least));
}

absl::StatusOr<Expansion> ExpandForProgram(const Op& op, const OpFacts& facts) {
  OARLOCK_ASSIGN_OR_RETURN(Expansion narrow, Expand(op, facts));
  if (HasTrait(op, Trait::kRoundsAsStored) ||
      std::ranges::count_if(narrow.graph->top().ops(), RoundsToHalf) < 2)
    return narrow;
  OARLOCK_ASSIGN_OR_RETURN(const Expansion wide, ExpandWidened(op, facts, DType::kF32));
  return Expand(op, facts, [&](BodyContext& body) {
    const auto like = [&](Term x, const Value* model) {
      if (!x || !model || x.dtype() == model->type().dtype()) return x;
      return body.Call("prim.convert", {x}, {{"type", NameOf(model->type().dtype())}});
    };
    const auto measures = [](const Use& use) { return use.user().Is("prim.dim"); };
    std::vector<Value*> operands;
    for (const Use& use : op.operands()) {
      const Value* model = wide.operands[use.index()];
      Term x = body.operand(use.index());
      if (use.ReadsData()) {
        x = like(x, model);
      } else if (model && IsHalf(x.dtype()) && !std::ranges::all_of(model->uses(), measures)) {
        // Its elements may be gone, but its type must fit the others.
        x = body.Call("fill_any_like", {x}, {{"dtype", static_cast<int>(DType::kF32)}});
      }
      operands.push_back(x.get());
    }
    const Terms results = Inline(wide, body, operands);
    for (const Slot& slot : op.signature().outputs) {
      for (uint32_t i = slot.begin; i < slot.begin + slot.size; ++i) {
        if (results[i])
          body.Set(slot.name.str(), i - slot.begin, like(results[i], narrow.results[i]));
      }
    }
  });
}

Terms Inline(const Expansion& expansion, Emitter& emitter, std::span<Value* const> operands) {
  std::vector<Value*> copies(expansion.graph->value_id_bound());
  for (size_t i = 0; i < operands.size(); ++i) {
    if (expansion.operands[i]) copies[expansion.operands[i]->id()] = operands[i];
  }
  for (const Op& op : expansion.graph->top().ops()) {
    if (op.Is(kYield)) break;
    OpSpec spec(op);
    for (OpSpec::Input& slot : spec.inputs) {
      for (Value*& value : slot.values) value = value ? copies[value->id()] : nullptr;
    }
    for (OpSpec::Output& slot : spec.outputs) std::ranges::fill(slot.results, OpSpec::Result());
    AttrList hints;
    std::erase_if(spec.attrs, [&](const Attr& attr) {
      const bool is_hint = op.schema() && !op.schema()->FindDeclared(attr.name.str());
      if (is_hint) hints.push_back(attr);
      return is_hint;
    });
    // The emitter may put the slots in another order.
    const Op& copy = emitter.Emit(std::move(spec), hints).op();
    for (const Slot& slot : op.signature().outputs) {
      for (uint32_t i = 0; i < slot.size; ++i)
        copies[op.results(slot)[i].id()] = copy.Output(slot.name.str(), i);
    }
  }
  Terms results;
  for (const Value* result : expansion.results)
    results.push_back(result ? emitter(copies[result->id()]) : Term());
  return results;
}

absl::Status InferFromBody(ShapeContext& op) {
  Builder::DerivedTypes& cache = Builder(op.op().block().graph()).derived_types();
  std::vector<const void*> key = KeyOf(op.op(), op.facts());
  if (const auto cached = cache.find(key); cached != cache.end()) {
    SetDerived(op, cached->second);
    return absl::OkStatus();
  }
  Builder::DerivedTypes::mapped_type derived;
  auto& [types, constraints] = derived;
  const absl::StatusOr<Expansion> expansion = ExpandAlone(op, constraints);
  if (!expansion.ok())
    return IsUndecided(expansion.status()) ? absl::OkStatus() : expansion.status();
  for (const Value* result : expansion->results) {
    const Type type = result ? result->type() : Type();
    types.push_back(type.ranked() ? type.WithDims(ForOutside(type.dims(), *expansion, kDynamic))
                                  : type);
    const Dims* contents = result ? expansion->known.Contents(*result) : nullptr;
    if (!contents || result != expansion->results[0]) continue;
    op.SetContents(ForOutside(*contents, *expansion, SymbolDim(0)));
    key.clear();
  }
  SetDerived(op, derived);
  if (!key.empty()) cache.emplace(std::move(key), std::move(derived));
  return absl::OkStatus();
}

}  // namespace oarlock
