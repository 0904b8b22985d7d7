// Renames variables, all at once, so two may swap. Whatever finds a variable by its spelling
// follows: its gradients, the lists of control-flow ops, op_role_var and .pdiparams.info.
#include <algorithm>
#include <map>
#include <set>

#include "ir/program.h"
#include "llvm/ADT/STLExtras.h"
#include "passes/pass.h"
#include "support/text.h"

namespace oarlock {
namespace {

using Renaming = std::map<std::string, std::string, std::less<>>;

std::set<std::string_view> AllNames(const Graph& graph) {
  std::set<std::string_view> names;
  for (const Block* block : graph.blocks()) {
    for (const Variable* variable : block->variables()) names.insert(variable->name());
  }
  return names;
}

absl::StatusOr<Renaming> Requested(const Graph& graph, const AttrList& pairs,
                                   const std::set<std::string_view>& names) {
  OARLOCK_REQUIRE(!pairs.empty(), "expected names, as in rename{old=new}");
  const bool has_gradient_block = std::ranges::any_of(graph.blocks(), &Block::forward);
  Renaming renaming;
  for (const auto& [symbol, value] : pairs) {
    const std::string_view from = symbol.str();
    const std::string& to = value.strings[0];
    OARLOCK_REQUIRE(names.contains(from), "there is no variable ", from,
                    SuggestNearest(from, std::vector(names.begin(), names.end())));
    OARLOCK_REQUIRE(!to.empty() && to != "@EMPTY@", from,
                    " needs a new name, as in rename{old=new}");
    OARLOCK_REQUIRE(
        !has_gradient_block ||
            (from.find(kGradientMark) == from.npos && to.find(kGradientMark) == to.npos),
        "a gradient block finds gradients by their spelling, so ", from, " cannot become ", to,
        "; rename the variable itself, and its gradient follows");
    renaming.emplace(from, to);
  }
  return renaming;
}

// x@GRAD and its parts, such as x@GRAD@RENAME@block0@1, follow x.
void AddGradients(const std::set<std::string_view>& names, Renaming& renaming) {
  for (std::string_view name : names) {
    const size_t mark = name.find(kGradientMark);
    const auto stem = renaming.find(name.substr(0, mark));
    if (mark == name.npos || stem == renaming.end()) continue;
    renaming.try_emplace(std::string(name), absl::StrCat(stem->second, name.substr(mark)));
  }
}

absl::Status CheckCollisions(const std::set<std::string_view>& names, const Renaming& renaming) {
  std::set<std::string_view> taken = names;
  for (const auto& [from, to] : renaming) taken.erase(from);
  for (const auto& [from, to] : renaming) {
    OARLOCK_REQUIRE(taken.insert(to).second, from, " cannot become ", to,
                    ", which another variable is called");
  }
  return absl::OkStatus();
}

bool Follow(const Renaming& renaming, std::string& name) {
  const auto found = renaming.find(name);
  if (found != renaming.end()) name = found->second;
  return found != renaming.end();
}

absl::Status RenameInOp(Rewriter& rewriter, const Renaming& renaming, Op& op) {
  OpSpec spec(op);
  bool respelled = false;
  for (Attr& attr : spec.attrs) {
    const bool lists_names = attr.name == "op_role_var" || !op.regions().empty();
    if (attr.name != "op_role_var" &&
        (IsBookkeeping(attr.name.str()) || (op.schema() && !lists_names)))
      continue;
    for (std::string& text : attr.value.strings) {
      OARLOCK_REQUIRE(lists_names || !renaming.contains(text), Describe(op),
                      " is an unknown op whose attribute ", attr.name, " may mean the variable ",
                      text);
      respelled |= Follow(renaming, text);
    }
  }
  bool relisted = false;
  const auto follow = [&](std::vector<Symbol>& names) {
    for (Symbol& name : names) {
      std::string text(name.str());
      relisted |= Follow(renaming, text);
      name = text;
    }
  };
  for (OpSpec::Input& slot : spec.inputs) follow(slot.names);
  for (OpSpec::Output& slot : spec.outputs) follow(slot.names);
  if (relisted) {
    rewriter.Rebuild(op, std::move(spec));
  } else if (respelled) {
    rewriter.Edit().SetAttrs(op, spec.attrs);
  }
  return absl::OkStatus();
}

void RenameVariables(Builder& builder, const Renaming& renaming) {
  std::vector<std::pair<Variable*, std::string>> moves;
  for (const Block* block : builder.graph().blocks()) {
    for (Variable* variable : block->variables()) {
      std::string name(variable->name());
      if (Follow(renaming, name)) moves.emplace_back(variable, name);
    }
  }
  // A block holds each name once, so those that swap step aside first.
  for (const auto& [variable, name] : moves)
    builder.Rename(*variable, absl::StrCat("@RENAMING@", name));
  for (const auto& [variable, name] : moves) builder.Rename(*variable, name);

  std::optional<std::vector<JitInfo>>& entries = builder.info().jit_info;
  if (!entries) return;
  // The file may list variables that were pruned long ago, under one of the new names.
  for (const auto& [from, to] : renaming) {
    if (!renaming.contains(to))
      std::erase_if(*entries, [&](const JitInfo& entry) { return entry.name == to; });
  }
  for (JitInfo& entry : *entries) Follow(renaming, entry.name);
}

absl::Status Rename(PassContext& context) {
  const Graph& graph = context.graph();
  const std::set<std::string_view> names = AllNames(graph);
  OARLOCK_ASSIGN_OR_RETURN(Renaming renaming, Requested(graph, context.options().stored(), names));
  AddGradients(names, renaming);
  OARLOCK_RETURN_IF_ERROR(CheckCollisions(names, renaming));
  for (const Block* block : graph.blocks()) {
    for (Op& op : llvm::make_early_inc_range(block->ops())) {
      OARLOCK_RETURN_IF_ERROR(RenameInOp(context.rewriter(), renaming, op));
    }
  }
  RenameVariables(context.rewriter().Edit(), renaming);
  return absl::OkStatus();
}

}  // namespace

OARLOCK_PASSES {
  DefinePass("rename", "Renames variables, with their gradients and weights")
      .KeepsGradients()
      .Pairs("OLD=NEW", "A variable and its new name")
      .IsEdit()
      .Run(Rename);
}

}  // namespace oarlock
