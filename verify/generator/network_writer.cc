#include "verify/generator/network_writer.h"

#include <algorithm>
#include <cmath>

#include "ir/builder.h"
#include "runtime/cell.h"
#include "verify/generator/evaluate_small.h"

namespace oarlock {
namespace {

bool IsMostlyNaN(const Tensor& tensor) {
  const auto is_nan = [](double value) { return std::isnan(value); };
  return IsFloat(tensor.dtype()) &&
         2 * std::ranges::count_if(tensor.ToDoubles(), is_nan) > tensor.size();
}

DescWriter::Slots Names(const Call::Slots& slots) {
  DescWriter::Slots names;
  for (const auto& [slot, variables] : slots) {
    names.emplace_back(slot, std::vector<std::string>());
    for (const Computed* variable : variables) names.back().second.push_back(variable->name);
  }
  return names;
}

}  // namespace

NetworkWriter::NetworkWriter(Dice& dice) : dice_(dice), open_(6) {
  if (dice_.Chance(60)) std::generate(open_.begin(), open_.end(), [&] { return dice_.Chance(55); });
  Builder(trials_).AddVariable(trials_.top(), "any", {});
}

Computed* NetworkWriter::NewOperand(Tensor tensor, Computed::Source source) {
  return &variables_.emplace_back(std::move(tensor), source);
}

absl::StatusOr<std::vector<Tensor>> NetworkWriter::Try(const Call& call) {
  Builder builder(trials_);
  Block& block = trials_.top();
  Variable* home = block.variables()[0];
  OpSpec spec(call.schema->type);
  spec.attrs = call.attrs;
  std::vector<Tensor> operands;
  for (const auto& [slot, variables] : call.inputs) {
    std::vector<Value*> values;
    for (const Computed* variable : variables) {
      operands.push_back(variable->tensor);
      values.push_back(
          &builder.AddArgument(block, ValueKind::kInput, *home, TypeOf(variable->tensor)));
    }
    spec.In(slot, values);
  }
  for (const auto& [slot, variables] : call.outputs)
    spec.Out(slot, std::vector(variables.size(), OpSpec::Result{home}));
  const Op& op = builder.Insert(block, nullptr, spec);
  // A kernel may skip a result that has no reader.
  for (Value& result : op.results())
    builder.Insert(block, nullptr, OpSpec("read").In("X", &result));

  OARLOCK_ASSIGN_OR_RETURN(std::vector<Tensor> results, EvaluateIfSmall(op, operands));
  for (const Value& result : op.results()) {
    const Tensor& tensor = results[result.index()];
    OARLOCK_REQUIRE(tensor || !op.Writes(result), "it does not give this result");
    // NaN in everything would hide what later ops do.
    OARLOCK_REQUIRE(!IsMostlyNaN(tensor) || dice_.Chance(5), "it gives NaN");
  }
  return results;
}

void NetworkWriter::Declare(Computed& operand) {
  const Tensor& tensor = operand.tensor;
  const Type type = TypeOf(tensor);
  if (operand.source == Computed::kWeight) {
    operand.name = desc_.Declare("w", type, {Flag::kTrue, Flag::kTrue, Flag::kFalse});
    weights_.push_back({operand.name, tensor});
  } else if (operand.source == Computed::kFill) {
    operand.name = desc_.Declare("c", type);
    desc_.Fill(operand.name, type, tensor.ToDoubles().at(0));
  } else {
    Dims dims = tensor.dims();
    for (Dim& dim : dims) {
      if (dim < std::ssize(open_) && open_[dim] && dice_.Chance(85)) dim = kDynamic;
    }
    operand.name = desc_.Feed("x", type.WithDims(dims));
    program_.inputs.push_back({operand.name, tensor});
  }
  readable_.push_back(&operand);
}

bool NetworkWriter::TryAdd(Call& call) {
  const absl::StatusOr<std::vector<Tensor>> results = Try(call);
  if (!results.ok()) return false;
  for (const auto& [slot, variables] : call.inputs) {
    for (Computed* variable : variables) {
      if (variable->name.empty()) Declare(*variable);
      variable->read |= !call.schema->FindInput(slot)->shape_only;
    }
  }
  auto next = results->begin();
  for (auto& [slot, variables] : call.outputs) {
    for (Computed*& variable : variables) {
      const Tensor& tensor = *next++;
      if (variable) {
        if (tensor) variable->tensor = tensor;
        continue;
      }
      // With the sizes that it has for these inputs, as a file may declare what is only a guess.
      const Type type = tensor ? TypeOf(tensor) : Type(DType::kF32, {0});
      variable = &variables_.emplace_back(tensor, Computed::kResult, desc_.Declare("t", type));
      if (tensor && !tensor.rows && !call.schema->FindOutput(slot)->auxiliary)
        readable_.push_back(variable);
    }
  }
  desc_.Add(call.schema->type.str(), Names(call.inputs), Names(call.outputs), call.attrs);
  calls_.push_back(call);
  return true;
}

absl::StatusOr<GeneratedProgram> NetworkWriter::Finish() && {
  for (const Computed* variable : readable_) {
    if (variable->source == Computed::kResult && (!variable->read || dice_.Chance(5)))
      desc_.Fetch(variable->name);
  }
  OARLOCK_ASSIGN_OR_RETURN(program_.graph, desc_.Import(weights_));
  return std::move(program_);
}

}  // namespace oarlock
