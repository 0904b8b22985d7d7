#include "passes/edit/cut.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "ir/program.h"
#include "ir/regions.h"
#include "ir/schema.h"
#include "llvm/ADT/SetOperations.h"
#include "llvm/ADT/SetVector.h"

namespace oarlock {
namespace {

using ValueSet = llvm::SetVector<const Value*>;

bool IsFed(const Value& value) { return value.op() && value.op()->Is("feed"); }

// Gives the readers of `value` a feed op in its place.
Value& Feed(Rewriter& rewriter, Value& value) {
  if (IsFed(value)) return value;
  Builder& builder = rewriter.Edit();
  Block& top = rewriter.graph().top();
  // The declaration may describe another write to the name, or leave out what is known.
  if (value.op() && value.type().ranked()) {
    builder.declaration(*value.home()).type = WithoutSymbols(value.type());
  }
  Op& first = *std::ranges::find_if(top.ops(), [](const Op& op) { return !op.Is("feed"); });
  Value& fed = builder.Insert(top, &first, FeedSpec(*value.home(), value.type())).results()[0];
  builder.ReplaceAllUses(value, fed);
  return fed;
}

void SetColumn(Builder& builder, Op& op, int column) {
  builder.SetAttrs(op, OpSpec(op).Attr("col", column).attrs);
}

void Fetch(Rewriter& rewriter, std::span<Value* const> outputs) {
  Builder& builder = rewriter.Edit();
  Block& top = rewriter.graph().top();
  std::vector<Op*> old;
  for (Op& op : top.ops()) {
    if (op.Is("fetch")) old.push_back(&op);
  }
  for (int column = 0; column < std::ssize(outputs); ++column) {
    const auto same =
        std::ranges::find(old, outputs[column], [](Op* op) { return op->Input("X"); });
    if (same != old.end()) {
      SetColumn(builder, **same, column);
      old.erase(same);
      continue;
    }
    builder.Insert(top, &top.yield(), FetchSpec(*outputs[column]).Attr("col", column));
  }
  for (Op* op : old) rewriter.Erase(*op);
}

// Unlike `dce`, this also erases ops with effects. Feed ops stay until the inputs are settled.
bool EraseUnread(Rewriter& rewriter) {
  bool erased = false;
  for (Op* op = rewriter.graph().top().yield().previous(); op;) {
    Op& current = *std::exchange(op, op->previous());
    if (current.HasUsedResults() || current.Is("fetch") || current.Is("feed")) continue;
    rewriter.Erase(current);
    erased = true;
  }
  return erased;
}

std::string Names(const ValueSet& values) {
  return absl::StrJoin(values, ", ", [](std::string* text, const Value* value) {
    absl::StrAppend(text, value->name());
  });
}

// Names the inputs that are missing, and the values in which they cross the cut.
absl::Status CheckInputs(const Graph& graph, std::span<Value* const> inputs) {
  ValueSet below(inputs.begin(), inputs.end());
  ValueSet missing;
  for (const Value* input : ProgramInputs(graph)) {
    if (input->HasUses() && !below.contains(input)) missing.insert(input);
  }
  if (missing.empty()) return absl::OkStatus();
  ValueSet above = missing;
  ValueSet crossing;
  for (const Op& op : graph.top().ops()) {
    const auto reads = [&](const ValueSet& values) {
      return std::ranges::any_of(op.operands(),
                                 [&](const Use& use) { return values.contains(use.get()); });
    };
    const bool is_below = reads(below) || op.Is("fetch");
    if (!is_below && !reads(above)) continue;
    for (const Value& result : op.results()) (is_below ? below : above).insert(&result);
    for (const Use& use : op.operands()) {
      if (is_below && above.contains(use.get())) crossing.insert(use.get());
    }
  }
  return Invalid(
      "the outputs need more inputs: add ", Names(crossing),
      llvm::set_is_subset(crossing, missing) ? "" : absl::StrCat(", or else ", Names(missing)));
}

}  // namespace

absl::Status RunCleanup(PassContext& context, std::string_view pass) {
  context.rewriter().Finish();
  return FindPass(pass)->function(context);
}

absl::StatusOr<std::vector<Value*>> LastValues(const Graph& graph,
                                               std::span<const std::string> names) {
  std::vector<Value*> values;
  for (const std::string& name : names) {
    OARLOCK_ASSIGN_OR_RETURN(values.emplace_back(), FindLastValue(graph, name));
  }
  return values;
}

std::vector<Value*> YieldedOutputs(const Graph& graph) {
  std::vector<Value*> outputs;
  for (const Use& use : graph.top().yield().Inputs(kOutputsSlot)) outputs.push_back(use.get());
  return outputs;
}

void YieldState(Rewriter& rewriter, std::span<Value* const> outputs) {
  const std::vector<Value*> state = WrittenState(rewriter.graph());
  rewriter.Rebuild(rewriter.graph().top().yield(),
                   OpSpec(kYield).In(kOutputsSlot, outputs).In(kStateSlot, state));
}

absl::Status Cut(PassContext& context, std::span<Value* const> inputs,
                 std::span<Value* const> outputs) {
  Rewriter& rewriter = context.rewriter();
  Graph& graph = context.graph();
  OARLOCK_REQUIRE(!outputs.empty(), "the program has no outputs; name some with outputs=");
  for (const Value* output : outputs) {
    OARLOCK_REQUIRE(output->type().dense() || output->type().kind() == TypeKind::kArray,
                    output->name(), " is ", output->type(), ", which cannot be fetched");
  }
  Fetch(rewriter, outputs);
  rewriter.Rebuild(graph.top().yield(), OpSpec(kYield));
  std::vector<Value*> fed;
  for (Value* input : inputs) fed.push_back(&Feed(rewriter, *input));

  // What `dce` drops from a loop may have been all that kept an op with effects.
  EraseUnread(rewriter);
  do {
    OARLOCK_RETURN_IF_ERROR(RunCleanup(context, "dce"));
  } while (EraseUnread(rewriter));

  if (!inputs.empty()) OARLOCK_RETURN_IF_ERROR(CheckInputs(graph, fed));
  for (Value* input : ProgramInputs(graph)) {
    if (inputs.empty() && input->HasUses()) {
      fed.push_back(&Feed(rewriter, *input));
    } else if (IsFed(*input) && std::ranges::find(fed, input) == fed.end()) {
      rewriter.Erase(*input->op());
    }
  }
  Builder& builder = rewriter.Edit();
  for (int column = 0; column < std::ssize(fed); ++column)
    SetColumn(builder, *fed[column]->op(), column);
  builder.RemoveArgumentsIf(
      graph.top(), [](const Value& argument) { return argument.kind() == ValueKind::kInput; });
  YieldState(rewriter, {});
  return RunCleanup(context, "drop-unused");
}

bool IsTrainingOp(const Op& op) {
  return RoleOf(op) != Role::kForward || (RoleBits(op) & (kBackwardRole | kOptimizerRole));
}

}  // namespace oarlock
