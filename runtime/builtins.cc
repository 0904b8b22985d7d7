#include "runtime/builtins.h"

#include <algorithm>

#include "ir/devices.h"
#include "ir/regions.h"
#include "ir/schema.h"
#include "kernels/kernel.h"
#include "runtime/arrays.h"

namespace oarlock {
namespace {

using Action = std::function<absl::Status()>;

class ActionStep final : public Step {
 public:
  explicit ActionStep(Action action) : action_(std::move(action)) {}
  absl::Status Run() override { return action_(); }

 private:
  Action action_;
};

absl::StatusOr<size_t> ReadMask(const Cell& mask, size_t choices) {
  OARLOCK_ASSIGN_OR_RETURN(const int64_t index, ReadScalar(mask, "Mask"));
  OARLOCK_REQUIRE(index >= 0 && index < choices, "Mask is ", index, ", but there are ", choices,
                  " to choose from");
  return index;
}

// Inputs are in their cells before the first step, and nothing ever writes the cell of an undef.
Action Nothing(const Op&, Machine&) {
  return [] { return absl::OkStatus(); };
}

Action Fetch(const Op& op, Machine& machine) {
  return [&machine, &op, value = op.Input("X")]() -> absl::Status {
    OARLOCK_REQUIRE(value && machine[*value].defined(), "the output ", value ? value->name() : "",
                    " was never written");
    Output(op, *value, machine);
    return absl::OkStatus();
  };
}

Action Assign(const Op& op, Machine& machine) {
  const Cell& source = op.Input("X") ? machine[*op.Input("X")] : machine.absent;
  return [&machine, &source, out = op.Output("Out")] { return machine.Store(source, *out); };
}

Action SelectInput(const Op& op, Machine& machine) {
  return [&machine, choices = op.Inputs("X"), &mask = machine[*op.Input("Mask")],
          out = op.Output("Out")]() -> absl::Status {
    OARLOCK_ASSIGN_OR_RETURN(const size_t index, ReadMask(mask, choices.size()));
    return machine.Store(machine[choices[index]], *out);
  };
}

Action SelectOutput(const Op& op, Machine& machine) {
  return [&machine, &x = machine[*op.Input("X")], &mask = machine[*op.Input("Mask")],
          kept = op.Kept("Out"), outs = op.Outputs("Out")]() -> absl::Status {
    OARLOCK_ASSIGN_OR_RETURN(const size_t index, ReadMask(mask, outs.size()));
    for (size_t i = 0; i < outs.size(); ++i) {
      const Cell& old = i < kept.size() ? machine[kept[i]] : machine.absent;
      if (outs[i].home()) OARLOCK_RETURN_IF_ERROR(machine.Store(i == index ? x : old, outs[i]));
    }
    return absl::OkStatus();
  };
}

Action Sum(const Op& op, Machine& machine) {
  return [&machine, terms = op.Inputs("X"), out = op.Output("Out")]() -> absl::Status {
    Cell total;
    for (const Use& term : terms) {
      OARLOCK_ASSIGN_OR_RETURN(total, AddCells(total, machine[term], machine));
    }
    return machine.Store(total, *out);
  };
}

struct Builtin {
  std::string_view type;
  Action (*bind)(const Op&, Machine&);
  std::string_view required_output;
};

constexpr Builtin kBuiltins[] = {
    {kUndef, Nothing, ""},
    {"feed", Nothing, ""},
    {"fetch", Fetch, ""},
    {"assign", Assign, "Out"},
    {kToDevice, Assign, "Out"},
    {kToHost, Assign, "Out"},
    {"sum", Sum, "Out"},
    {"select_input", SelectInput, "Out"},
    {"select_output", SelectOutput, ""},
    {"write_to_array", WriteToArray, "Out"},
    {"read_from_array", ReadFromArray, "Out"},
    {"lod_array_length", ArrayLength, "Out"},
    {"tensor_array_to_tensor", ArrayToTensor, "Out"},
    {"tensor_array_to_tensor_grad", ArrayToTensorGrad, "X@GRAD"},
};

const Builtin* FindBuiltin(std::string_view type) {
  const Builtin* found = std::ranges::find(kBuiltins, type, &Builtin::type);
  return found == std::end(kBuiltins) ? nullptr : found;
}

template <typename T>
void AddElements(const Cell& a, const Cell& b, Cell& sum) {
  const auto* x = reinterpret_cast<const T*>(a.data);
  std::transform(x, x + a.type.size(), reinterpret_cast<const T*>(b.data),
                 reinterpret_cast<T*>(sum.data), std::plus());
}

}  // namespace

bool IsBuiltin(std::string_view type) {
  const Schema* schema = FindSchema(type);
  return FindBuiltin(type) || type == kYield ||
         (schema && (schema->HasTrait(Trait::kLoop) || schema->HasTrait(Trait::kBranch)));
}

bool RunsAsBuiltin(const Op& op, bool result_is_pooled) {
  if (op.Is("assign")) return result_is_pooled;
  if (op.Is("sum")) {
    return std::ranges::any_of(op.operands(), [](const Use& use) {
      return use.get() && use.get()->type().kind() == TypeKind::kArray;
    });
  }
  return !ControlRegions(op).empty() || op.Is(kYield) || FindBuiltin(op.type().str());
}

absl::StatusOr<std::unique_ptr<Step>> MakeBuiltinStep(const Op& op, Machine& machine) {
  const Builtin& builtin = *FindBuiltin(op.type().str());
  for (const SlotSchema& slot : op.schema()->inputs) {
    OARLOCK_REQUIRE(slot.optional || slot.names_only || op.Input(slot.name.str()), "the input ",
                    slot.name, " is missing");
  }
  OARLOCK_REQUIRE(builtin.required_output.empty() || op.Output(builtin.required_output),
                  "the output ", builtin.required_output, " is missing");
  return std::make_unique<ActionStep>(builtin.bind(op, machine));
}

void Output(const Op& op, const Value& value, Machine& machine) {
  const bool last = machine.last_fetches.contains(&op);
  const auto taken = [&](const Cell& cell) {
    if (last && machine.lends && !cell.has_gaps()) return ViewOf(cell);
    if (!last || !cell.chunk || !cell.chunk->owner || cell.chunk->growth.runs > 0 || cell.rows)
      return CopyOf(cell);
    // A second output of these bytes finds no owner, and gets a copy.
    Tensor given(cell.type.dtype(), cell.type.dims(), std::move(cell.chunk->owner));
    if (cell.lod) given.lod = *cell.lod;
    return given;
  };
  const auto add = [&](std::string name, const Cell& cell) {
    if (cell.data) machine.outputs.push_back({std::move(name), taken(cell)});
  };
  const Cell& cell = machine[value];
  add(std::string(value.name()), cell);
  if (cell.type.kind() != TypeKind::kArray || !cell.list) return;
  for (size_t i = 0; i < cell.list->size(); ++i)
    add(absl::StrCat(value.name(), ".", i), (*cell.list)[i]);
}

void ParallelCopy::Add(const Use& source, Location target) {
  const auto staged = machine_.plan.staging.find(&source);
  moves_.push_back({source.get(), target,
                    staged == machine_.plan.staging.end() ? Location() : Location{staged->second}});
}

absl::Status ParallelCopy::Run() {
  for (const Move& move : moves_) {
    const Cell& cell = machine_[*move.source];
    OARLOCK_REQUIRE(cell.defined(), move.source->name(), " was never written");
    if (move.staging.fixed())
      machine_.Copy(machine_.Address(move.staging), cell.on_device, cell.data, cell.on_device,
                    cell.byte_size());
  }
  for (const Move& move : moves_) {
    const Cell& cell = machine_[*move.source];
    machine_.Copy(machine_.Address(move.target), cell.on_device,
                  move.staging.fixed() ? machine_.Address(move.staging) : cell.data, cell.on_device,
                  cell.byte_size());
  }
  return absl::OkStatus();
}

absl::StatusOr<Cell> AddCells(const Cell& a, const Cell& b, Machine& machine) {
  const auto is_nothing = [](const Cell& cell) {
    return !cell.defined() || (cell.type.dense() && cell.type.size() == 0);
  };
  if (is_nothing(a) || is_nothing(b)) return machine.Keep(is_nothing(b) && a.defined() ? a : b);
  if (a.list && b.list) {
    Cell sum{.type = a.type, .list = std::make_shared<Cell::List>(*a.list)};
    sum.list->resize(std::max(a.list->size(), b.list->size()));
    for (size_t i = 0; i < b.list->size(); ++i) {
      OARLOCK_ASSIGN_OR_RETURN((*sum.list)[i], AddCells((*sum.list)[i], (*b.list)[i], machine));
    }
    return sum;
  }
  const DType dtype = a.type.dtype();
  if (a.type != b.type || !a.type.dense() || (dtype != DType::kF32 && dtype != DType::kF64)) {
    return Unsupported("gradients of types ", a.type, " and ", b.type, " cannot be added up");
  }
  Cell sum = machine.Allocate(a.type);
  sum.lod = a.lod;
  dtype == DType::kF32 ? AddElements<float>(a, b, sum) : AddElements<double>(a, b, sum);
  return sum;
}

}  // namespace oarlock
