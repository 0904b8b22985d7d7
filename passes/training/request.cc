#include "passes/training/request.h"

#include "ir/program.h"
#include "ir/regions.h"
#include "ir/rewrite/complete.h"
#include "ir/rewrite/variable_uses.h"
#include "llvm/ADT/STLExtras.h"
#include "passes/training/backward.h"

namespace oarlock {
namespace {

constexpr std::string_view kRequest = "gradients.request";

std::vector<Value*> Operands(const Op& op, std::string_view slot) {
  std::vector<Value*> values;
  for (const Use& use : op.Inputs(slot)) values.push_back(use.get());
  return values;
}

Flow FlowOf(const Op& request) { return {Operands(request, "Loss"), Operands(request, "X")}; }

// Gives the ops on the way the by-products that their gradients read, and the regions counters.
// Both rebuild ops, after which the flow is another.
Counters Prepare(Rewriter& rewriter, const Op& request) {
  const Flow flow = FlowOf(request);
  std::vector<Block*> regions;
  std::vector<Op*> plain;
  for (Op* op : EditableOps(rewriter.graph())) {
    if (!op->schema() || !flow.Passes(*op)) continue;
    if (op->regions().empty()) plain.push_back(op);
    if (IsControlFlow(*op) && HasFreeArguments(*op)) regions.push_back(op->regions()[0]);
  }
  for (Op* op : plain) {
    OpSpec spec(*op);
    if (MakeDifferentiable(*op, spec)) rewriter.Rebuild(*op, std::move(spec));
  }
  return AddCounters(rewriter, regions);
}

void DeclareNewVariables(Builder& builder, uint32_t first) {
  const Graph& graph = builder.graph();
  std::vector<Type> types(graph.variable_id_bound());
  Walk(graph.top(), [&](const Op& op) {
    for (const Value& result : op.results()) {
      if (!result.home() || !result.type() || op.Is(kUndef)) continue;
      Type& type = types[result.home()->id()];
      type = Join(type, WithoutSymbols(result.type()));
    }
  });
  const std::vector<bool> used = VariablesWithValues(graph);
  for (Block* block : graph.blocks()) {
    builder.RemoveVariablesIf(*block,
                              [&](const Variable& v) { return v.id() >= first && !used[v.id()]; });
    for (Variable* variable : block->variables()) {
      if (variable->id() >= first && types[variable->id()])
        builder.declaration(*variable).type = types[variable->id()];
    }
  }
}

}  // namespace

Op& InsertRequest(Rewriter& rewriter, Op& before, const Request& request) {
  std::vector<OpSpec::Result> results;
  for (const auto [value, home] : llvm::zip_equal(request.wanted, request.homes))
    results.push_back({home, value->type()});
  OpSpec spec(kRequest);
  spec.In("Loss", request.losses).In("Seed", request.seeds).In("X", request.wanted);
  return rewriter.Edit().Insert(before.block(), &before, spec.Out("Out", results));
}

bool IsRequest(const Op& op) { return op.Is(kRequest); }

Request ReadRequest(const Op& op) {
  Request request{Operands(op, "Loss"), Operands(op, "Seed"), Operands(op, "X")};
  for (const Value& result : op.results()) request.homes.push_back(result.home());
  return request;
}

Op& Hold(Rewriter& rewriter, std::span<Value* const> values) {
  Block& top = rewriter.graph().top();
  return rewriter.Edit().Insert(top, &top.yield(), OpSpec("gradients.hold").In("X", values));
}

std::vector<Variable*> Answer(Rewriter& rewriter, Op& request, std::vector<Op*>& holds) {
  Builder& builder = rewriter.Edit();
  Graph& graph = rewriter.graph();
  const uint32_t first_variable = graph.variable_id_bound();
  const Counters counters = Prepare(rewriter, request);
  KnownValues known = OrRaise(InferTypes(graph, {.evaluate = rewriter.evaluator()}));
  const auto [losses, seeds, wanted, homes] = ReadRequest(request);
  Flow flow = FlowOf(request);
  BackwardWriter writer(rewriter, known, request, counters);
  Backward backward(writer, flow, wanted);
  for (const auto [loss, seed] : llvm::zip_equal(losses, seeds)) backward.Add(loss, writer(seed));
  backward.Sweep(writer.ForwardOps());

  std::vector<Variable*> unreached;
  std::vector<Value*> unread;
  for (const auto [value, result] : llvm::zip_equal(wanted, request.results())) {
    Term gradient = backward.WantedGradient(value);
    const bool reached = bool{gradient};
    if (!reached) {
      unreached.push_back(value->home());
      gradient = writer.emitter().Call("fill_zeros_like", {writer(value)});
    }
    Value& named = writer.MoveTo(*gradient.get(), *result.home());
    builder.declaration(*result.home()).type = value->home()->type().WithKind(named.type().kind());
    if (reached && value->home()->persistable()) {
      std::vector<std::string> pairs =
          AttrReader(named.op()->stored_attrs(), nullptr).Strings("op_role_var");
      pairs.insert(pairs.end(), {std::string(value->name()), std::string(named.name())});
      builder.SetAttrs(*named.op(), OpSpec(*named.op()).Attr("op_role_var", pairs).attrs);
    }
    if (reached && !result.HasUses()) unread.push_back(&named);
    builder.ReplaceAllUses(result, named);
  }
  holds.push_back(&Hold(rewriter, unread));
  writer.Finish();
  builder.Erase(request);
  builder.DropErasedBlocks();
  DeclareNewVariables(builder, first_variable);
  return unreached;
}

}  // namespace oarlock
