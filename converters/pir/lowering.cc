#include "converters/pir/lowering.h"

#include <algorithm>

#include "absl/strings/strip.h"
#include "converters/pir/graph_form.h"
#include "converters/pir/indices.h"
#include "llvm/ADT/STLExtras.h"

namespace oarlock::pir {

std::string_view BaseName(const Op& op) {
  std::string_view name = op.type().str();
  return absl::ConsumePrefix(&name, "pd_op.") ? absl::StripSuffix(name, "_") : "";
}

const Value* OverwrittenOperand(const Op& op) {
  const std::string_view name = BaseName(op);
  // A gradient op is in place only where Paddle's pass found its operand dead.
  if (!op.type().str().ends_with('_') || name.ends_with("_grad") || name == "share_data")
    return nullptr;
  return op.Input(kOperands, name == "assign_out" || name == "where" ? 1 : 0);
}

bool IsRead(const Value& value) {
  return std::ranges::any_of(value.uses(), [](const Use& use) { return !use.user().Is(kYield); });
}

std::string_view BoundName(const Op& op) {
  if (op.Is("pd_op.fetch")) return op.attrs().String("name");
  if (op.Is("builtin.set_parameter")) return op.attrs().String("parameter_name");
  return op.Is("builtin.shadow_output") ? op.attrs().String("output_name") : "";
}

DraftOp CastOp(const std::string& from, DType from_type, const std::string& to, DType to_type) {
  return {"cast",
          {{"X", {from}}},
          {{"Out", {to}}},
          {{"in_dtype", static_cast<int>(from_type)}, {"out_dtype", static_cast<int>(to_type)}}};
}

Lowering::Lowering(const Graph& graph) {
  taken_.insert("feed");
  taken_.insert("fetch");
  for (const Block* source : graph.blocks()) {
    for (const Variable* variable : source->variables()) taken_.insert(variable->name());
  }
  Walk(graph.top(), [&](const Op& op) { Survey(op); });
  non_negative_ = FindNonNegative(graph, overwritten_);
}

// A value that gets a name later is computed into that name, which saves a copy.
void Lowering::Survey(const Op& op) {
  if (const Value* overwritten = OverwrittenOperand(op)) overwritten_.insert(overwritten->home());
  const Value* operand = op.Input(kOperands);
  if (!operand) return;
  const std::string_view name = BoundName(op);
  const Op* source = operand->op();
  if (name.empty() || !taken_.insert(name).second || !source) return;
  if (!source->Is(kParameter) && !source->Is(kData) && !source->Is("pd_op.feed")) {
    preferred_names_.try_emplace(operand->home(), name);
  }
}

Names Lowering::NamesOf(const Value* value) const {
  Names names = value ? names_.lookup(value->home()) : Names();
  for (std::string& name : names) {
    while (successors_.contains(name)) name = successors_.lookup(name);
  }
  return names;
}

Names Lowering::Define(const Value& value) {
  const Variable* home = value.home();
  if (!home || !home->type()) return {};
  std::string name(home->name());
  if (!overwritten_.contains(home)) name = preferred_names_.lookup_or(home, name);
  Names names;
  if (home->type().kind() == kVector) {
    for (const Type member : MemberTypes(*home)) {
      names.push_back(Temporary(absl::StrCat(name, ".", names.size()), member));
      draft.Find(names.back())->flags.stop_gradient = home->flags().stop_gradient;
    }
  } else {
    const int owner = &home->block() == &home->block().graph().top() ? 0 : block;
    names = {draft.Declare({name, owner, home->type(), home->flags()}).name};
  }
  return names_[home] = names;
}

void Lowering::Bind(const Value& value, Names names) {
  if (value.home()) names_[value.home()] = std::move(names);
}

Names Lowering::OperandNames(const Op& op) const {
  Names names;
  for (const Use& use : op.Inputs(kOperands)) llvm::append_range(names, NamesOf(use.get()));
  return names;
}

Names Lowering::DefineResults(const Op& op) {
  Names names;
  for (const Value& result : op.Outputs(kResults)) llvm::append_range(names, Define(result));
  return names;
}

std::string Lowering::Temporary(const std::string& stem, Type type) {
  std::string name = stem;
  while (!taken_.insert(name).second) name = absl::StrCat(stem, "_", ++repeats_[stem]);
  return draft.Declare({name, block, type}).name;
}

Type Lowering::TypeOf(const std::string& name) const {
  const DraftVariable* variable = draft.Find(name);
  return variable ? variable->type : Type();
}

bool Lowering::IsVisible(const std::string& name) const {
  const DraftVariable* variable = draft.Find(name);
  int at = block;
  while (variable && at >= 0 && at != variable->block) at = draft.blocks[at].parent;
  return variable && at >= 0;
}

void Lowering::Emit(DraftOp op) {
  std::optional<DraftOp> narrowing = Widen(op);
  op.attrs.emplace("op_role", role);
  draft.blocks[block].ops.push_back(std::move(op));
  if (narrowing) Emit(*std::move(narrowing));
}

void Lowering::Assign(const std::string& from, const std::string& to) {
  if (from != to) Emit({"assign", {{"X", {from}}}, {{"Out", {to}}}});
}

std::string Lowering::Cast(const std::string& name, DType dtype) {
  const Type type = TypeOf(name);
  if (type.dtype() == dtype) return name;
  const std::string cast = Temporary(absl::StrCat(name, ".", dtype), type.WithDType(dtype));
  draft.Find(cast)->removable = true;
  Emit(CastOp(name, type.dtype(), cast, dtype));
  return cast;
}

void Lowering::Overwrite(const Value& operand, const Value& result) {
  const Names names = NamesOf(&operand);
  Names results = NamesOf(&result);
  if (results.size() != names.size()) return;
  for (auto [name, newer] : llvm::zip(names, results)) {
    if (newer == name) continue;
    constants_.erase(name);
    const DraftVariable& variable = *draft.Find(name);
    if (variable.block == block && variable.flags.persistable != Flag::kTrue) {
      successors_[name] = newer;
    } else {
      Assign(std::exchange(newer, name), name);
    }
  }
  Bind(result, results);
}

int Lowering::InNewBlock(llvm::function_ref<void()> emit) {
  const int outer = std::exchange(block, std::ssize(draft.blocks));
  draft.blocks.push_back({outer});
  emit();
  return std::exchange(block, outer);
}

// No gradient op of ProgramDesc's will read its scopes, so it is a test.
void Lowering::EmitLoop(const std::string& condition, int body) {
  const std::string scopes = Temporary("scopes", Type::Unranked(TypeKind::kScopes));
  Emit({"while",
        {{"Condition", {condition}}},
        {{"StepScopes", {scopes}}},
        {{"is_test", true}},
        body});
}

void Lowering::EmitBranch(const std::string& condition, int body) {
  const std::string scopes = Temporary("scopes", Type::Unranked(TypeKind::kScopes));
  Emit({"conditional_block",
        {{"Cond", {condition}}},
        {{"Scope", {scopes}}},
        {{"is_scalar_condition", true}},
        body});
}

void Lowering::SetConstant(const Value& result, AttrValue elements) {
  const Names names = NamesOf(&result);
  if (names.size() != 1 || overwritten_.contains(result.home())) return;
  if (!preferred_names_.contains(result.home())) constants_[names[0]] = std::move(elements);
}

void Lowering::MakeRemovable(const Value& result) {
  if (preferred_names_.contains(result.home())) return;
  for (const std::string& name : NamesOf(&result)) draft.Find(name)->removable = true;
}

void Lowering::CopyConstant(const std::string& from, const std::string& to) {
  if (constants_.contains(from)) constants_.try_emplace(to, constants_.lookup(from));
}

std::optional<AttrValue> Lowering::Fold(const Names& names) {
  for (const std::string& name : names) {
    if (!constants_.contains(name)) return std::nullopt;
  }
  AttrValue all = names.empty() ? AttrKind::kLongs : constants_[names[0]].kind;
  for (const std::string& name : names) {
    const AttrValue part = constants_[name].As(all.kind);
    all.ints.insert(all.ints.end(), part.ints.begin(), part.ints.end());
    all.floats.insert(all.floats.end(), part.floats.begin(), part.floats.end());
    draft.Find(name)->removable = true;
  }
  return all;
}

}  // namespace oarlock::pir
