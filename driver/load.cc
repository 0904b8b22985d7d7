#include "driver/load.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "converters/pir/pir.h"
#include "desc/model_paths.h"
#include "ir/infer.h"
#include "ir/program.h"
#include "ir/schema.h"
#include "llvm/ADT/StringSet.h"
#include "runtime/inputs/random.h"
#include "runtime/session.h"

namespace oarlock {
namespace {

absl::StatusOr<std::vector<NamedTensor>> RunStartup(const std::string& path, uint64_t seed) {
  const ModelSource options = {.model = path, .find_weights = false};
  OARLOCK_ASSIGN_OR_RETURN(Model startup, options.Load());
  const auto session = Session::Create(std::move(startup.graph), {.seed = seed});
  OARLOCK_RETURN_IF_ERROR(InContext(session.status(), startup.program_path));
  OARLOCK_RETURN_IF_ERROR(InContext((*session)->Run({}).status(), startup.program_path));
  return (*session)->State();
}

absl::Status MakeWeights(const ModelSource& options, Graph& graph) {
  if (!options.startup.empty()) {
    OARLOCK_ASSIGN_OR_RETURN(std::vector<NamedTensor> state,
                             RunStartup(options.startup, options.seed));
    // Paddle's AMP starts its half parameters in f32, and rounds them in `amp_init`.
    for (auto& [name, tensor] : state) {
      const Variable* variable = graph.top().Find(name);
      if (variable && IsHalf(variable->type().dtype()) && tensor.dtype() == DType::kF32)
        tensor = tensor.Cast(variable->type().dtype());
    }
    OARLOCK_RETURN_IF_ERROR(InContext(SetWeights(graph, state), options.startup));
  }
  if (!options.random_weights) return absl::OkStatus();
  OARLOCK_RETURN_IF_ERROR(AddRandomWeights(graph, options.seed));
  return InferTypes(graph).status();
}

std::vector<std::string> FetchedNames(const std::vector<std::string>& lists, const Graph& graph) {
  std::vector<std::string> names;
  // A name may itself hold commas and spaces.
  auto known = [&](std::string_view name) { return graph.top().Find(name) != nullptr; };
  for (const std::string& list : lists) {
    if (known(list)) {
      names.push_back(list);
      continue;
    }
    for (std::string_view name : absl::StrSplit(list, ',', absl::SkipWhitespace())) {
      names.emplace_back(known(name) ? name : absl::StripAsciiWhitespace(name));
    }
  }
  return names;
}

absl::Status Fetch(const std::vector<std::string>& lists, Graph& graph) {
  if (lists.empty()) return absl::OkStatus();
  return InContext(SetOutputs(graph, FetchedNames(lists, graph)), "--fetch");
}

absl::StatusOr<Model> LoadWith(const ModelSource& options, bool lower,
                               std::optional<ConversionCheck>* conversion = nullptr) {
  const bool make_weights = !options.startup.empty() || options.random_weights;
  OARLOCK_REQUIRE(options.weights.empty() || !make_weights,
                  "--weights cannot be combined with --startup or --random-weights");
  OARLOCK_ASSIGN_OR_RETURN(
      Model model,
      LoadModel(options.model, {options.weights, options.find_weights && !make_weights}));
  if (options.note) std::ranges::for_each(model.notes, options.note);
  if (options.find_weights && !make_weights && model.weights_path.empty() &&
      !AbsentWeights(*model.graph).empty()) {
    const std::string unread = UnreadWeights(model.program_path);
    if (!unread.empty() && options.note) options.note(absl::StrCat("read no weights: ", unread));
  }
  if (lower) OARLOCK_RETURN_IF_ERROR(InContext(Lower(model.graph, conversion), model.program_path));
  OARLOCK_RETURN_IF_ERROR(MakeWeights(options, *model.graph));
  OARLOCK_RETURN_IF_ERROR(InContext(Fetch(options.fetch, *model.graph), model.program_path));
  return model;
}

}  // namespace

absl::Status Lower(std::unique_ptr<Graph>& graph, std::optional<ConversionCheck>* conversion) {
  if (!IsPir(*graph)) return absl::OkStatus();
  OARLOCK_ASSIGN_OR_RETURN(std::unique_ptr<Graph> lowered, LowerPir(*graph));
  if (conversion) {
    OARLOCK_ASSIGN_OR_RETURN(*conversion, CheckConversion(*graph, *lowered));
  }
  graph = std::move(lowered);
  return absl::OkStatus();
}

absl::StatusOr<Model> ModelSource::Load(std::optional<ConversionCheck>* conversion) const {
  return LoadWith(*this, /*lower=*/true, conversion);
}

absl::StatusOr<Model> ModelSource::LoadAsItIs() const { return LoadWith(*this, /*lower=*/false); }

absl::Status ModelSource::CheckFetched(const Graph& graph,
                                       std::span<const NamedTensor> outputs) const {
  llvm::StringSet<> given;
  for (const NamedTensor& output : outputs) given.insert(output.name);
  for (const std::string& name : FetchedNames(fetch, graph)) {
    if (given.contains(name)) continue;
    OARLOCK_ASSIGN_OR_RETURN(const Value* value, FindLastValue(graph, name));
    const TypeKind kind = (value->type() ? value->type() : value->home()->type()).kind();
    if (kind == TypeKind::kArray) {
      if (!given.contains(name + ".0") && note)
        note(absl::StrCat("the array ", name, " has no element 0"));
      continue;
    }
    OARLOCK_REQUIRE(kind != TypeKind::kScopes, "--fetch: ", name, " holds scopes, not a tensor");
    return Invalid("--fetch: ", name,
                   " has no value after this run: the branch or loop that writes it did not run, "
                   "or its op left it unset");
  }
  return absl::OkStatus();
}

absl::Status RequireWeights(const Graph& graph) {
  for (const Value* argument : graph.top().arguments()) {
    if (argument->kind() != ValueKind::kState || argument->home()->weight()) continue;
    for (const Use& use : argument->uses()) {
      const Slot& slot = use.user().SlotOf(use);
      OARLOCK_REQUIRE(!slot.schema || slot.schema->may_be_undefined || !use.ReadsData() ||
                          !argument->type().dense(),
                      "there is no weight for ", argument->name(),
                      "; put the weights beside the program, or give --weights, --startup or ",
                      "--random-weights");
    }
  }
  return absl::OkStatus();
}

}  // namespace oarlock
