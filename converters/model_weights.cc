#include "converters/model_weights.h"

#include <algorithm>
#include <filesystem>

#include "desc/mapped_file.h"
#include "desc/params_info.h"
#include "desc/weights.h"
#include "ir/builder.h"
#include "ir/infer.h"
#include "ir/program.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/ADT/StringSet.h"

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

// paddle.jit.load needs an entry for every weight, so those that passes added get one.
std::string SerializeJitInfo(const Graph& graph, const std::vector<JitInfo>& info) {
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
  return SerializeParamsInfo(entries);
}

}  // namespace

bool HasWeights(const Graph& graph) {
  return std::ranges::any_of(StoredVariables(graph),
                             [](const Variable* variable) { return bool{variable->weight()}; });
}

std::vector<std::string_view> AbsentWeights(const Graph& graph) {
  std::vector<std::string_view> names;
  for (const Variable* variable : StoredVariables(graph)) {
    if (!variable->weight()) names.push_back(variable->name());
  }
  return names;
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
                        std::span<const NamedTensor> state) {
  const llvm::StringMap<Tensor> newer = ByName(state);
  std::vector<Weight> weights = WeightsOf(graph);
  for (Weight& weight : weights) {
    if (newer.contains(weight.name)) weight.tensor = newer.lookup(weight.name);
  }
  std::error_code ignored;
  if (path.ends_with('/') || std::filesystem::is_directory(path, ignored))
    return WriteWeightsFolder(path, weights, files);
  OARLOCK_RETURN_IF_ERROR(WriteCombinedWeights(path, weights, files));
  if (!path.ends_with(".pdiparams")) return absl::OkStatus();
  if (const auto& info = graph.info().jit_info) {
    return files.Add(path + ".info", SerializeJitInfo(graph, *info));
  }
  files.Remove(path + ".info");  // It would describe the weights that these replace.
  return absl::OkStatus();
}

bool HasWeightsOfFile(const Graph& graph, const std::string& path) {
  const std::vector<Weight> ours = WeightsOf(graph);
  std::vector<Weight> stored = ours;
  auto same = [](const Weight& a, const Weight& b) {
    return a.tensor && a.tensor.dims() == b.tensor.dims() && a.tensor.dtype() == b.tensor.dtype() &&
           std::equal(a.tensor.data(), a.tensor.data() + a.tensor.byte_size(), b.tensor.data());
  };
  return ReadWeights(path, stored).ok() && std::ranges::equal(ours, stored, same);
}

}  // namespace oarlock
