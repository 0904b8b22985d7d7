#include "runtime/coverage.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "ir/builder.h"
#include "ir/devices.h"
#include "ir/infer.h"
#include "ir/schema.h"
#include "passes/devices/place.h"
#include "runtime/builtins.h"
#include "runtime/prepare.h"

namespace oarlock {
namespace {

// The op's operands with one length for every unknown one, and ones for unknown setup data.
class StandIns : public OpFacts {
 public:
  StandIns(const Op& op, const OpFacts& facts, Dim length) {
    for (const Use& use : op.operands()) {
      Type type = facts.OperandType(op, use.index());
      Dims dims = type.dims();
      std::ranges::replace_if(dims, std::not_fn(IsKnown), IsSetupData(use) ? 1 : length);
      operands_.push_back(type = type.ranked() ? type.WithDims(dims) : type);
      const Tensor* known = facts.Data(op, use.index());
      data_.push_back(known ? *known
                      : IsSetupData(use) && type.IsStatic()
                          ? Tensor::FromInts(type.dtype(), dims, Dims{1})
                          : Tensor());
    }
  }

  Type OperandType(const Op&, int operand) const override { return operands_[operand]; }
  Type ResultType(const Op&, int result) const override { return results[result]; }
  const Tensor* Data(const Op&, int operand) const override {
    return data_[operand] ? &data_[operand] : nullptr;
  }

  std::vector<Type> results;

 private:
  std::vector<Type> operands_;
  std::vector<Tensor> data_;
};

std::string WhyNotOn(const Backend& backend, const Value& value, bool has_data) {
  const Type type = value.type();
  if (type.dense() && type.ranked() &&
      (!has_data || type.size() == 0 || backend.holds(type.dtype())))
    return "";
  if (!type) return "a value may never have been written";
  return absl::StrCat("the device holds no ", Type::Unranked(type.kind(), type.dtype()));
}

// An unknown length may have to match a known one, or to have room for a window.
Dims StandInLengths(const Op& op) {
  Dims lengths = {1, 64};
  for (const Use& use : op.operands()) {
    if (use.get())
      std::ranges::copy_if(use.get()->type().dims(), std::back_inserter(lengths), IsKnown);
  }
  return lengths;
}

// An op with the default attributes, whose operands have one shape. They hold f32, but for those in
// the slot at `position`, or in all slots if that is negative.
const Op& Sample(Graph& graph, const Schema& schema, const Dims& dims, int position, DType other) {
  Builder builder(graph);
  const auto variable = [&] { return &builder.AddFreshVariable(graph.top(), "sample", {}); };
  OpSpec spec(schema.type);
  spec.attrs = schema.required_attrs;
  for (const SlotSchema& slot : schema.inputs) {
    if (slot.setup_data || (slot.optional && !slot.list)) continue;
    const bool differs = position < 0 || &slot == &schema.inputs[position];
    spec.In(slot.name, &builder.AddArgument(graph.top(), ValueKind::kInput, *variable(),
                                            Type(differs ? other : DType::kF32, dims)));
  }
  for (const SlotSchema& slot : schema.outputs) spec.Out(slot.name, variable());
  return builder.Insert(graph.top(), nullptr, spec);
}

}  // namespace

std::string WhyNotOn(const Backend& backend, const Op& op, const OpFacts& facts) {
  if (!op.schema() || !HasKernel(backend.device, *op.schema()))
    return absl::StrCat("there is no ", absl::AsciiStrToUpper(backend.name), " kernel");
  for (const Use& use : op.operands()) {
    if (!use.get() || (!use.ReadsData() && !use.get()->type())) continue;
    std::string reason = WhyNotOn(backend, *use.get(), use.ReadsData() && !IsSetupData(use));
    if (!reason.empty()) return reason;
  }
  for (const Value& result : op.results()) {
    std::string reason = op.Writes(result) ? WhyNotOn(backend, result, true) : "";
    if (!reason.empty()) return reason;
  }
  absl::Status status;
  for (Dim length : StandInLengths(op)) {
    StandIns stand_ins(op, facts, length);
    std::vector<Type> results;
    Dims contents;
    if (status = ApplyShapeRule(op, stand_ins, results, contents); !status.ok()) continue;
    stand_ins.results = std::move(results);
    return std::string(
        Prepare(op, stand_ins, [](int) { return false; }, {backend.device}).status().message());
  }
  // Stand-ins seldom add up for an op that only moves elements, but its kernel takes any shape.
  const bool moves =
      op.schema()->view || op.schema()->parts || std::ranges::any_of(op.operands(), IsSetupData);
  return moves && FindKernel(backend.device, op.type().str()) ? "" : std::string(status.message());
}

bool RunsOn(const Backend& backend, const Schema& schema) {
  if (FindKernel(backend.device, schema.type.str())) return true;
  if (!schema.body || schema.HasTrait(Trait::kFusion)) return bool{schema.body};
  // One slot, or all, may need integers or bools.
  for (DType other : {DType::kF32, DType::kI64, DType::kI32, DType::kBool}) {
    for (int slot = -1; slot < (other == DType::kF32 ? 0 : std::ssize(schema.inputs)); ++slot) {
      for (Dim length : {2, 1}) {
        for (int rank : {2, 4, 1, 3, 5}) {
          Graph graph;
          const Op& op = Sample(graph, schema, Dims(rank, length), slot, other);
          const absl::StatusOr<PreparedKernel> prepared =
              PrepareFor(op, OpFacts::FromGraph(), [](int) { return false; }, {backend.device});
          if (prepared.ok() || absl::IsUnimplemented(prepared.status())) return prepared.ok();
        }
      }
    }
  }
  return false;
}

std::map<std::string, int64_t> WorkLeftOnHost(const Backend& backend, const Graph& graph,
                                              const OpFacts& facts) {
  std::map<std::string, int64_t> counts;
  Walk(graph.top(), [&](const Op& op) {
    if (!OnDevice(op) && !RunsAsBuiltin(op, true) && !IsSmall(op))
      ++counts[absl::StrCat(op.type(), " (", WhyNotOn(backend, op, facts), ")")];
  });
  return counts;
}

OARLOCK_PASSES {
  for (const Backend* backend : AllBackends()) {
    if (!backend->has_own_memory()) continue;
    DefinePlacingPass(
        {backend->name,
         [=](const Op& op, const OpFacts& facts) { return WhyNotOn(*backend, op, facts).empty(); },
         [](const Op& op) { return RunsAsBuiltin(op, false); }});
  }
}

}  // namespace oarlock
