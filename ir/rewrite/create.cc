// New ops, constants and weights.
#include <algorithm>
#include <cmath>
#include <cstring>

#include "ir/emitter.h"
#include "ir/regions.h"
#include "ir/rewrite/complete.h"
#include "ir/rewrite/state.h"
#include "ir/schema.h"
#include "ir/user_ops.h"
#include "llvm/ADT/STLExtras.h"

namespace oarlock {
namespace {

constexpr int64_t kMaxEvaluatedElements = 1 << 16;

class ConstantFacts : public OpFacts {
 public:
  ConstantFacts(const Op& op, Rewriter& rewriter) {
    for (const Use& use : op.operands()) {
      const Type type = use.get() ? use.get()->type() : Type();
      const bool small = type.IsStatic() && type.size() <= kMaxKnownElements;
      data_.push_back(small ? rewriter.Constant(*use.get()).Aligned() : Tensor());
    }
  }
  const Tensor* Data(const Op&, int operand) const override {
    return data_[operand] ? &data_[operand] : nullptr;
  }

 private:
  std::vector<Tensor> data_;
};

// As Paddle keeps them, so that the text form can leave the names out.
template <typename Slots>
void SortSlots(Slots& slots) {
  std::ranges::stable_sort(slots, {}, [](const auto& slot) {
    const bool derived = slot.kind > SlotKind::kNames;
    return std::pair(derived, derived ? "" : slot.name.str());
  });
}

void AddWhatTheSchemaImplies(OpSpec& spec, const Schema& schema) {
  AddResults(spec, schema);
  for (const Attr& attr : schema.defaults) {
    if (!FindAttr(spec.attrs, attr.name.str())) spec.attrs.push_back(attr);
  }
}

// What belongs to one value (the mark of the loss, op_role_var) is left for Replace to move.
void AddBookkeeping(OpSpec& spec, const Op& source) {
  for (const Attr& attr : source.stored_attrs()) {
    const std::string_view name = attr.name.str();
    if (!IsBookkeeping(name) || name == "op_role_var" || name == "@extra" ||
        FindAttr(spec.attrs, name))
      continue;
    spec.attrs.push_back(attr);
    if (name != "op_role") continue;
    for (int64_t& role : spec.attrs.back().value.ints) role &= ~kLossRole;
  }
}

// What is built beside a derived op is none itself. A transaction builds at the end of the program,
// and only then moves a forward op to its place.
bool BelongsWith(const OpSpec& spec, const Op& neighbour, bool in_transaction) {
  const auto has_role = [](const Value* value) {
    return value && value->op() && (RoleBits(*value->op()) & ~kLossRole) &&
           !IsDerived(*value->op());
  };
  const auto reads_one = [&](const OpSpec::Input& slot) {
    return llvm::any_of(slot.values, has_role);
  };
  return !IsDerived(neighbour) &&
         (!in_transaction || RoleBits(neighbour) == 0 || llvm::any_of(spec.inputs, reads_one));
}

bool IsSplat(const Tensor& tensor) {
  const size_t width = SizeOf(tensor.dtype());
  return tensor.size() > 0 &&
         std::memcmp(tensor.data(), tensor.data() + width, tensor.byte_size() - width) == 0;
}

std::optional<OpSpec> FillSpec(const Tensor& tensor, Goal goal) {
  const Tensor first(tensor.dtype(), {}, tensor.shared_data());
  const std::vector<double> values = first.ToDoubles();
  // Paddle reads the value as a double, and OpenVINO as an f32.
  const double exact_integers = std::ldexp(1, goal == Goal::kRun ? 53 : 24);
  if (values.empty() || (IsInteger(tensor.dtype()) && std::abs(values[0]) >= exact_integers))
    return std::nullopt;
  OpSpec spec("fill_constant");
  spec.Attr("shape", AttrValue(tensor.dims()).As(AttrKind::kLongs)).Attr("value", values[0]);
  return spec;
}

std::optional<OpSpec> AssignSpec(const Tensor& tensor) {
  OpSpec spec("assign_value");
  spec.Attr("shape", tensor.dims());
  switch (tensor.dtype()) {
    case DType::kF32:
      return spec.Attr("fp32_values", tensor.ToDoubles());
    case DType::kBool:
      return spec.Attr("bool_values", tensor.ToInts());
    case DType::kI32:
      return spec.Attr("int32_values", tensor.ToInts());
    case DType::kI64:
      return spec.Attr("int64_values", AttrValue(tensor.ToInts()).As(AttrKind::kLongs));
    default:
      return std::nullopt;
  }
}

// Absent unless some source has it.
Flag Combine(std::span<const Flag> flags, bool need_all) {
  if (std::ranges::count(flags, Flag::kAbsent) == std::ssize(flags)) return Flag::kAbsent;
  const auto set = std::ranges::count(flags, Flag::kTrue);
  return (need_all ? set == std::ssize(flags) : set > 0) ? Flag::kTrue : Flag::kFalse;
}

Flags FlagsFrom(std::span<const Variable* const> sources) {
  std::vector<Flag> parameters;
  std::vector<Flag> stops;
  for (const Variable* source : sources) {
    parameters.push_back(source->flags().is_parameter);
    stops.push_back(source->flags().stop_gradient);
  }
  return {Flag::kTrue, Combine(parameters, false), Combine(stops, true)};
}

JitInfo JitInfoFrom(std::string_view name, std::span<const Variable* const> sources,
                    std::span<const JitInfo> known) {
  std::vector<Flag> stops;
  std::vector<Flag> trainable;
  for (const JitInfo& info : known) {
    if (std::ranges::find(sources, info.name, &Variable::name) == sources.end()) continue;
    stops.push_back(info.stop_gradient);
    trainable.push_back(info.trainable);
  }
  // jit.load needs stop_gradient of every weight.
  return {std::string(name), std::nullopt, stops.empty() ? Flag::kTrue : Combine(stops, true),
          Combine(trainable, false)};
}

}  // namespace

Op& Rewriter::Insert(Op& before, const OpSpec& spec) {
  BeginEdit();
  State& state = *state_;
  Op& op = builder_.Insert(before.block(), &before, spec);
  builder_.SetOrigin(op, state.rewrite.number);
  record_->SetSite(op, record_->SiteOf(state.root ? *state.root : before));
  state.created.push_back(&op);
  Touch(&op);
  return op;
}

void Rewriter::CompleteResult(Op& op, Value& result, Type inferred) {
  if (!result.type())
    builder_.SetType(result, inferred ? inferred : Type::Unranked(TypeKind::kDense));
  if (!state_->fresh.contains(&result)) return;
  builder_.declaration(*result.home()).type = WithoutSymbols(result.type());
  state_->maybe_dead.push_back(&op);
}

Op& Rewriter::Create(Op& before, OpSpec spec) {
  State& state = *state_;
  if (const Schema* schema = ResolveType(spec, graph())) {
    AddWhatTheSchemaImplies(spec, *schema);
    DeriveAttrs(spec, graph());
    if (goal() <= Goal::kUnstated) AddWhatTheGradientNeeds(spec, *schema);
  }
  const Op* neighbour = before.Is(kYield) && before.previous() ? before.previous() : &before;
  if (spec.type != kUndef && (state.root || BelongsWith(spec, *neighbour, state.rewrite.whole)))
    AddBookkeeping(spec, state.root ? *state.root : *neighbour);
  SortSlots(spec.inputs);
  SortSlots(spec.outputs);
  const uint32_t first_fresh = graph().variable_id_bound();
  for (OpSpec::Output& slot : spec.outputs) {
    for (OpSpec::Result& result : slot.results) {
      if (result.home) continue;
      result.home = &builder_.AddFreshVariable(before.block(), StemOf(spec.type),
                                               {.source = Declaration::kImplied});
    }
  }
  Op& op = Insert(before, spec);
  std::vector<Type> types;
  Dims contents;
  const absl::Status status = ApplyShapeRule(op, ConstantFacts(op, *this), types, contents);
  if (!status.ok() && state.root)
    state.fault = absl::StrCat("the new ", op.type(), " is invalid: ", status.message());
  for (Value& result : op.results()) {
    if (result.home()->id() >= first_fresh) state.fresh.insert(&result);
    if (!op.Is(kUndef)) CompleteResult(op, result, types[result.index()]);
  }
  state.maybe_overwriting.insert(&op);
  return op;
}

Value& Rewriter::Create(OpSpec spec) {
  OARLOCK_CHECK(state_->root && !state_->root->erased());
  AddResultIfUnknown(spec, graph());
  Value* result = MainResult(Create(*state_->root, std::move(spec)));
  OARLOCK_CHECK(result);
  return *result;
}

std::optional<OpSpec> ConstantSpec(const Tensor& tensor, Goal goal) {
  if (!tensor.lod.empty() || tensor.rows || tensor.size() == 0) return std::nullopt;
  const DType dtype = tensor.dtype();
  using enum DType;
  const bool fillable = llvm::is_contained({kF16, kBF16, kF32, kF64, kI32, kI64, kBool}, dtype);
  std::optional<OpSpec> spec = fillable && IsSplat(tensor) ? FillSpec(tensor, goal) : std::nullopt;
  if (!spec && tensor.size() <= kMaxKnownElements) spec = AssignSpec(tensor);
  if (spec)
    spec->Attr("dtype", static_cast<int>(dtype)).Out("Out", nullptr, Type(dtype, tensor.dims()));
  return spec;
}

Value& AddWeight(Graph& graph, std::string_view stem, const Tensor& tensor, Flags flags) {
  Builder builder(graph);
  const Type type(tensor.dtype(), tensor.dims());
  Variable& variable = builder.AddFreshVariable(graph.top(), stem, {type, flags});
  builder.details(variable).weight = tensor;
  if (auto& known = builder.info().jit_info) {
    // jit.load needs stop_gradient of every weight.
    const bool trained = variable.is_parameter() && !variable.stop_gradient();
    const auto flag = [](bool set) { return set ? Flag::kTrue : Flag::kFalse; };
    known->push_back({std::string(variable.name()), std::nullopt, flag(!trained),
                      variable.is_parameter() ? flag(trained) : Flag::kAbsent});
  }
  return builder.AddArgument(graph.top(), ValueKind::kState, variable, type);
}

Value* Rewriter::CreateConstant(const Tensor& tensor) {
  std::optional<OpSpec> spec = ConstantSpec(tensor, goal());
  if (!spec) return nullptr;
  Value& value = Create(*std::move(spec));
  state_->constants[&value] = tensor;
  return &value;
}

Value* Rewriter::CreateWeight(Tensor tensor, std::span<const Value* const> sources,
                              std::string_view name) {
  State& state = *state_;
  Block& block = state.root ? state.root->block() : graph().top();
  for (const Op* owner = block.owner(); owner; owner = owner->block().owner()) {
    if (!HasEditableArguments(*owner)) return nullptr;
  }
  BeginEdit();
  std::vector<const Variable*> weights;
  for (const Value* source : sources) {
    if (source && source->home()->persistable()) weights.push_back(source->home());
  }
  constexpr std::string_view kSuffix = ".folded";
  const std::string_view stem = weights.empty() ? "constant" : weights[0]->name();
  const std::string derived = absl::StrCat(stem.substr(0, stem.find(kSuffix)), kSuffix);
  Value* value = state.weights.emplace_back(
      &AddWeight(graph(), name.empty() ? derived : name, tensor, FlagsFrom(weights)));
  Variable& variable = *value->home();
  state.rewrite.weights.push_back(&variable);
  if (auto& known = builder_.info().jit_info)
    known->back() =
        JitInfoFrom(variable.name(), weights, std::span(*known).first(known->size() - 1));
  if (&block != &graph().top()) {
    value = state.weight_arguments.emplace_back(
        &builder_.AddArgument(block, ValueKind::kCaptured, variable, value->type()));
  }
  state.constants[value] = std::move(tensor);
  return value;
}

Tensor Rewriter::Constant(const Value& value) {
  auto& constants = state_->constants;
  if (const auto known = constants.find(&value); known != constants.end()) return known->second;
  if (value.kind() == ValueKind::kCaptured) {
    const Use* operand = IsEditable(value.block()) ? OperandOf(value) : nullptr;
    return operand && operand->get() ? Constant(*operand->get()) : Tensor();
  }
  const Op* op = value.op();
  if (!op) {
    const Tensor* weight = goal() == Goal::kTraining ? nullptr : ConstantWeight(value);
    return constants[&value] = weight && weight->lod.empty() && !weight->rows ? *weight : Tensor();
  }
  const Type type = value.type();
  if (!op->operands().empty() || !evaluator() || !type.IsStatic() ||
      type.size() > kMaxEvaluatedElements || !op->IsPure()) {
    return {};
  }
  // Data-parallel training finds the op that seeds the loss's gradient, and changes its value.
  if (goal() != Goal::kRun && (RoleBits(*op) & kLossRole)) return {};
  const absl::StatusOr<std::vector<Tensor>> results = evaluator()(*op, {});
  return constants[&value] = results.ok() ? (*results)[value.index()] : Tensor();
}

}  // namespace oarlock
