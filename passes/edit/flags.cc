// The passes that may change flags: freeze, unfreeze and restore-flags. Each keeps the variables
// and .pdiparams.info, which is all that paddle.jit.load reads, in agreement.
#include "passes/edit/flags.h"

#include <algorithm>

#include "ir/program.h"
#include "ir/regions.h"
#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/GlobPattern.h"
#include "passes/edit/cut.h"
#include "passes/edit/updates.h"
#include "support/text.h"

namespace oarlock {
namespace {

Flag ToFlag(bool value) { return value ? Flag::kTrue : Flag::kFalse; }

// Each block may declare a persistable again.
void SetFlag(Builder& builder, const Variable& weight, Flag Flags::* flag, Flag value) {
  for (const Block* block : builder.graph().blocks()) {
    Variable* copy = block->FindLocal(weight.name());
    if (copy && copy->persistable()) builder.declaration(*copy).flags.*flag = value;
  }
}

struct Candidate {
  Variable* variable;
  std::string_view structured_name;  // Its key in the state dict of the layer, if that is known.
};

// An exported program may say nothing of its weights. Then each of floats counts that no op names
// as a result, which leaves out running statistics.
std::vector<Candidate> FindParameters(const Graph& graph) {
  llvm::StringMap<const JitInfo*> entries;
  if (graph.info().jit_info) {
    for (const JitInfo& entry : *graph.info().jit_info) entries[entry.name] = &entry;
  }
  llvm::DenseSet<const Variable*> results;
  Walk(graph.top(), [&](const Op& op) {
    for (const Value& result : op.results()) results.insert(result.home());
  });
  const Parameters updated = UpdatedParameters(graph);
  std::vector<Candidate> candidates;
  for (Variable* variable : StateVariables(graph)) {
    const JitInfo* entry = entries.lookup(variable->name());
    const Flags flags = variable->flags();
    const bool unflagged = !entry && flags.is_parameter == Flag::kAbsent && updated.empty();
    const bool presumed = unflagged && IsFloat(variable->type().dtype()) &&
                          !results.contains(variable) && flags.stop_gradient == Flag::kAbsent;
    if (variable->is_parameter() || (entry && entry->trainable != Flag::kAbsent) ||
        updated.contains(variable) || presumed) {
      candidates.push_back({variable});
      if (entry && entry->structured_name)
        candidates.back().structured_name = *entry->structured_name;
    }
  }
  return candidates;
}

absl::StatusOr<Parameters> Matching(std::span<const Candidate> candidates,
                                    std::span<const std::string> patterns) {
  Parameters matches;
  for (const std::string& text : patterns) {
    llvm::Expected<llvm::GlobPattern> pattern = llvm::GlobPattern::create(text);
    OARLOCK_REQUIRE(pattern, "the pattern ", text,
                    " is malformed: ", llvm::toString(pattern.takeError()));
    std::vector<std::string_view> missed;
    for (const auto& [variable, structured_name] : candidates) {
      if (pattern->match(variable->name()) ||
          (!structured_name.empty() && pattern->match(structured_name))) {
        matches.insert(variable);
      } else {
        missed.push_back(variable->name());
      }
    }
    OARLOCK_REQUIRE(missed.size() < candidates.size(), "no parameter matches ", text,
                    SuggestNearest(text, missed));
  }
  return matches;
}

absl::StatusOr<Parameters> Chosen(const PassContext& context) {
  const std::vector<Candidate> candidates = FindParameters(context.graph());
  OARLOCK_ASSIGN_OR_RETURN(Parameters chosen,
                           Matching(candidates, context.options().Strings("names")));
  OARLOCK_ASSIGN_OR_RETURN(const Parameters spared,
                           Matching(candidates, context.options().Strings("except")));
  chosen.remove_if([&](Variable* variable) { return spared.contains(variable); });
  return chosen;
}

void SetFrozen(Builder& builder, const Parameters& parameters, bool frozen) {
  for (const Variable* parameter : parameters) {
    SetFlag(builder, *parameter, &Flags::is_parameter, Flag::kTrue);
    SetFlag(builder, *parameter, &Flags::stop_gradient, ToFlag(frozen));
  }
  if (!builder.info().jit_info) return;
  for (JitInfo& entry : *builder.info().jit_info) {
    if (!parameters.contains(builder.graph().top().Find(entry.name))) continue;
    entry.stop_gradient = ToFlag(frozen);
    entry.trainable = ToFlag(!frozen);
  }
}

bool ReadsFloats(const Op& op, llvm::function_ref<bool(const Variable&)> from) {
  return std::ranges::any_of(op.operands(), [&](const Use& use) {
    return use.get() && use.ReadsData() && IsFloat(use.get()->type().dtype()) &&
           from(*use.get()->home());
  });
}

// Paddle flags a result whose operands all stop gradients, and a loop's state that starts so. Such
// a flag is no choice of the user's, and goes once an operand is trained. Call it before they are.
void ClearImpliedStops(Builder& builder, const Parameters& unfrozen) {
  llvm::DenseMap<const Variable*, bool> implied;  // By the first write.
  std::vector<const Op*> ops;
  Walk(builder.graph().top(), [&](const Op& op) {
    if (!op.regions().empty() || op.Is(kUndef)) return;
    ops.push_back(&op);
    const bool chosen = op.Is("feed") || ReadsFloats(op, std::not_fn(&Variable::stop_gradient));
    for (const Value& result : op.results()) implied.try_emplace(result.home(), !chosen);
  });
  llvm::DenseSet<const Variable*> trained(unfrozen.begin(), unfrozen.end());
  for (size_t known = 0; std::exchange(known, trained.size()) < trained.size();) {
    for (const Op* op : ops) {
      if (!ReadsFloats(*op, [&](const Variable& home) { return trained.contains(&home); }))
        continue;
      for (const Value& result : op->results()) {
        Variable* home = result.home();
        if (!home || home->persistable() || !IsFloat(result.type().dtype()) ||
            (home->stop_gradient() && !implied[home]))
          continue;
        if (home->stop_gradient()) builder.declaration(*home).flags.stop_gradient = Flag::kFalse;
        trained.insert(home);
      }
    }
  }
}

absl::Status Freeze(PassContext& context) {
  OARLOCK_ASSIGN_OR_RETURN(const Parameters chosen, Chosen(context));
  SetFrozen(context.rewriter().Edit(), chosen, true);
  return DropUpdates(context, chosen);
}

absl::Status Unfreeze(PassContext& context) {
  const Graph& graph = context.graph();
  OARLOCK_ASSIGN_OR_RETURN(Parameters chosen, Chosen(context));
  // Paddle makes running statistics parameters, but no gradient reaches them.
  llvm::DenseSet<const Variable*> statistics;
  Walk(graph.top(), [&](const Op& op) {
    if (IsTrainingOp(op) || !ControlRegions(op).empty()) return;
    for (const Value& result : op.results()) statistics.insert(result.home());
  });
  chosen.remove_if([&](const Variable* variable) { return statistics.contains(variable); });
  if (std::ranges::any_of(graph.top().ops(), IsTrainingOp)) {
    const Parameters updated = UpdatedParameters(graph);
    for (Variable* parameter : chosen) {
      const bool has_gradient = graph.top().Find(GradientName(parameter->name()));
      OARLOCK_REQUIRE(updated.empty() ? has_gradient : updated.contains(parameter),
                      "the backward part of this program does not train ", parameter->name(),
                      "; unfreeze it in the forward program, and append the optimizer again");
    }
  } else {
    ClearImpliedStops(context.rewriter().Edit(), chosen);
  }
  SetFrozen(context.rewriter().Edit(), chosen, false);
  return absl::OkStatus();
}

absl::Status RestoreFlags(PassContext& context) {
  const Graph& graph = context.graph();
  OARLOCK_REQUIRE(graph.info().jit_info,
                  "there is no .pdiparams.info beside the weights, so the flags "
                  "are lost; `unfreeze` makes weights trainable by name");
  Builder& builder = context.rewriter().Edit();
  for (const JitInfo& entry : *graph.info().jit_info) {
    const Variable* variable = graph.top().Find(entry.name);
    if (!variable || !variable->persistable()) continue;
    const bool stops = entry.stop_gradient == Flag::kTrue || entry.trainable == Flag::kFalse;
    SetFlag(builder, *variable, &Flags::is_parameter, ToFlag(entry.trainable != Flag::kAbsent));
    SetFlag(builder, *variable, &Flags::stop_gradient, ToFlag(stops));
  }
  return absl::OkStatus();
}

Pass& DefineByPattern(std::string_view name, std::string_view summary) {
  return DefinePass(name, summary)
      .KeepsGradients()
      .Option("names", std::vector<std::string>{"*"}, "Patterns of parameters, with * and ?")
      .Option("except", AttrKind::kStrings, "Patterns of parameters to leave as they are")
      .ChangesFlags()
      .IsEdit();
}

}  // namespace

absl::StatusOr<Parameters> MatchingParameters(const Graph& graph,
                                              std::span<const std::string> patterns) {
  return Matching(FindParameters(graph), patterns);
}

OARLOCK_PASSES {
  DefineByPattern("freeze", "Stops the gradients of parameters, and drops their updates")
      .Run(Freeze);
  DefineByPattern("unfreeze", "Makes parameters trainable").Run(Unfreeze);
  DefinePass("restore-flags",
             "Puts the flags that jit.save keeps in .pdiparams.info on the variables")
      .KeepsGradients()
      .ChangesFlags()
      .IsEdit()
      .Run(RestoreFlags);
}

}  // namespace oarlock
