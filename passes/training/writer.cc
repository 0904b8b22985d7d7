#include "passes/training/writer.h"

#include <algorithm>

#include "ir/edit/regions.h"
#include "ir/program.h"
#include "ir/regions.h"
#include "llvm/ADT/STLExtras.h"
#include "passes/training/flow.h"

namespace oarlock {
namespace {

Type IndexType() { return {DType::kI64, {1}}; }

OpSpec ZeroIndex() {
  return OpSpec("fill_constant")
      .Attr("shape", Dims{1})
      .Attr("dtype", static_cast<int>(DType::kI64))
      .Attr("force_cpu", true);
}

OpSpec WriteSpec(Value& array, Value& index, Value& element) {
  OpSpec spec("write_to_array");
  spec.In("X", &element).In("I", &index).Out("Out", array.home(), array.type());
  spec.inputs.push_back({"Out", SlotKind::kKept, {&array}});
  return spec;
}

Op& MarkDerived(Builder& builder, Op& op, int64_t role) {
  if (op.Is(kUndef) || op.Is(kYield)) return op;
  OpSpec spec(op);
  spec.Attr("op_role", static_cast<int>(role)).Attr("op_namescope", std::string(kDerivedScope));
  std::erase_if(spec.attrs, [](const Attr& attr) { return attr.name == "op_callstack"; });
  builder.SetAttrs(op, spec.attrs);
  return op;
}

// Of the op of the top block that holds the region.
Op& OutermostOwner(const Block& region) {
  return region.owner()->block().owner() ? OutermostOwner(region.owner()->block())
                                         : *region.owner();
}

bool IsInLoop(const Block& block) {
  return block.owner() &&
         (HasTrait(*block.owner(), Trait::kLoop) || IsInLoop(block.owner()->block()));
}

Value& ArgumentAt(const Block& region, const Variable* home) {
  return **std::ranges::find(region.arguments(), home, &Value::home);
}

Use& YieldedAt(const Block& region, const Variable* home) {
  return region.yield().Inputs(kCarriedSlot)[ArgumentAt(region, home).index()];
}

Value& ResultAt(const Block& region, const Variable* home) {
  return region.owner()->RegionResults()[ArgumentAt(region, home).index()];
}

// Has the region, and those around it, carry these values of the top block.
void CarryInto(Rewriter& rewriter, Block& region, std::span<Value* const> initial) {
  Block& outer = region.owner()->block();
  ArgumentEdit edit{.carry = {initial.begin(), initial.end()}};
  if (outer.owner()) {
    CarryInto(rewriter, outer, initial);
    for (Value*& value : edit.carry) value = &ArgumentAt(outer, value->home());
  }
  rewriter.EditArguments(*region.owner(), edit);
  if (!outer.owner()) return;
  for (const Value* value : initial)
    rewriter.SetOperand(YieldedAt(outer, value->home()), &ResultAt(region, value->home()));
}

// Where the value has just been computed.
Op& After(const Value& value) {
  Op* op = value.op() ? value.op()->next() : &value.block().ops().front();
  while (op->Is("feed")) op = op->next();
  return *op;
}

// The value that an argument only hands on.
Value& Outer(Value& value) {
  const bool same =
      value.kind() == ValueKind::kCaptured ||
      (value.kind() == ValueKind::kCarried && !HasTrait(*value.block().owner(), Trait::kLoop));
  return same ? Outer(*OperandOf(value)->get()) : value;
}

}  // namespace

Counters AddCounters(Rewriter& rewriter, std::span<Block* const> regions) {
  Counters counters;
  Builder& builder = rewriter.Edit();
  for (Block* region : regions) {
    if (!IsInLoop(*region)) continue;
    Variable* home = counters[region] = &builder.AddFreshVariable(
        rewriter.graph().top(), "runs", {IndexType(), {.stop_gradient = Flag::kTrue}});
    Op& zero = rewriter.Create(OutermostOwner(*region), ZeroIndex().Out("Out", home));
    CarryInto(rewriter, *region, std::array{MarkDerived(builder, zero, 0).Output("Out")});
    OpSpec next("increment");
    next.In("X", &ArgumentAt(*region, home)).Attr("step", 1.0).Out("Out", home, IndexType());
    Op& increment = MarkDerived(builder, builder.Insert(*region, &region->yield(), next), 0);
    rewriter.SetOperand(YieldedAt(*region, home), increment.Output("Out"));
  }
  return counters;
}

BackwardWriter::BackwardWriter(Rewriter& rewriter, KnownValues& known, Op& end,
                               const Counters& counters)
    : rewriter_(rewriter),
      known_(known),
      end_(end),
      start_(rewriter.Edit().Insert(end.block(), &end, OpSpec("gradients.start"))),
      counters_(counters),
      first_variable_(rewriter.graph().variable_id_bound()) {
  Open(end.block(), &end.block());
}

std::vector<Op*> BackwardWriter::ForwardOps() const {
  std::vector<Op*> ops;
  for (Op* op = &end_.block().ops().front(); op != &start_; op = op->next()) ops.push_back(op);
  return ops;
}

void BackwardWriter::Open(Block& block, const Block* forward) {
  const auto insert = [this, frame = frames_.size()](OpSpec spec) -> Op& {
    return Insert(frame, std::move(spec));
  };
  frames_.emplace_back(&block, forward, std::make_unique<Emitter>(block.graph(), insert, known_));
}

Op& BackwardWriter::PlaceIn(size_t frame) const {
  if (frame + 1 < frames_.size()) return *frames_[frame + 1].block->owner();
  return frame == 0 ? end_ : frames_[frame].block->yield();
}

Op& BackwardWriter::Insert(size_t frame, OpSpec spec) {
  for (OpSpec::Input& slot : spec.inputs) {
    for (Value*& value : slot.values) value = value ? &Local(frame, *value) : nullptr;
  }
  return rewriter_.Create(PlaceIn(frame), std::move(spec));
}

std::vector<Op*> BackwardWriter::Apart(llvm::function_ref<void(Emitter&)> build) {
  std::vector<Op*> ops;
  const auto insert = [&](OpSpec spec) -> Op& {
    return *ops.emplace_back(&Insert(frames_.size() - 1, std::move(spec)));
  };
  Emitter own(rewriter_.graph(), insert, known_);
  build(own);
  return ops;
}

Value& BackwardWriter::Like(Value& value, const Value& original) {
  if (&value == &original) return value;
  rewriter_.Edit().SetType(value, original.type());
  const Tensor* data = known_.Data(original);
  const Dims* contents = known_.Contents(original);
  if (data || contents) known_.Set(value, data ? *data : Tensor(), contents ? *contents : Dims());
  return value;
}

Value& BackwardWriter::Local(size_t frame, Value& value) {
  Block& block = *frames_[frame].block;
  if (&value.block() == &block) return value;
  if (Value* known = frames_[frame].locals.lookup(&value)) return *known;
  Value* source = &Outer(value);
  const size_t reverse =
      std::ranges::find(frames_, &source->block(), &Frame::forward) - frames_.begin();
  if (reverse > 0 && reverse <= frame)
    source =
        reverse == frame && source == &value ? &Recall(frame, value) : &Local(reverse, *source);
  Value& local = Like(Reach(rewriter_, *source, block), *source);
  return *(frames_[frame].locals[&value] = &local);
}

// In the reverse of the region that computed the value.
Value& BackwardWriter::Recall(size_t frame, Value& value) {
  const Op* op = value.op();
  if (op && op->operands().empty() && op->IsPure() && !op->Is(kUndef)) {
    OpSpec again(*op);
    for (OpSpec::Output& slot : again.outputs) std::ranges::fill(slot.results, OpSpec::Result());
    return Like(Insert(frame, std::move(again)).results()[value.index()], value);
  }
  Require(value.type().dense(), "its gradient needs ", value.name(), ", which is no dense tensor");
  Builder& builder = rewriter_.Edit();
  Block& region = value.block();
  const Variable* counter = counters_.lookup(&region);
  // Only the shape of such a value counts, and Paddle cannot copy it, since it has no elements.
  if (op && op->SlotOf(value).name == "XShape" && op->Input("X")) {
    Emitter& emitter = *frames_[frame].emitter;
    const Term zeros = emitter.Call("fill_zeros_like", {emitter(op->Input("X"))});
    const OpSpec flat = OpSpec("reshape2").In("X", zeros.get()).Attr("shape", Dims{-1});
    return Like(*emitter.Emit(flat)["XShape"].get(), value);
  }
  const Type type = counter ? value.type().WithKind(TypeKind::kArray) : value.type();
  Variable& home = builder.AddFreshVariable(end_.block(), absl::StrCat(value.name(), ".tape"),
                                            {WithoutSymbols(type)});
  const OpSpec undef = OpSpec(kUndef).Out("Out", &home, type);
  Value& empty = builder.Insert(end_.block(), &OutermostOwner(region), undef).results()[0];
  const OpSpec write = counter ? WriteSpec(empty, ArgumentAt(region, counter), value)
                               : OpSpec("assign").In("X", &value).Out("Out", &home, type);
  tapes_[&region].push_back(
      {&empty, &MarkDerived(builder, builder.Insert(region, &After(value), write), 0)});
  if (!counter) return Like(Reach(rewriter_, empty, *frames_[frame].block), value);
  OpSpec read("read_from_array");
  read.In("X", &empty).In("I", frames_[frame].position).Out("Out");
  return Like(Insert(frame, std::move(read)).results()[0], value);
}

// A region overwrites what it carries, so that has to be a copy. An array is handed over.
Value& BackwardWriter::Carry(Term value, Type type) {
  Builder& builder = rewriter_.Edit();
  Value& local = Local(*value.get());
  if (type.kind() == TypeKind::kArray && local.kind() != ValueKind::kCaptured) return local;
  Variable& home = builder.AddFreshVariable(*frames_.back().block, "carried", {});
  named_.insert(&home);
  Value& copy = *emitter().Emit(OpSpec("assign").In("X", &local).Out("Out", &home)).main().get();
  builder.SetType(copy, type);
  return copy;
}

// The step of a loop also gives the next condition, last.
Terms BackwardWriter::Region(const Block* forward, bool loop, Term condition, const Terms& initial,
                             std::span<const Type> types, Step step) {
  Require(std::ssize(frames_) < kMaxNesting, "blocks would be nested too deep");
  std::vector<Value*> carried;
  for (const auto [value, type] : llvm::zip_equal(initial, types)) {
    Value* own = &Carry(value, type);
    if (std::ranges::count(carried, own->home(), &Value::home) > 0) {
      OpSpec copy = OpSpec("assign").In("X", own);
      own = Insert(frames_.size() - 1, std::move(copy)).Output("Out");
    }
    carried.push_back(own);
  }
  Value& test =
      loop ? *carried.emplace_back(&Carry(condition, condition.type())) : Local(*condition.get());
  Block& region = AddRegion(rewriter_, PlaceIn(frames_.size() - 1), loop, test, carried);
  Open(region, forward);
  const std::vector<Value*> arguments(region.arguments().begin(), region.arguments().end());
  Terms present;
  for (size_t i = 0; i < initial.size(); ++i) present.push_back(emitter()(arguments[i]));
  const Terms next = step(present);
  for (const auto [argument, term] : llvm::zip_equal(arguments, next)) {
    Value* value = &Local(*term.get());
    if (value->home() != argument->home())
      value =
          emitter().Emit(OpSpec("assign").In("X", value).Out("Out", argument->home())).main().get();
    rewriter_.SetOperand(region.yield().Inputs(kCarriedSlot)[argument->index()], value);
  }
  frames_.pop_back();
  Terms results;
  for (Value& result : region.owner()->RegionResults().first(initial.size()))
    results.push_back(emitter()(&result));
  return results;
}

Terms BackwardWriter::Reverse(const Op& forward, const Terms& initial, std::span<const Type> types,
                              Step step) {
  const Block& region = *forward.regions()[0];
  const Variable* counter = counters_.lookup(&region);
  Value* before = counter ? OperandOf(ArgumentAt(region, counter))->get() : nullptr;
  if (!HasTrait(forward, Trait::kLoop)) {
    return Region(&region, false, emitter()(forward.Input("Cond")), initial, types,
                  [&](const Terms& carried) {
                    frames_.back().position = before;
                    return step(carried);
                  });
  }
  const auto goes_on = [&](Term position) {
    return emitter().Call("less_than", {emitter()(before), position});
  };
  Terms all = initial;
  all.push_back(emitter()(&ResultAt(region, counter)));
  std::vector<Type> all_types(types.begin(), types.end());
  all_types.push_back(IndexType());
  Terms results = Region(&region, true, goes_on(all.back()), all, all_types, [&](Terms carried) {
    const Term position = emitter().Call("increment", {carried.back()}, {{"step", -1.0}});
    frames_.back().position = position.get();
    carried.pop_back();
    Terms next = step(carried);
    next.insert(next.end(), {position, goes_on(position)});
    return next;
  });
  results.pop_back();
  return results;
}

Term BackwardWriter::ForEach(Term length, Term array,
                             llvm::function_ref<Term(Term array, Term index)> step) {
  const Term zero = emitter().Emit(ZeroIndex()).main();
  const Term any = emitter().Call("less_than", {zero, length});
  return Region(nullptr, true, any, {array, zero}, std::array{array.type(), IndexType()},
                [&](const Terms& carried) -> Terms {
                  const Term written = step(carried[0], carried[1]);
                  const Term next = emitter().Call("increment", {carried[1]});
                  return {written, next, emitter().Call("less_than", {next, length})};
                })[0];
}

Term BackwardWriter::NewArray(Type type) {
  Builder& builder = rewriter_.Edit();
  Block& block = *frames_.back().block;
  Variable& home = builder.AddFreshVariable(block, "array", {WithoutSymbols(type)});
  const OpSpec undef = OpSpec(kUndef).Out("Out", &home, type);
  return emitter()(builder.Insert(block, &PlaceIn(frames_.size() - 1), undef).results().data());
}

Term BackwardWriter::Write(Term array, Term index, Term element) {
  const OpSpec spec = WriteSpec(*array.get(), *index.get(), *element.get());
  return emitter()(Insert(frames_.size() - 1, spec).Output("Out"));
}

Term BackwardWriter::LengthOf(Value& forward_array) {
  Value& array = Outer(forward_array);
  Op& length = rewriter_.Create(After(array), OpSpec("lod_array_length").In("X", &array));
  return emitter()(MarkDerived(rewriter_.Edit(), length, 0).Output("Out"));
}

bool BackwardWriter::IsNameless(const Value& value) const {
  return value.op() && value.op()->regions().empty() && value.type().kind() != TypeKind::kArray &&
         value.home()->id() >= first_variable_ && !named_.contains(value.home()) &&
         std::ranges::none_of(value.uses(), &Use::BindsName);
}

void BackwardWriter::Name(Value& value, std::string_view name) {
  if (!IsNameless(value)) return;
  Builder& builder = rewriter_.Edit();
  builder.SetHome(value,
                  &builder.AddFreshVariable(value.block(), name, value.home()->declaration()));
  named_.insert(value.home());
}

Value& BackwardWriter::MoveTo(Value& value, Variable& home) {
  if (!IsNameless(value))
    return *emitter().Emit(OpSpec("assign").In("X", &value).Out("Out", &home)).main().get();
  rewriter_.Edit().SetHome(value, &home);
  return value;
}

// From `last` back to `stop`.
void BackwardWriter::EraseDead(Op* last, const Op* stop) {
  while (last != stop) {
    Op& op = *std::exchange(last, last->previous());
    if (IsDead(op)) {
      rewriter_.Erase(op);
      continue;
    }
    MarkDerived(rewriter_.Edit(), op, kBackwardRole);
    if (!IsControlFlow(op)) continue;
    Block& region = *op.regions()[0];
    EraseDead(region.yield().previous(), nullptr);
    DropUnusedCaptures(rewriter_, region);
  }
}

void BackwardWriter::FillTapes() {
  for (auto& [region, tapes] : tapes_) {
    std::vector<Value*> initial;
    std::vector<Op*> writes;
    std::vector<std::vector<Use*>> readers;
    for (const auto [empty, write] : tapes) {
      std::vector<Use*> uses;
      for (Use& use : empty->uses()) {
        if (&use.user() != write) uses.push_back(&use);
      }
      if (uses.empty()) {
        rewriter_.Erase(*write);
        rewriter_.Erase(*empty->op());
        continue;
      }
      initial.push_back(empty);
      writes.push_back(write);
      readers.push_back(std::move(uses));
    }
    if (initial.empty()) continue;
    CarryInto(rewriter_, *region, initial);
    const Block& outermost = *OutermostOwner(*region).regions()[0];
    for (const auto [empty, write, uses] : llvm::zip_equal(initial, writes, readers)) {
      const Variable* home = empty->home();
      for (Use& kept : write->Kept("Out")) rewriter_.SetOperand(kept, &ArgumentAt(*region, home));
      rewriter_.SetOperand(YieldedAt(*region, home), write->Output("Out"));
      for (Use* use : uses) rewriter_.SetOperand(*use, &ResultAt(outermost, home));
    }
  }
}

void BackwardWriter::Finish() {
  EraseDead(end_.previous(), &start_);
  rewriter_.Edit().Erase(start_);
  FillTapes();
}

}  // namespace oarlock
