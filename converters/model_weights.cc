#include "converters/model_weights.h"

#include <algorithm>
#include <filesystem>

#include "converters/pir/pir.h"
#include "converters/state_dicts.h"
#include "desc/mapped_file.h"
#include "desc/outputs.h"
#include "desc/params_info.h"
#include "desc/state_dict.h"
#include "desc/weights.h"
#include "ir/builder.h"
#include "ir/infer.h"
#include "ir/program.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/raw_ostream.h"

namespace oarlock {
namespace {

constexpr auto kVocab = static_cast<TypeKind>(27);

// Other kinds of persistable, such as scopes, have no record format.
std::vector<Variable*> StoredVariables(const Graph& graph) {
  std::vector<Variable*> variables = StateVariables(graph);
  std::erase_if(variables, [](const Variable* variable) {
    const TypeKind kind = variable->type().kind();
    return kind != TypeKind::kDense && kind != TypeKind::kSelectedRows && kind != kVocab;
  });
  return variables;
}

Weight WeightOf(const Variable& variable) {
  const Type type = variable.type();
  const Weight::Kind kind = type.dense()            ? Weight::Kind::kDense
                            : type.kind() == kVocab ? Weight::Kind::kVocab
                                                    : Weight::Kind::kSelectedRows;
  return {std::string(variable.name()), kind, type.ranked() ? type.dtype() : DType::kUnknown,
          type.dims(), variable.weight()};
}

std::vector<Weight> WeightsOf(const Graph& graph) {
  std::vector<Weight> weights;
  for (const Variable* variable : StoredVariables(graph)) weights.push_back(WeightOf(*variable));
  return weights;
}

llvm::StringMap<Tensor> ByName(std::span<const NamedTensor> tensors) {
  llvm::StringMap<Tensor> by_name;
  for (const NamedTensor& named : tensors) by_name[named.name] = named.tensor;
  return by_name;
}

Flag ToFlag(std::optional<bool> value) {
  return !value ? Flag::kAbsent : *value ? Flag::kTrue : Flag::kFalse;
}

std::optional<bool> FromFlag(Flag flag) {
  return flag == Flag::kAbsent ? std::nullopt : std::optional(flag == Flag::kTrue);
}

// paddle.jit.load needs an entry for every weight, so those that passes added get one.
std::vector<ParamInfo> InfoEntries(const Graph& graph, const std::vector<JitInfo>& info) {
  std::vector<ParamInfo> entries;
  llvm::StringSet<> listed;
  for (const JitInfo& entry : info) {
    listed.insert(entry.name);
    entries.push_back({entry.name, entry.structured_name, FromFlag(entry.stop_gradient),
                       FromFlag(entry.trainable)});
  }
  for (const Variable* variable : StoredVariables(graph)) {
    if (listed.contains(variable->name())) continue;
    ParamInfo& entry = entries.emplace_back(std::string(variable->name()));
    entry.stop_gradient = !variable->is_parameter() || variable->stop_gradient();
    if (variable->is_parameter()) entry.trainable = !variable->stop_gradient();
  }
  return entries;
}

absl::Status AddJitInfo(const Graph& graph, const std::string& path, FileGroup& files) {
  if (!graph.info().jit_info) {
    files.Remove(path);  // It would describe the weights that these replace.
    return absl::OkStatus();
  }
  const std::vector<ParamInfo> entries = InfoEntries(graph, *graph.info().jit_info);
  // Paddle spells the same entries differently. Its file stays, so that it does not count as
  // changed.
  const absl::StatusOr<MappedFile> old = MappedFile::Peek(path);
  const bool same =
      old.ok() && ParseParamsInfo(old->bytes()).value_or(std::vector<ParamInfo>()) == entries;
  return files.Add(
      path, same && !entries.empty() ? std::string(old->bytes()) : SerializeParamsInfo(entries),
      FileGroup::Role::kCompanion);
}

absl::Status CheckKinds(const Graph& graph, const std::string& path) {
  if (!IsWeightsFolder(path)) return CheckKindOfOutput(path, OutputKind::kWeights);
  for (const std::string& file : WeightPaths(path, StoredNames(graph)))
    OARLOCK_RETURN_IF_ERROR(CheckKindOfOutput(file, OutputKind::kWeights));
  return absl::OkStatus();
}

}  // namespace

bool HasWeights(const Graph& graph) {
  return std::ranges::any_of(StoredVariables(graph),
                             [](const Variable* variable) { return bool{variable->weight()}; });
}

std::vector<std::string_view> StoredNames(const Graph& graph) {
  std::vector<std::string_view> names;
  for (const Variable* variable : StoredVariables(graph)) names.push_back(variable->name());
  return names;
}

std::vector<std::string_view> AbsentWeights(const Graph& graph) {
  std::vector<std::string_view> names;
  for (const Variable* variable : StoredVariables(graph)) {
    if (!variable->weight()) names.push_back(variable->name());
  }
  return names;
}

bool ReadsAbsentWeights(const Graph& graph) {
  const auto read = [](const Value* argument) {
    return argument->kind() == ValueKind::kState && argument->HasUses();
  };
  // A file holds all the weights, so it also takes the place of those that the program has.
  return !AbsentWeights(graph).empty() &&
         (IsPir(graph) || std::ranges::any_of(graph.top().arguments(), read));
}

WantedWeights WeightsWantedBy(const Graph& graph) {
  return {AbsentWeights(graph), !HasWeights(graph) && !ReadsAbsentWeights(graph) &&
                                    !graph.top().yield().Inputs(kStateSlot).empty()};
}

absl::Status LoadJitInfo(Graph& graph, const std::string& path) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) return absl::OkStatus();
  OARLOCK_ASSIGN_OR_RETURN(const MappedFile file, MappedFile::Open(path));
  const absl::StatusOr<std::vector<ParamInfo>> entries = ParseParamsInfo(file.bytes());
  OARLOCK_RETURN_IF_ERROR(InContext(entries.status(), path));
  std::vector<JitInfo>& info = Builder(graph).info().jit_info.emplace();
  for (const ParamInfo& entry : *entries) {
    info.push_back(
        {entry.name, entry.structured_name, ToFlag(entry.stop_gradient), ToFlag(entry.trainable)});
  }
  return absl::OkStatus();
}

absl::Status LoadWeights(Graph& graph, const std::string& path) {
  std::vector<Weight> weights = WeightsOf(graph);
  OARLOCK_RETURN_IF_ERROR(ReadWeights(path, weights));
  OARLOCK_RETURN_IF_ERROR(LoadJitInfo(graph, path + ".info"));
  std::vector<NamedTensor> tensors;
  for (const Weight& weight : weights) tensors.push_back({weight.name, weight.tensor});
  return SetWeights(graph, tensors);
}

absl::Status SetWeights(Graph& graph, std::span<const NamedTensor> tensors) {
  const llvm::StringMap<Tensor> by_name = ByName(tensors);
  for (Variable* variable : StoredVariables(graph)) {
    const Tensor tensor = by_name.lookup(variable->name());
    if (!tensor) continue;
    OARLOCK_RETURN_IF_ERROR(CheckFit(WeightOf(*variable), tensor));
    Builder(graph).details(*variable).weight = tensor;
  }
  return InferTypes(graph).status();
}

absl::Status AddWeights(const Graph& graph, const std::string& path, FileGroup& files,
                        std::span<const NamedTensor> state, FileGroup::Role role) {
  OARLOCK_RETURN_IF_ERROR(CheckKinds(graph, path));
  if (IsNameOfStateDict(path)) return AddStateDict(graph, path, files, state);
  const llvm::StringMap<Tensor> newer = ByName(state);
  std::vector<Weight> weights = WeightsOf(graph);
  for (Weight& weight : weights) {
    if (newer.contains(weight.name)) weight.tensor = newer.lookup(weight.name);
  }
  if (IsWeightsFolder(path)) return WriteWeightsFolder(path, weights, files);
  OARLOCK_RETURN_IF_ERROR(WriteCombinedWeights(path, weights, files, role));
  return path.ends_with(".pdiparams") ? AddJitInfo(graph, path + ".info", files) : absl::OkStatus();
}

absl::Status AddBlankWeights(const Graph& graph, const std::string& path, FileGroup& files) {
  OARLOCK_RETURN_IF_ERROR(CheckKinds(graph, path));
  const auto blank = [](llvm::raw_ostream& out) {
    out.write_zeros(4);  // As every weights file starts.
    return absl::OkStatus();
  };
  if (!IsWeightsFolder(path)) return IsStream(path) ? absl::OkStatus() : files.Add(path, blank);
  for (const std::string& file : WeightPaths(path, StoredNames(graph))) {
    if (IsStream(file)) continue;
    OARLOCK_RETURN_IF_ERROR(files.Add(file, blank, FileGroup::Role::kCompanion, path));
  }
  return absl::OkStatus();
}

}  // namespace oarlock
