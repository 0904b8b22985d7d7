// Mends faults in the gradient regions that Paddle's append_backward writes. All concern the
// state of a loop, whose one name stands for many values. runtime/gradient_check.h refuses others.
#include <algorithm>

#include "ir/program.h"
#include "ir/regions.h"
#include "ir/schema.h"
#include "passes/pass.h"
#include "passes/repairs/repairs.h"

namespace oarlock {
namespace {

bool IsGradientOp(const Op& op) {
  return HasTrait(op, Trait::kGradientRegion) && op.regions().size() == 1 && IsEditable(op.block());
}

// A region leaves the gradient of its input x in a variable of its own, x@GRAD. If the name exists
// outside already, Paddle does not declare it again. The region then overwrites the gradient that
// is outside, and a branch gives zeros for its own. Returns the argument that carries it there.
Value* LeakedGradient(const Op& op) {
  const Block& body = *op.regions()[0];
  const auto is_only_yielded = [&](const Use& use) { return &use.user() == &body.yield(); };
  for (const GradientLink& link : GradientLinks(op)) {
    const Variable* home = body.Find(GradientName(link.input->get()->name()));
    for (const Value& result : op.RegionResults()) {
      if (result.home() != home || !home->type().dense() || home->persistable()) continue;
      Value* argument = body.arguments()[&result - op.RegionResults().data()];
      if (std::ranges::all_of(argument->uses(), is_only_yielded)) return argument;
    }
  }
  return nullptr;
}

Op& KeepInside(Rewriter& rewriter, Op& op, Value& argument) {
  Builder& builder = rewriter.Edit();
  Block& body = *op.regions()[0];
  Value* last = body.yield().Inputs(kCarriedSlot)[argument.index()].get();
  if (last != &argument) {
    const Variable* outer = argument.home();
    Variable& own = builder.AddVariable(body, outer->name(), outer->declaration());
    const auto move = [&](Value& value) {
      if (value.home() == outer) builder.SetHome(value, &own);
    };
    Walk(body, [&](Op& inner) {
      std::ranges::for_each(inner.results(), move);
      for (const Block* region : inner.regions()) {
        for (Value* each : region->arguments()) move(*each);
      }
    });
    std::vector<Value*> gradients;
    for (const Use& use : body.yield().Inputs(kGradientsSlot)) gradients.push_back(use.get());
    if (std::ranges::count(gradients, last) == 0) gradients.push_back(last);
    rewriter.Rebuild(body.yield(), OpSpec(body.yield()).In(kGradientsSlot, gradients));
  }
  // Outside, the name then holds what the op itself gives it, or else what it held before.
  Value* after = op.RegionOperands()[argument.index()].get();
  for (const GradientLink& link : GradientLinks(op)) {
    if (link.result->home() == argument.home()) after = link.result;
  }
  builder.ReplaceAllUses(op.RegionResults()[argument.index()], *after);
  return rewriter.EditArguments(op, {.drop = {&argument}});
}

// If a loop's body sets a state without reading it, nothing flows on to the iteration before.
// Paddle hands the same gradient to every iteration, and then to the first value too.
std::optional<BoundLink> UnendedGradient(const Op& op) {
  const Block* forward = op.regions()[0]->forward();
  if (!forward || op.Outputs("X@GRAD").empty()) return std::nullopt;
  for (const BoundLink& link : BoundLinks(op)) {
    if (!link.output || !link.output->get()->type().dense()) continue;
    const auto is_its_result = [&](const Value& result) {
      return result.home() == link.initial->get()->home();
    };
    if (!link.next || link.next->get() != link.argument ||
        std::ranges::any_of(op.results(), is_its_result))
      continue;
    const Use* state = FindYielded(*forward, kCarriedSlot, link.output->get()->name());
    const Op* writer = state ? state->get()->op() : nullptr;
    if (writer && !HasTrait(*writer, Trait::kBranch)) return link;
  }
  return std::nullopt;
}

Op& EndGradient(Rewriter& rewriter, Op& op, const BoundLink& link) {
  const Op& zeros = rewriter.Create(op.regions()[0]->yield(),
                                    OpSpec("fill_any_like")
                                        .In("X", link.argument)
                                        .Out("Out", link.argument->home(), link.argument->type()));
  rewriter.SetOperand(*link.next, zeros.results().data());

  std::vector<Value*> inputs;
  for (const Use& use : op.Inputs("X")) inputs.push_back(use.get());
  const size_t position = std::ranges::find(inputs, link.output->get()) - inputs.begin();
  if (position == inputs.size()) inputs.push_back(link.output->get());
  std::vector<OpSpec::Result> results;
  for (const Value& result : op.Outputs("X@GRAD"))
    results.push_back({result.home(), result.type()});
  results.resize(inputs.size());
  Value& given = *link.initial->get();
  results[position] = {given.home(), given.type()};
  Op& made = rewriter.Rebuild(op, OpSpec(op).In("X", inputs).Out("X@GRAD", results));

  std::vector<Use*> later;
  for (Use& use : given.uses()) {
    if (made.IsBefore(use.user())) later.push_back(&use);
  }
  for (Use* use : later) rewriter.SetOperand(*use, made.Output("X@GRAD", position));
  return made;
}

// The gradient of an array that a branch appends to must go on, for the earlier elements. Paddle
// puts an empty one in its place. Returns that result, and the gradient that came in.
std::pair<Value*, Value*> ErasedGradient(const Op& op) {
  if (!HasTrait(op, Trait::kBranch)) return {};
  for (const GradientLink& link : GradientLinks(op)) {
    if (link.yielded || link.input->get()->type().kind() != TypeKind::kArray ||
        FindYielded(*op.regions()[0], kCarriedSlot, link.result->name()))
      continue;
    for (const Use& given : op.Inputs("Out@GRAD")) {
      if (given.get() && given.get()->home() == link.result->home())
        return {link.result, given.get()};
    }
  }
  return {};
}

Op& PassOn(Rewriter& rewriter, Op& op, std::pair<Value*, Value*> gradient) {
  const auto [erased, given] = gradient;
  rewriter.Edit().ReplaceAllUses(*erased, *given);
  std::vector<OpSpec::Result> results;
  for (const Value& result : op.Outputs("Input@GRAD"))
    results.push_back(&result == erased ? OpSpec::Result()
                                        : OpSpec::Result{result.home(), result.type()});
  return rewriter.Rebuild(op, OpSpec(op).Out("Input@GRAD", results));
}

absl::Status RepairGradients(PassContext& context) {
  Rewriter& rewriter = context.rewriter();
  std::vector<Op*> ops = EditableOps(context.graph());
  std::erase_if(ops, [](const Op* op) { return !IsGradientOp(*op); });
  // Inner regions first: what leaks from one looks like a value that the outer region reads.
  for (Op* op : llvm::reverse(ops)) {
    while (Value* argument = LeakedGradient(*op)) op = &KeepInside(rewriter, *op, *argument);
    while (const auto link = UnendedGradient(*op)) op = &EndGradient(rewriter, *op, *link);
    while (ErasedGradient(*op).first) op = &PassOn(rewriter, *op, ErasedGradient(*op));
  }
  return absl::OkStatus();
}

}  // namespace

bool NeedsGradientRepair(const Graph& graph) {
  return std::ranges::any_of(graph.blocks(), [](const Block* block) {
    const Op* op = block->owner();
    return op && IsGradientOp(*op) &&
           (LeakedGradient(*op) || UnendedGradient(*op) || ErasedGradient(*op).first);
  });
}

OARLOCK_PASSES {
  DefinePass(kGradientRepair, "Mends the gradient of a loop's state where Paddle gets it wrong")
      .KeepsGradients()
      .Run(RepairGradients);
}

}  // namespace oarlock
