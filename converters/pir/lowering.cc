#include "converters/pir/lowering.h"

#include "absl/strings/strip.h"
#include "converters/pir/graph_form.h"

namespace oarlock::pir {

std::string_view BaseName(const Op& op) {
  std::string_view name = op.type().str();
  return absl::ConsumePrefix(&name, "pd_op.") ? absl::StripSuffix(name, "_") : "";
}

bool IsInPlace(const Op& op) { return op.type().str().ends_with('_'); }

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
}

// A value that gets a name later is computed into that name, which saves a copy.
void Lowering::Survey(const Op& op) {
  const Value* operand = op.Input(kOperands, op.Is("pd_op.assign_out_") ? 1 : 0);
  if (!operand) return;
  if (IsInPlace(op)) overwritten_.insert(operand->home());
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

std::string Lowering::Temporary(const std::string& stem, Type type) {
  std::string name = stem;
  while (!taken_.insert(name).second) name = absl::StrCat(stem, "_", taken_.size(), name.size());
  return draft.Declare({name, block, type}).name;
}

Type Lowering::TypeOf(const std::string& name) const {
  const DraftVariable* variable = draft.Find(name);
  return variable ? variable->type : Type();
}

void Lowering::Emit(DraftOp op) {
  op.attrs.emplace("op_role", role);
  draft.blocks[block].ops.push_back(std::move(op));
}

void Lowering::Assign(const std::string& from, const std::string& to) {
  if (from != to) Emit({"assign", {{"X", {from}}}, {{"Out", {to}}}});
}

std::string Lowering::Cast(const std::string& name, DType dtype) {
  const Type type = TypeOf(name);
  if (type.dtype() == dtype) return name;
  const std::string cast = Temporary(absl::StrCat(name, ".", dtype), type.WithDType(dtype));
  Emit(CastOp(name, type.dtype(), cast, dtype));
  return cast;
}

void Lowering::Overwrite(const std::string& name, const Value& result) {
  const Names results = NamesOf(&result);
  if (results.size() != 1 || results[0] == name) return;
  constants_.erase(name);
  const DraftVariable& variable = *draft.Find(name);
  if (variable.block == block && variable.flags.persistable != Flag::kTrue) {
    successors_[name] = results[0];
    return;
  }
  Assign(results[0], name);
  Bind(result, {name});
}

void Lowering::SetConstant(const Value& result, AttrValue elements) {
  const Names names = NamesOf(&result);
  if (names.size() != 1 || overwritten_.contains(result.home())) return;
  if (!preferred_names_.contains(result.home())) constants_[names[0]] = std::move(elements);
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
    draft.Find(name)->folded = true;
  }
  return all;
}

}  // namespace oarlock::pir
