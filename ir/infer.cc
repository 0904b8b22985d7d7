#include "ir/infer.h"

#include <algorithm>
#include <unordered_map>

#include "ir/builder.h"
#include "ir/dims/equal_names.h"
#include "ir/dims/inputs.h"
#include "ir/program.h"
#include "ir/regions.h"
#include "ir/schema.h"
#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/DenseSet.h"

namespace oarlock {

struct KnownValues::Table {
  struct Entry {
    Tensor data;
    Dims contents;
  };
  std::unordered_map<uint32_t, Entry> entries;  // By value id.

  const Entry* Find(const Value& value) const {
    const auto found = entries.find(value.id());
    return found == entries.end() ? nullptr : &found->second;
  }
};

KnownValues::KnownValues() : table_(std::make_unique<Table>()) {}
KnownValues::KnownValues(KnownValues&&) noexcept = default;
KnownValues& KnownValues::operator=(KnownValues&&) noexcept = default;
KnownValues::~KnownValues() = default;

const Tensor* KnownValues::Data(const Value& value) const {
  const Table::Entry* entry = table_->Find(value);
  return entry && entry->data ? &entry->data : nullptr;
}

const Dims* KnownValues::Contents(const Value& value) const {
  const Table::Entry* entry = table_->Find(value);
  return entry && !entry->contents.empty() ? &entry->contents : nullptr;
}

void KnownValues::Set(const Value& value, Tensor data, Dims contents) {
  if (!data && contents.empty()) {
    table_->entries.erase(value.id());
    return;
  }
  if (!data && std::ranges::none_of(contents, IsSymbol)) {
    data = Tensor::FromInts(value.type().dtype(), value.type().dims(), contents);
  }
  table_->entries[value.id()] = {data.Aligned(), std::move(contents)};
}

const Tensor* KnownValues::Data(const Op& op, int operand) const {
  const Value* value = op.operands()[operand].get();
  return value ? Data(*value) : nullptr;
}

const Dims* KnownValues::Contents(const Op& op, int operand) const {
  const Value* value = op.operands()[operand].get();
  return value ? Contents(*value) : nullptr;
}

namespace {

bool IsSmall(Type type) { return type.IsStatic() && type.size() <= kMaxKnownElements; }

Type TypeOf(const Use* use) { return use && use->get() ? use->get()->type() : Type(); }

class Inference {
 public:
  // Starts from the names that are known to be `equal`, and adds to them.
  Inference(Graph& graph, const InferOptions& options, EqualNames& equal)
      : graph_(graph), builder_(graph), options_(options), given_equal_(equal), equal_(equal) {}

  absl::StatusOr<KnownValues> Run() && {
    FindChangingVariables();
    for (Value* argument : graph_.top().arguments()) InferTopArgument(*argument);
    std::vector<Feedback> state;
    for (Value* argument : graph_.top().arguments()) {
      const Use* next = written_state_.lookup(argument->home());
      if (next && (!options_.strict || options_.any_step))
        state.push_back({argument, argument->type(), next});
    }
    OARLOCK_RETURN_IF_ERROR(InferToFixedPoint(graph_.top(), state));
    for (Block* block : graph_.blocks()) {
      if (block != &graph_.top() && !block->owner() && !options_.strict)
        OARLOCK_RETURN_IF_ERROR(InferBlock(*block));
    }
    return std::move(known_);
  }

 private:
  void FindChangingVariables() {
    for (const Use& use : graph_.top().yield().Inputs(kStateSlot)) {
      if (use.get()) written_state_[use.get()->home()] = &use;
    }
    if (!graph_.HasHad(std::mem_fn(&Signature::HidesAlias))) return;
    for (const Block* block : graph_.blocks()) {
      for (const Op& op : block->ops()) {
        if (!op.HidesAlias()) continue;
        for (const Use& use : op.operands()) {
          if (use.get()) aliased_.insert(use.get()->home());
        }
        for (const Value& result : op.results()) aliased_.insert(result.home());
      }
    }
  }

  void SetType(Value& value, Type type) {
    const auto anonymous = [](Dim dim) { return !MustEqual(dim, dim); };
    type = equal_.Apply(type);
    if (!type.dense()) {
      type = WithoutSymbols(type);  // The elements of an array need not agree.
    } else if (!type.IsStatic() && std::ranges::any_of(type.dims(), anonymous)) {
      Dims dims = type.dims();
      for (Dim& dim : dims) dim = anonymous(dim) ? builder_.NewSymbol() : dim;
      type = type.WithDims(dims);
    }
    builder_.SetType(value, type);
  }

  void InferTopArgument(Value& argument) {
    const Tensor& weight = argument.home()->weight();
    const bool written = written_state_.contains(argument.home());
    if (argument.kind() != ValueKind::kState) return SetType(argument, argument.type());
    // An earlier inference may have widened the type of what is written.
    if (!weight || weight.rows)
      return SetType(argument, written ? argument.home()->type() : argument.type());
    SetType(argument, Type(weight.dtype(), weight.dims()));
    if (IsSmall(argument.type()) && weight.lod.empty() && !written &&
        !aliased_.contains(argument.home())) {
      known_.Set(argument, weight, {});
    }
  }

  absl::Status InferBlock(const Block& block) {
    // A region may never run, so its constraints hold only inside it.
    const bool top = &block == &graph_.top();
    ConstraintScope scope(/*nested=*/!top);
    std::vector<Constraint>& constraints = scope.constraints();
    if (top) equal_ = given_equal_;  // An earlier round saw only the first step's state.
    size_t learnt = 0;
    for (Op& op : block.ops()) {
      if (op.Is(kUndef)) {
        for (Value& result : op.results()) SetType(result, Type());
      } else if (ControlRegions(op).empty()) {
        const absl::Status status = op.regions().empty() ? InferOp(op) : InferFusion(op);
        if (options_.on_op) options_.on_op(op, status);
        // A region may never run; if it does, the executor applies the rule again.
        if (!status.ok() && options_.strict && !block.owner())
          return InContext(status, Describe(op));
      } else {
        OARLOCK_RETURN_IF_ERROR(InferRegions(op));
      }
      for (; top && learnt < constraints.size(); ++learnt) {
        constraints[learnt].op = &op;
        equal_.Learn(constraints[learnt]);
      }
    }
    if (top && options_.constraints) {
      *options_.constraints = given_equal_.constraints();
      std::ranges::copy_if(
          constraints, std::back_inserter(*options_.constraints), [](const Constraint& constraint) {
            return FollowsFromNames(constraint.a) && FollowsFromNames(constraint.b);
          });
    }
    return absl::OkStatus();
  }

  // Whether the types that the op's results have from the file are all that can be known of them.
  // Paddle declares a rank even where it cannot know one, and derives later declarations from that.
  bool GoesByDeclaration(const Op& op) const {
    if (op.Is("feed")) return true;
    if (options_.strict || (op.schema() && op.schema()->infer)) return false;
    return graph_.info().dialect == ProgramInfo::kPir ||
           std::ranges::none_of(op.operands(), [](const Use& use) {
             return TypeOf(&use).dense() && !TypeOf(&use).ranked();
           });
  }

  // For a result that no rule gives. An element type does not depend on sizes, so it is kept.
  Type Fallback(const Op& op, const Value& result, bool declared) const {
    const Type old = result.type();
    if (declared || (!options_.strict && (!old || !op.Writes(result)))) return old;
    if (!op.Writes(result)) return {};
    return Type::Unranked(old ? old.kind() : TypeKind::kDense,
                          options_.strict ? DType::kUnknown : old.dtype());
  }

  absl::Status InferOp(Op& op) {
    absl::Status status = ApplyShapeRule(op, known_, types_, contents_);
    const bool declared = GoesByDeclaration(op);
    bool small = true;
    for (Value& result : op.results()) {
      if (!result.home()) continue;
      const Type type = types_[result.index()];
      SetType(result, type ? type : Fallback(op, result, declared));
      small &= IsSmall(type) && !aliased_.contains(result.home());
      if (revisiting_) known_.Set(result, {}, {});
    }
    if (small) FollowElements(op);
    return status;
  }

  void PassOn(const Value& from, Value& to) {
    SetType(to, from.type());
    const Tensor* data = aliased_.contains(to.home()) ? nullptr : known_.Data(from);
    if (data || revisiting_) known_.Set(to, data ? *data : Tensor(), {});
  }

  absl::Status InferFusion(Op& op) {
    const Block& region = *op.regions()[0];
    for (Value* argument : region.arguments()) PassOn(*OperandOf(*argument)->get(), *argument);
    absl::Status status;
    for (Op& inner : region.ops()) {
      if (inner.Is(kYield)) break;
      const absl::Status own = InferOp(inner);
      if (!own.ok()) status.Update(InContext(own, inner.type().str()));
    }
    PassOn(*region.yield().Input(kOutputsSlot), op.results()[0]);
    return status;
  }

  void FollowElements(const Op& op) {
    // OpView::Contents shows the lowest integers as another number, which must not become a result.
    const auto stands_in = [](Dim value) { return !IsSymbol(value) && value < INT32_MIN; };
    if (!contents_.empty() && std::ranges::none_of(contents_, stands_in)) {
      for (const Value& result : op.results()) {
        if (IsInteger(result.type().dtype()) && result.type().size() == std::ssize(contents_)) {
          return known_.Set(result, {}, contents_);
        }
      }
    }
    if (!options_.evaluate || op.results().empty() || !op.IsPure()) return;
    std::vector<Tensor> operands;
    for (const Use& use : op.operands()) {
      const Tensor* data = known_.Data(op, use.index());
      if (use.get() && !data && (use.ReadsData() || !use.get()->type().IsStatic())) return;
      operands.push_back(data ? *data : Tensor());
    }
    if (HasTrait(op, Trait::kSetsLod)) return;
    // A failure here is the run's to report, if the run gets this far.
    const absl::StatusOr<std::vector<Tensor>> results = options_.evaluate(op, operands);
    if (!results.ok()) return;
    for (const Value& result : op.results()) {
      if (result.home()) known_.Set(result, (*results)[result.index()], {});
    }
  }

  // A value that a loop or a step feeds back: `argument` holds `initial` first and `next`
  // afterwards.
  struct Feedback {
    Value* argument;
    Type initial;
    const Use* next;
  };

  absl::Status InferRegions(Op& op) {
    const bool understood =
        op.regions().size() == 1 && (HasTrait(op, Trait::kLoop) || HasTrait(op, Trait::kBranch));
    const bool by_declaration = GoesByDeclaration(op);
    for (Value& result : op.results()) {
      if (result.home() && op.SlotOf(result).kind != SlotKind::kRegion) {
        const Type declared = result.home()->type();
        SetType(result, understood && declared.kind() == TypeKind::kScopes
                            ? declared
                            : Fallback(op, result, by_declaration));
      }
    }
    for (size_t i = 0; i < op.regions().size(); ++i)
      OARLOCK_RETURN_IF_ERROR(InferRegion(op, i, understood));
    if (understood && HasTrait(op, Trait::kGradientRegion)) {
      for (const GradientLink& link : GradientLinks(op)) {
        const Type inner = link.bound ? widest_[link.bound] : TypeOf(link.yielded);
        SetType(*link.result, Join(TypeOf(link.input), inner));
      }
    }
    return absl::OkStatus();
  }

  absl::Status InferRegion(Op& op, size_t index, bool understood) {
    Block& body = *op.regions()[index];
    const std::span<Use> operands = op.RegionOperands(index);
    const std::span<Use> yielded = body.yield().Inputs(kCarriedSlot);
    const bool repeats = !understood || HasTrait(op, Trait::kLoop);
    std::vector<Feedback> feedback;
    for (Value* argument : body.arguments()) {
      const int i = argument->index();
      if (argument->kind() == ValueKind::kSaved) {
        const Block* forward = body.forward();
        const Use* saved = forward ? FindYielded(*forward, kSavedSlot, argument->name()) : nullptr;
        SetType(*argument, saved ? WithoutSymbols(TypeOf(saved)) : argument->type());
      } else if (argument->kind() == ValueKind::kCarried && repeats) {
        feedback.push_back({argument, TypeOf(&operands[i]), &yielded[i]});
      } else if (argument->kind() != ValueKind::kBound && understood) {
        SetType(*argument, TypeOf(&operands[i]));
        const Tensor* data = known_.Data(op, operands[i].index());
        const Dims* contents = known_.Contents(op, operands[i].index());
        known_.Set(*argument, data ? *data : Tensor(), contents ? *contents : Dims());
      } else if (argument->kind() != ValueKind::kBound && op.schema()) {
        SetType(*argument, TypeOf(&operands[i]));
      } else if (argument->kind() != ValueKind::kBound) {
        // An unknown op may show its region something else under the name, as `recurrent` does.
        const Type outer = TypeOf(&operands[i]);
        SetType(*argument, graph_.info().dialect == ProgramInfo::kPir
                               ? outer
                               : Type::Unranked(outer.kind(), outer.dtype()));
      }
    }
    if (understood) {
      for (const BoundLink& link : BoundLinks(op)) {
        feedback.push_back(
            {link.argument, Join(TypeOf(link.initial), TypeOf(link.output)), link.next});
      }
    }
    OARLOCK_RETURN_IF_ERROR(InferToFixedPoint(body, feedback));
    for (size_t i = 0; i < yielded.size(); ++i) {
      SetType(op.RegionResults(index)[i], repeats
                                              ? widest_[body.arguments()[i]]
                                              : Join(TypeOf(&operands[i]), TypeOf(&yielded[i])));
    }
    return absl::OkStatus();
  }

  // Types only widen, and an inner loop resumes from what it reached before, so that nesting does
  // not multiply the rounds.
  absl::Status InferToFixedPoint(const Block& body, std::span<const Feedback> feedback) {
    for (const Feedback& value : feedback)
      widest_[value.argument] = Join(widest_[value.argument], value.initial);
    for (bool again = true; again;) {
      for (const Feedback& value : feedback) SetType(*value.argument, widest_[value.argument]);
      OARLOCK_RETURN_IF_ERROR(InferBlock(body));
      again = false;
      for (const Feedback& value : feedback) {
        Type& widest = widest_[value.argument];
        const Type wider =
            widest ? Join(widest, TypeOf(value.next)) : WithoutSymbols(TypeOf(value.next));
        if (std::exchange(widest, wider) == wider) continue;
        SetType(*value.argument, wider);
        again |= value.argument->HasUses();
      }
      revisiting_ |= again;
    }
    return absl::OkStatus();
  }

  Graph& graph_;
  Builder builder_;
  const InferOptions& options_;
  const EqualNames given_equal_;
  EqualNames& equal_;
  KnownValues known_;
  llvm::DenseMap<const Variable*, const Use*> written_state_;  // With its last value.
  llvm::DenseSet<const Variable*> aliased_;  // Their elements may change behind the graph's back.
  llvm::DenseMap<const Value*, Type> widest_;
  bool revisiting_ = false;
  std::vector<Type> types_;
  Dims contents_;
};

}  // namespace

absl::StatusOr<KnownValues> InferTypes(Graph& graph, const InferOptions& options) {
  const std::vector<Value*> inputs = ProgramInputs(graph);
  const std::vector<Type> named = NamedTypes(inputs);
  for (size_t i = 0; i < inputs.size(); ++i) Builder(graph).SetType(*inputs[i], named[i]);
  EqualNames equal(named);
  absl::StatusOr<KnownValues> known = Inference(graph, options, equal).Run();
  // The ops before the one that requires an equality have not seen it yet.
  if (!known.ok() || equal.constraints().empty()) return known;
  return Inference(graph, options, equal).Run();
}

const Tensor* ConstantWeight(const Value& value) {
  if (value.kind() == ValueKind::kCaptured) {
    const Use* operand = OperandOf(value);
    return operand && operand->get() ? ConstantWeight(*operand->get()) : nullptr;
  }
  if (value.kind() != ValueKind::kState || !value.home()->weight()) return nullptr;
  // Most that are written are updated by one of their readers, which saves the search below.
  for (const Use& use : value.uses()) {
    if (RoleOf(use.user()) != Role::kOptimizer && use.user().results().size() > 8) continue;
    for (const Value& result : use.user().results()) {
      if (result.home() == value.home() && use.user().Writes(result)) return nullptr;
    }
  }
  for (const Use& use : value.block().yield().Inputs(kStateSlot)) {
    if (use.get() && use.get()->home() == value.home()) return nullptr;
  }
  return &value.home()->weight();
}

}  // namespace oarlock
