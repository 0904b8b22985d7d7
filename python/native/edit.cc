// Edits from Python. Each is one rewrite, and declines whatever the Rewriter would take for a fault
// of its caller, so the graph stays valid without being verified. In a transaction they go to that.
#include "converters/pir/pir.h"
#include "ir/dims.h"
#include "ir/match/result.h"
#include "ir/regions.h"
#include "ir/rewrite/complete.h"
#include "ir/schema.h"
#include "llvm/ADT/DenseSet.h"
#include "python/native/convert.h"
#include "python/native/passes.h"

namespace oarlock::python {
namespace {

// In a pass, the reason for declining goes to the report. Elsewhere there is none, so it is raised.
bool Edit(Store& store, Symbol name, Op& root, llvm::function_ref<bool(Rewriter&)> edit) {
  Rewriter& rewriter = store.Editor();
  const bool applied = rewriter.Apply(name, root, [&] {
    return IsEditable(root.block()) ? edit(rewriter)
                                    : rewriter.Decline("it is in the block of an unknown op");
  });
  if (store.in_pass()) return applied;
  if (applied) return store.KeepGradients(), true;
  std::string reason = "it was declined";
  const std::vector<Remark> remarks = rewriter.record().Remarks();
  for (const Remark& remark : remarks) {
    if (remark.root == &root && remark.pattern == name) reason = remark.reason;
  }
  constexpr size_t kMostRemarks = 256;  // Each refusal reads them all.
  store.KeepGradients();
  if (remarks.size() > kMostRemarks) store.Settle();
  const nb::object type = nb::module_::import_("oarlock._errors").attr("Declined");
  PyErr_SetObject(type.ptr(), Str(reason).ptr());
  throw nb::python_error();
}

bool MayGo(Rewriter& rewriter, const Op& op) {
  return (!op.Is("feed") && !op.Is("fetch")) ||
         rewriter.Decline("the pass prune changes inputs and outputs");
}

bool ReplaceOp(Store& store, Handle handle, nb::handle parts) {
  const Pattern result = ToPatterns(parts, &store).back();
  Op& op = store.GetOp(handle);
  if (Transaction* edit = store.transaction()) {
    if (!MainResult(op)) Raise(Invalid(op.type(), " has no main result"));
    edit->Replace(*MainResult(op), result, Caller());
    if (!store.GetOp(handle).HasUsedResults()) edit->Erase(op, Caller());
    return true;
  }
  return Edit(store, "replace", op, [&](Rewriter& rewriter) {
    return MayGo(rewriter, op) && ReplaceByResult(result, rewriter, op);
  });
}

// The first op that comes after all these values of the block. Feeds stay together at the start.
Op& FirstAfter(Block& block, std::span<Value* const> values) {
  Op* first = &block.ops().front();
  for (const Value* value : values) {
    const Op* op = value->op();
    if (op && &op->block() == &block && !op->IsBefore(*first)) first = op->next();
  }
  while (first->Is("feed")) first = first->next();
  return *first;
}

// The new value may be computed from the old one, so its ops go after that.
bool ReplaceValue(Store& store, Handle handle, nb::handle parts) {
  const std::vector<Pattern> result = ToPatterns(parts, &store);
  Value& old_value = store.GetValue(handle);
  if (Transaction* edit = store.transaction())
    return edit->Replace(old_value, result.back(), Caller()), true;
  std::vector<Value*> needed = {&old_value};
  for (const Pattern& part : result) {
    if (part.node().given) needed.push_back(part.node().given);
  }
  Op& root = FirstAfter(old_value.block(), needed);
  return Edit(store, "replace", root, [&](Rewriter& rewriter) {
    llvm::DenseSet<const Use*> readers;
    for (const Use& use : old_value.uses()) {
      readers.insert(&use);
      if (use.user().IsBefore(root))
        return rewriter.Decline(use.user().type(), " reads ", old_value.name(),
                                " before its replacement can be computed");
    }
    if (readers.empty()) return rewriter.Decline("nothing reads ", old_value.name());
    Value* new_value = BuildResult(result.back(), rewriter, root, old_value);
    if (!new_value) return false;
    std::vector<Use*> inner;
    for (Use& use : old_value.uses()) {
      if (!readers.contains(&use)) inner.push_back(&use);
    }
    if (!rewriter.Replace(old_value, *new_value)) return false;
    for (Use* use : inner) rewriter.Edit().SetOperand(*use, &old_value);
    return true;
  });
}

bool Fits(Type old_type, Type new_type) {
  return !new_type || !old_type.ranked() || !new_type.ranked() ||
         (old_type.kind() == new_type.kind() && old_type.dtype() == new_type.dtype() &&
          MayEqual(old_type.dims(), new_type.dims()));
}

// Later ops and declarations rely on the types of the results, and the yield on what is written.
bool KeepsResults(Rewriter& rewriter, Op& op, const OpSpec& spec) {
  if (!op.regions().empty()) return rewriter.Decline(op.type(), " has a region");
  Builder builder(rewriter.graph());
  Op& trial = builder.Insert(op.block(), &op, spec);
  std::vector<Type> types;
  Dims contents;
  const absl::Status fits = ApplyShapeRule(trial, OpFacts::FromGraph(), types, contents);
  bool keeps =
      fits.ok() || rewriter.Decline("the new ", op.type(), " is invalid: ", fits.message());
  for (const Value& result : op.results()) {
    if (!keeps || !result.home()) continue;
    if (op.Writes(result) != trial.Writes(trial.results()[result.index()])) {
      if (result.HasUses() || result.home()->persistable())
        keeps = rewriter.Decline("it would change whether ", result.name(), " is written");
    } else if (!Fits(result.type(), types[result.index()])) {
      keeps = rewriter.Decline("the type of ", result.name(), " would change from ", result.type(),
                               " to ", types[result.index()]);
    }
  }
  builder.Erase(trial);
  return keeps;
}

bool Rebuild(Store& store, Rewriter& rewriter, Op& op, OpSpec spec) {
  DeriveAttrs(spec, rewriter.graph());
  if (!KeepsResults(rewriter, op, spec)) return false;
  store.Forward(op, rewriter.Rebuild(op, std::move(spec)));
  return true;
}

bool SetAttrs(Store& store, Handle handle, nb::handle given) {
  const AttrList attrs = ToAttrs(given);
  Op& op = store.GetOp(handle);
  if (Transaction* edit = store.transaction()) return edit->SetAttrs(op, attrs, Caller()), true;
  return Edit(store, "set_attrs", op, [&](Rewriter& rewriter) {
    OpSpec spec(op);
    if (const absl::Status status = ChangeAttrs(op, attrs, spec); !status.ok())
      return rewriter.Decline(status.message());
    return MayGo(rewriter, op) && Rebuild(store, rewriter, op, std::move(spec));
  });
}

bool SetInput(Store& store, Handle handle, nb::handle name, size_t index, nb::handle parts) {
  const Pattern result = ToPatterns(parts, &store).back();
  const std::string slot = Text(name);
  Op& op = store.GetOp(handle);
  if (!op.Input(slot, index)) Raise(Invalid(op.type(), " has no input ", slot, "[", index, "]"));
  if (Transaction* edit = store.transaction())
    return edit->SetInput(op, slot, index, result, Caller()), true;
  return Edit(store, "set_input", op, [&](Rewriter& rewriter) {
    const Use& use = op.Inputs(slot)[index];
    if (op.schema() && use.BindsName())
      return rewriter.Decline(op.type(), " finds ", use.get()->name(), " by its name");
    Value* value = BuildResult(result, rewriter, op, *use.get());
    if (!value) return false;
    OpSpec spec(op);
    spec.inputs[&op.SlotOf(use) - op.signature().inputs.data()].values[index] = value;
    return Rebuild(store, rewriter, op, std::move(spec));
  });
}

bool Erase(Store& store, Handle handle) {
  Op& op = store.GetOp(handle);
  if (Transaction* edit = store.transaction()) return edit->Erase(op, Caller()), true;
  return Edit(store, "erase", op, [&](Rewriter& rewriter) {
    for (const Value& result : op.results()) {
      if (result.HasUses()) return rewriter.Decline(result.name(), " is read, or is an output");
    }
    if (!op.regions().empty() && !HasEditableArguments(op))
      return rewriter.Decline("other ops may find the values of its region by name");
    if (!MayGo(rewriter, op)) return false;
    rewriter.Erase(op);
    return true;
  });
}

// In a pass it is a rewrite too, so that it is reported, and left out when bisection says so.
void EditVariables(Store& store, Symbol name, llvm::function_ref<absl::Status(Graph&)> edit) {
  Graph& graph = store.Write();
  if (store.transaction()) store.Editor().Edit();
  if (!store.in_pass() || store.transaction()) return Check(edit(graph));
  absl::Status status;
  Edit(store, name, graph.top().yield(), [&](Rewriter& rewriter) {
    status = edit(graph);
    if (status.ok()) rewriter.Edit();
    return status.ok();
  });
  Check(status);
}

// Sets is_parameter, or else stop_gradient. Other blocks may declare a persistable again, and
// .pdiparams.info has flags of its own.
void SetFlag(Store& store, Handle handle, bool is_parameter, bool value) {
  Variable& variable = store.GetVariable(handle);
  const auto flag = [](bool set) { return set ? Flag::kTrue : Flag::kFalse; };
  EditVariables(store, "set_flag", [&](Graph& graph) {
    OARLOCK_REQUIRE(!IsPir(graph), "this is a PIR program; apply(\"lower-pir\") before editing it");
    OARLOCK_REQUIRE(!is_parameter || !value || variable.IsState(), variable.name(),
                    " is not persistable, and so cannot be a parameter");
    Builder builder(graph);
    for (const Block* block : graph.blocks()) {
      Variable* copy = block->FindLocal(variable.name());
      if (!copy || block->Find(variable.name()) != &variable) continue;
      Declaration& declaration = builder.declaration(*copy);
      (is_parameter ? declaration.flags.is_parameter : declaration.flags.stop_gradient) =
          flag(value);
      if (declaration.source == Declaration::kImplied) declaration.source = Declaration::kFile;
    }
    if (!builder.info().jit_info) return absl::OkStatus();
    for (JitInfo& entry : *builder.info().jit_info) {
      if (entry.name != variable.name()) continue;
      if (!is_parameter) entry.stop_gradient = flag(value);
      const bool trained = is_parameter ? value : entry.trainable != Flag::kAbsent;
      entry.trainable = trained ? flag(entry.stop_gradient != Flag::kTrue) : Flag::kAbsent;
    }
    return absl::OkStatus();
  });
}

void ReplaceWeights(Store& store, nb::handle arrays) {
  const std::vector<NamedTensor> tensors = ToTensors(arrays);
  const auto find = [&](std::string_view name) {
    Variable* variable = nullptr;
    for (const Block* block : store.Read().blocks())
      variable = variable ? variable : block->Find(name);
    return variable && variable->IsState() ? variable : nullptr;
  };
  for (const auto& [name, tensor] : tensors) {
    if (!find(name)) Raise(Invalid("there is no persistable tensor ", name));
  }
  if (Transaction* edit = store.transaction()) {
    for (const auto& [name, tensor] : tensors) edit->SetWeight(*find(name), tensor, Caller());
    return;
  }
  store.Settle();  // A rewriter remembers constants.
  EditVariables(store, "set_weight", [&](Graph& graph) {
    std::vector<std::pair<Variable*, Tensor>> before;
    bool same_types = true;
    for (const auto& [name, tensor] : tensors) {
      Variable* variable = find(name);
      const Tensor& old = before.emplace_back(variable, variable->weight()).second;
      same_types &= old && old.dtype() == tensor.dtype() && old.dims() == tensor.dims() &&
                    !old.rows && !tensor.rows;
    }
    const auto set = [&](Variable* variable, const Tensor& tensor) {
      Builder(graph).details(*variable).weight = tensor;
    };
    // Inference takes a walk over the graph, but must also see the elements of a shape.
    const auto is_float = [](const NamedTensor& named) { return IsFloat(named.tensor.dtype()); };
    if (same_types && std::ranges::all_of(tensors, is_float)) {
      for (size_t i = 0; i < tensors.size(); ++i) set(before[i].first, tensors[i].tensor);
      return absl::OkStatus();
    }
    const absl::Status status = SetWeights(graph, tensors);
    if (!status.ok()) {
      for (const auto& [variable, old] : before) set(variable, old);
    }
    return status;
  });
}

}  // namespace

void BindEdits(nb::class_<Store>& store) {
  store.def("replace_op", ReplaceOp)
      .def("replace_value", ReplaceValue)
      .def("set_attrs", SetAttrs)
      .def("set_input", SetInput)
      .def("erase", Erase)
      .def("set_flag", SetFlag)
      .def("set_weights", ReplaceWeights);
}

}  // namespace oarlock::python
