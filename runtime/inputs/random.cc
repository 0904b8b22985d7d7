#include "runtime/inputs/random.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "ir/builder.h"
#include "ir/dims.h"
#include "ir/program.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/Support/xxhash.h"

namespace oarlock {
namespace {

// Uniform over [low, high); an integer type rounds down.
struct Range {
  double low;
  double high;
};

// What a vector or scalar is for, by the start of the name of a slot that reads it.
constexpr std::pair<std::string_view, Range> kRangeOfSlot[] = {
    {"Moment", {0, 0}},       {"Velocity", {0, 0}},  {"ZeroPoint", {0, 0}},
    {"Bias", {-0.1, 0.1}},    {"Mean", {-0.1, 0.1}}, {"LearningRate", {1e-3, 1e-3}},
    {"Variance", {0.5, 1.5}},
};

absl::StatusOr<Tensor> Uniform(std::string_view name, DType dtype, const Dims& dims, Range range,
                               uint64_t seed) {
  OARLOCK_REQUIRE(ByteSize(dtype, dims), "cannot make random values for ", name, ", which is ",
                  dtype, ToString(dims),
                  ": a tensor needs a known element type and shape, at most ", kMaxRank,
                  " dimensions and at most 64 TiB");
  // The standard fixes this engine's numbers, but not those of its distributions.
  std::mt19937_64 engine(llvm::xxh3_64bits(llvm::StringRef(name)) + seed);
  const bool whole = IsInteger(dtype) || dtype == DType::kBool;
  Tensor tensor(dtype, dims);
  constexpr int64_t kChunk = 1024;
  double values[kChunk];
  for (int64_t first = 0; first < tensor.size(); first += kChunk) {
    const int64_t count = std::min(kChunk, tensor.size() - first);
    for (double& value : std::span(values, count)) {
      value = range.low + (range.high - range.low) * 0x1p-53 * static_cast<int64_t>(engine() >> 11);
      if (whole) value = std::floor(value);
    }
    OARLOCK_REQUIRE(ConvertElements(DType::kF64, values, dtype,
                                    tensor.mutable_data() + first * SizeOf(dtype), count),
                    "cannot make random values of type ", dtype, " for ", name);
  }
  return tensor;
}

Range Centred(double variance) { return {-std::sqrt(3 * variance), std::sqrt(3 * variance)}; }

// The fewest rows of a table, if the value is used only to index tables.
int64_t IndexBound(const Value& ids) {
  int64_t bound = 0;
  for (const Use& use : ids.uses()) {
    if (!use.ReadsData()) continue;
    const Value* table = use.user().SlotOf(use).name == "Ids" ? use.user().Input("W") : nullptr;
    if (!table || table->type().rank() != 2 || table->type().dim(0) < 1) return 2;
    bound = bound == 0 ? table->type().dim(0) : std::min(bound, table->type().dim(0));
  }
  return bound == 0 ? 2 : bound;
}

Range WeightRange(Type type, const Value* value) {
  const Dims& dims = type.dims();
  if (!IsFloat(type.dtype())) return dims.size() < 2 ? Range{0, 0} : Range{0, 2};
  if (value) {
    for (const Use& use : value->uses()) {
      const std::string_view slot = use.user().SlotOf(use).name.str();
      for (const auto& [start, range] : kRangeOfSlot) {
        if (slot.starts_with(start)) return range;
      }
      if (slot == "Y" && dims.size() < 2) return {0.01, 0.1};  // A bias, or perhaps a divisor.
    }
  }
  if (dims.size() < 2) return {0.5, 1};
  const Dim fan_in = dims.size() == 2 ? dims[0] : Product(dims, 1, std::ssize(dims));
  return Centred(1.0 / static_cast<double>(std::max<Dim>(fan_in, 1)));
}

}  // namespace

absl::StatusOr<std::vector<NamedTensor>> RandomInputs(const Graph& graph,
                                                      std::span<const NamedShape> shapes,
                                                      uint64_t seed) {
  const std::vector<Value*> inputs = ProgramInputs(graph);
  OARLOCK_CHECK(inputs.size() == shapes.size());
  std::vector<NamedTensor> tensors;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const auto& [name, dims] = shapes[i];
    const DType dtype = inputs[i]->type().dtype();
    const Range range =
        IsFloat(dtype) ? Centred(1) : Range{0, static_cast<double>(IndexBound(*inputs[i]))};
    OARLOCK_ASSIGN_OR_RETURN(Tensor tensor, Uniform(name, dtype, dims, range, seed));
    const int levels = inputs[i]->home() ? inputs[i]->home()->declaration().lod_level : 0;
    if (levels > 0 && !dims.empty()) {
      tensor.lod.assign(levels, {0, 1});
      tensor.lod.back() = {0, dims[0]};
    }
    tensors.push_back({name, std::move(tensor)});
  }
  return tensors;
}

absl::Status AddRandomWeights(Graph& graph, uint64_t seed) {
  std::vector<const Value*> values(graph.variable_id_bound());
  for (const Value* argument : graph.top().arguments()) values[argument->home()->id()] = argument;
  for (Variable* variable : StateVariables(graph)) {
    const Type type = variable->type();
    if (variable->weight() || !type.dense()) continue;
    OARLOCK_ASSIGN_OR_RETURN(Builder(graph).details(*variable).weight,
                             Uniform(variable->name(), type.dtype(), type.dims(),
                                     WeightRange(type, values[variable->id()]), seed));
  }
  return absl::OkStatus();
}

}  // namespace oarlock
