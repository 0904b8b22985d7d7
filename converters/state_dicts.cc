#include "converters/state_dicts.h"

#include <filesystem>

#include "absl/strings/str_join.h"
#include "converters/model_weights.h"
#include "desc/state_dict.h"
#include "ir/program.h"
#include "ir/schema.h"
#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringMap.h"

namespace oarlock {
namespace {

llvm::StringMap<const JitInfo*> InfoByName(const Graph& graph) {
  llvm::StringMap<const JitInfo*> entries;
  if (const auto& info = graph.info().jit_info) {
    for (const JitInfo& entry : *info) entries[entry.name] = &entry;
  }
  return entries;
}

std::string Some(std::span<const std::string_view> names) {
  const size_t listed = std::min<size_t>(names.size(), 3);
  return absl::StrCat(
      absl::StrJoin(names.first(listed), ", "),
      listed < names.size() ? absl::StrCat(" and ", names.size() - listed, " more") : "");
}

// What only the ops of optimizers and schedules read.
llvm::DenseSet<const Variable*> OptimizerState(const Graph& graph) {
  const auto optimizes = [](const Use& use) {
    const Op& op = use.user();
    return RoleOf(op) == Role::kOptimizer || (RoleBits(op) & (kOptimizerRole | kScheduleRole));
  };
  llvm::DenseSet<const Variable*> state;
  for (const Value* argument : graph.top().arguments()) {
    if (!argument->home()->is_parameter() && argument->HasUses() &&
        llvm::all_of(argument->uses(), optimizes))
      state.insert(argument->home());
  }
  return state;
}

}  // namespace

bool HoldsStateDict(const std::string& path) {
  return KindAt(path) == FileKind::kPickle || KindAt(path) == FileKind::kSafetensors;
}

absl::Status LoadStateDict(Graph& graph, const std::string& path, std::vector<std::string>& notes) {
  OARLOCK_ASSIGN_OR_RETURN(std::vector<StateEntry> entries, ReadStateDict(path));
  const std::string more = std::filesystem::path(path).replace_extension(".pdopt");
  if (path.ends_with(".pdparams") && HoldsStateDict(more)) {
    OARLOCK_ASSIGN_OR_RETURN(const std::vector<StateEntry> state, ReadStateDict(more));
    llvm::append_range(entries, state);
  }
  llvm::StringMap<const StateEntry*> by_key;
  llvm::StringMap<const StateEntry*> by_variable;
  for (const StateEntry& entry : entries) {
    OARLOCK_REQUIRE(by_key.try_emplace(entry.key, &entry).second, path, ": it has the key ",
                    entry.key, " twice");
    by_variable[entry.variable] = &entry;
  }
  const llvm::StringMap<const JitInfo*> info = InfoByName(graph);
  llvm::DenseSet<const StateEntry*> taken;
  std::vector<NamedTensor> tensors;
  std::vector<std::string_view> kept;
  std::vector<std::string_view> lacking;
  for (const std::string_view name : StoredNames(graph)) {
    // Variables are numbered anew in each process, so their names count only where keys are
    // unknown.
    const JitInfo* known = info.lookup(name);
    const bool keyed = known && known->structured_name;
    const StateEntry* entry =
        keyed ? by_key.lookup(*known->structured_name) : by_variable.lookup(name);
    if (!entry) entry = by_key.lookup(name);
    if (entry) tensors.push_back({std::string(name), entry->tensor});
    taken.insert(entry);
    if (!entry)
      (graph.top().Find(name) && graph.top().Find(name)->weight() ? kept : lacking).push_back(name);
  }
  std::vector<std::string_view> spare;
  for (const StateEntry& entry : entries) {
    if (!taken.contains(&entry)) spare.push_back(entry.key);
  }
  OARLOCK_REQUIRE(!tensors.empty(), path, ": this state dict has no weight of the program",
                  spare.empty() ? "" : "; its keys are ", Some(spare));
  OARLOCK_REQUIRE(lacking.empty(), path, ": it lacks ", Some(lacking));
  OARLOCK_RETURN_IF_ERROR(InContext(SetWeights(graph, tensors), path));
  if (!kept.empty())
    notes.push_back(absl::StrCat(path, " lacks ", Some(kept), ", so the model's own stay"));
  if (!spare.empty())
    notes.push_back(absl::StrCat("the program has no use for ", Some(spare), " of ", path));
  return absl::OkStatus();
}

absl::Status AddStateDict(const Graph& graph, const std::string& path, FileGroup& files,
                          std::span<const NamedTensor> state) {
  llvm::StringMap<Tensor> newer;
  for (const NamedTensor& named : state) newer[named.name] = named.tensor;
  const llvm::StringMap<const JitInfo*> info = InfoByName(graph);
  const llvm::DenseSet<const Variable*> of_optimizers = OptimizerState(graph);
  const bool for_optimizers = path.ends_with(".pdopt");
  std::vector<StateEntry> entries;
  for (const Variable* variable : StateVariables(graph)) {
    const std::string name(variable->name());
    if (of_optimizers.contains(variable) != for_optimizers || !variable->type().dense()) continue;
    const JitInfo* known = info.lookup(name);
    const Tensor tensor = newer.contains(name) ? newer[name] : variable->weight();
    OARLOCK_REQUIRE(tensor, path, ": ", name, " has no weight");
    entries.push_back(
        {known ? known->structured_name.value_or(name) : name, for_optimizers ? "" : name, tensor});
  }
  OARLOCK_REQUIRE(!entries.empty(), path, ": the program has no ",
                  for_optimizers ? "state of an optimizer" : "weights");
  return WriteStateDict(path, entries, files);
}

}  // namespace oarlock
