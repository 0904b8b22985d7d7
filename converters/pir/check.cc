// It shares no code with the lowering, and finds a value again by its name.
#include "converters/pir/check.h"

#include <algorithm>
#include <map>

#include "converters/pir/graph_form.h"
#include "ir/dims.h"
#include "ir/infer.h"
#include "ir/program.h"
#include "ir/regions.h"
#include "ir/schema.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/ADT/StringSet.h"

namespace oarlock {
namespace {

using pir::kOperands;
using pir::kResults;

// Paddle 3.3.1 or its translator declares f32 or a wrong rank for some of their results.
constexpr std::string_view kMisdeclared[] = {
    "accuracy",      "affine_grid",     "coalesce_tensor",       "crf_decoding",
    "edit_distance", "equal_all",       "generate_proposals_v2", "lookup_table_v2",
    "seed",          "slogdeterminant", "unique_consecutive",    "unique",
    "viterbi_decode"};

// For these it declares the operand's element type, also where they give another.
constexpr std::string_view kConverting[] = {"exp",   "expm1", "log",        "log10",
                                            "log1p", "log2",  "reduce_all", "reduce_any"};

struct Port {
  std::string_view name;
  Type type;
};

template <typename... Parts>
absl::Status Wrong(const Parts&... parts) {
  return absl::AbortedError(absl::StrCat("the conversion is wrong: ", parts...));
}

std::vector<Port> InOrder(const std::multimap<int64_t, Port>& ports) {
  std::vector<Port> ordered;
  for (const auto& [column, port] : ports) ordered.push_back(port);
  return ordered;
}

std::vector<Port> InputsOf(const Graph& graph) {
  std::multimap<int64_t, Port> inputs;
  llvm::StringSet<> seen;
  Walk(graph.top(), [&](const Op& op) {
    const Value* input = op.Is(pir::kData) || op.Is("pd_op.feed") ? op.Output(kResults) : nullptr;
    if (input && input->home() && !input->home()->persistable() &&
        seen.insert(input->name()).second)
      inputs.emplace(op.attrs().Int("col"), Port{input->name(), input->home()->type()});
  });
  std::vector<Port> ordered = InOrder(inputs);
  for (const Value* argument : graph.top().arguments()) {
    if (argument->home()->type()) ordered.push_back({argument->name(), argument->home()->type()});
  }
  return ordered;
}

std::vector<Port> OutputsOf(const Graph& graph) {
  std::multimap<int64_t, Port> outputs;
  Walk(graph.top(), [&](const Op& op) {
    if (const Value* output = op.Is("pd_op.fetch") ? op.Input(kOperands) : nullptr)
      outputs.emplace(op.attrs().Int("col"),
                      Port{op.attrs().String("name"), output->home()->type()});
  });
  return InOrder(outputs);
}

// The types of outputs are compared with those of all results.
absl::Status ComparePorts(std::string_view kind, const std::vector<Port>& before,
                          std::vector<Value*> after, std::string_view op_type) {
  // Without a feed or a fetch op, a value only counts as one.
  std::erase_if(after, [&](const Value* value) {
    const auto is_port = [&](const Use& use) { return use.user().Is(op_type); };
    return !(value->op() && value->op()->Is(op_type)) &&
           std::ranges::none_of(value->uses(), is_port);
  });
  if (before.size() != after.size())
    return Wrong("it has ", after.size(), " ", kind, "s, not ", before.size());
  for (const auto& [port, value] : llvm::zip(before, after)) {
    if (port.name != value->name())
      return Wrong("the ", kind, " ", port.name, " became ", value->name());
    if (op_type == "feed" && port.type != value->home()->type())
      return Wrong("the input ", port.name, " was ", port.type, " and is ", value->home()->type());
  }
  return absl::OkStatus();
}

absl::Status CompareWeight(const Variable& before, const Variable* after) {
  if (!after || !after->IsState()) return Wrong("the weight ", before.name(), " is lost");
  if (after->type() != before.type())
    return Wrong("the weight ", before.name(), " was ", before.type(), " and is ", after->type());
  if (after->is_parameter() != before.is_parameter() ||
      after->stop_gradient() != before.stop_gradient())
    return Wrong("the flags of ", before.name(), " changed");
  const auto bytes = [](const Tensor& tensor) {
    return tensor ? std::span(tensor.data(), tensor.byte_size()) : std::span<const std::byte>();
  };
  const auto old_bytes = bytes(before.weight());
  const auto new_bytes = bytes(after->weight());
  if (old_bytes.data() != new_bytes.data() && !std::ranges::equal(old_bytes, new_bytes))
    return Wrong("the elements of ", before.name(), " changed");
  return absl::OkStatus();
}

llvm::StringMap<Type> DeclaredTypes(const Graph& graph, const std::vector<Port>& outputs) {
  llvm::StringMap<Type> types;
  for (const Block* block : graph.blocks()) {
    for (const Variable* variable : block->variables()) {
      types[variable->name()] = variable->type();
      if (variable->type().kind() != pir::kVector) continue;
      int index = 0;
      for (const Type member : pir::MemberTypes(*variable))
        types.try_emplace(absl::StrCat(variable->name(), ".", index++), member);
    }
  }
  for (const Port& output : outputs) types[output.name] = output.type;
  Walk(graph.top(), [&](const Op& op) {
    for (const Use& use : op.Inputs(kOperands)) {
      // What a startup program computes takes the name of its weight.
      for (const char* attr : {"parameter_name", "output_name"}) {
        if (use.get() && op.attrs().HasAttr(attr))
          types.try_emplace(op.attrs().String(attr), use.get()->home()->type());
      }
      // Paddle gives what a loop starts with, and the stand-in for what a branch leaves unset, the
      // type of the value that takes its place.
      const Op* source = use.get() ? use.get()->op() : nullptr;
      if (source && (op.Is("pd_op.while") || (op.Is("cf.yield") && source->Is("pd_op.full"))))
        types[use.get()->name()] = Type();
    }
    for (const Value& result : op.Outputs(kResults)) {
      if (op.Is("pd_op.while")) types[result.name()] = Type();
    }
  });
  return types;
}

class TypeComparison {
 public:
  TypeComparison(llvm::StringMap<Type> declared, const KnownValues& known, ConversionCheck& counts)
      : declared_(std::move(declared)), known_(known), counts_(counts) {}

  absl::Status Check(const Op& op) {
    if (!op.regions().empty() || op.Is(kUndef) || op.Is("feed")) return absl::OkStatus();
    std::vector<Type> inferred;
    Dims contents;
    if (const absl::Status status = ApplyShapeRule(op, known_, inferred, contents); !status.ok())
      return Wrong(Describe(op), ": ", status.message());
    // Nor does it follow the shapes in an array. What comes of a wrong type may be wrong too.
    const bool converts = llvm::is_contained(kConverting, op.type().str()) && !inferred.empty() &&
                          inferred[0].dtype() != op.Input("X")->type().dtype();
    const bool mistyped = converts || llvm::is_contained(kMisdeclared, op.type().str());
    const bool doubtful =
        mistyped || std::ranges::any_of(op.operands(), [&](const Use& use) {
          return use.get() && (use.get()->home()->type().kind() == TypeKind::kArray ||
                               misdeclared_.contains(use.get()->name()));
        });
    for (const Value& result : op.results()) {
      const Type want = declared_.lookup(result.name());
      const SlotSchema* slot = op.SlotOf(result).schema;
      // The two releases lay out by-products in their own ways.
      if (!want.dense() || !op.Writes(result) || (slot && slot->auxiliary)) continue;
      ++counts_.results;
      const Type got = inferred[result.index()];
      if (!got.ranked() || !want.ranked()) continue;
      const bool fits =
          got.dense() && got.dtype() == want.dtype() && MayEqual(got.dims(), want.dims());
      // Its translator keeps the types of older programs, in which a scalar is a vector.
      const bool scalars = got.dtype() == want.dtype() && got.size() == 1 && want.size() == 1;
      if (!fits && !doubtful && !scalars) {
        return Wrong(Describe(op), " gives ", result.name(), " the type ", WithoutSymbols(got),
                     ", but the file declares ", want);
      }
      counts_.typed += fits;
      if (!fits || (doubtful && !mistyped && !want.IsStatic())) misdeclared_.insert(result.name());
    }
    return absl::OkStatus();
  }

 private:
  llvm::StringMap<Type> declared_;
  const KnownValues& known_;
  ConversionCheck& counts_;
  llvm::StringSet<> misdeclared_;
};

}  // namespace

absl::StatusOr<ConversionCheck> CheckConversion(const Graph& original, Graph& lowered) {
  const std::vector<Port> inputs = InputsOf(original);
  const std::vector<Port> outputs = OutputsOf(original);
  ConversionCheck counts = {.inputs = std::ssize(inputs), .outputs = std::ssize(outputs)};
  OARLOCK_RETURN_IF_ERROR(ComparePorts("input", inputs, ProgramInputs(lowered), "feed"));
  std::vector<Value*> fetched = ProgramOutputs(lowered);
  fetched.resize(fetched.size() - lowered.top().yield().Inputs(kOutputsSlot).size());
  OARLOCK_RETURN_IF_ERROR(ComparePorts("output", outputs, fetched, "fetch"));
  for (const Variable* weight : StateVariables(original)) {
    OARLOCK_RETURN_IF_ERROR(CompareWeight(*weight, lowered.top().FindLocal(weight->name())));
    ++counts.weights;
  }

  OARLOCK_ASSIGN_OR_RETURN(const KnownValues known, InferTypes(lowered));
  TypeComparison comparison(DeclaredTypes(original, outputs), known, counts);
  absl::Status status;
  Walk(lowered.top(), [&](const Op& op) {
    if (status.ok()) status = comparison.Check(op);
  });
  OARLOCK_RETURN_IF_ERROR(status);
  return counts;
}

}  // namespace oarlock
