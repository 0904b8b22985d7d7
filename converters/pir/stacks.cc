#include "converters/pir/stacks.h"

#include "converters/pir/expansion.h"

namespace oarlock::pir {

absl::Status Stacks::Lower(const Op& op) {
  if (op.Is("cf.stack_create")) {
    Create(op);
    return absl::OkStatus();
  }
  OARLOCK_REQUIRE(op.Is("cf.tuple_push") || op.Is("cf.tuple_pop") || op.Is("cf.has_elements"),
                  kNoCounterpart);
  const Value* handle = op.Input(kOperands);
  Stack* stack = handle ? by_handle_.lookup(handle->home()) : nullptr;
  OARLOCK_REQUIRE(stack, "its stack does not come straight from cf.stack_create");
  if (op.Is("cf.tuple_push")) return Push(op, *stack);
  if (op.Is("cf.tuple_pop")) return Pop(op, *stack);
  Expansion e(lowering_, op);
  e.Yield(0, e.Less(e.Constant(0, DType::kI64, {1}), stack->depth));
  return absl::OkStatus();
}

void Stacks::Create(const Op& op) {
  Stack& stack = stacks_.emplace_back();
  stack.depth = Composer(lowering_, "stack").Constant(0, DType::kI64, {1});
  for (const Value& handle : op.Outputs(kResults)) by_handle_[handle.home()] = &stack;
}

absl::Status Stacks::Push(const Op& op, Stack& stack) {
  OARLOCK_REQUIRE(stack.tuple.empty(), "another op pushes on its stack");
  Composer composer(lowering_, stack.depth);
  for (const Use& use : op.Inputs(kOperands).subspan(1)) {
    std::vector<Pushed>& members = stack.tuple.emplace_back();
    for (const std::string& name : lowering_.NamesOf(use.get())) {
      Pushed& pushed = members.emplace_back(name);
      const Type type = lowering_.TypeOf(name);
      if (!type.dense()) continue;
      pushed.array = lowering_.Temporary(name + ".saved", type.WithKind(TypeKind::kArray));
      DraftVariable& array = *lowering_.draft.Find(pushed.array);
      array.block = lowering_.draft.Find(stack.depth)->block;
      array.removable = true;
      composer.Write(pushed.array, stack.depth, name);
    }
  }
  composer.Increment(stack.depth, 1);
  return absl::OkStatus();
}

absl::Status Stacks::Pop(const Op& op, const Stack& stack) {
  const std::span<Value> results = op.Outputs(kResults);
  OARLOCK_REQUIRE(results.size() == stack.tuple.size(), "it pops ", results.size(), " values, but ",
                  stack.tuple.size(), " were pushed");
  Composer(lowering_, stack.depth).Increment(stack.depth, -1);
  for (const Value& result : results) {
    const std::vector<Pushed>& members = stack.tuple[&result - results.data()];
    if (members.empty() || !IsRead(result)) continue;
    Names names = lowering_.Define(result);
    OARLOCK_REQUIRE(names.size() == members.size(), "a list differs from the one that was pushed");
    for (size_t i = 0; i < names.size(); ++i) {
      lowering_.draft.Find(names[i])->removable = true;
      if (members[i].array.empty()) {
        names[i] = members[i].name;
        OARLOCK_REQUIRE(lowering_.IsVisible(names[i]), "it hands on ", lowering_.TypeOf(names[i]),
                        ", which no tensor array can hold");
        continue;
      }
      lowering_.Emit({"read_from_array",
                      {{"X", {members[i].array}}, {"I", {stack.depth}}},
                      {{"Out", {names[i]}}}});
      lowering_.CopyConstant(members[i].name, names[i]);
    }
    lowering_.Bind(result, names);
  }
  return absl::OkStatus();
}

}  // namespace oarlock::pir
