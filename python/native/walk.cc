// Reading ops, values and variables.
#include <nanobind/stl/optional.h>

#include "converters/pir/pir.h"
#include "ir/program.h"
#include "ir/regions.h"
#include "ir/schema.h"
#include "ir/text/printer.h"
#include "python/native/convert.h"
#include "python/native/lease.h"
#include "python/native/store.h"
#include "support/mapping.h"

namespace oarlock::python {
namespace {

// The graph's own ops are no part of the program.
bool IsShown(const Op& op) { return !op.Is(kUndef) && !op.Is(kYield); }

template <typename Range>
nb::list Handles(Store& store, const Range& objects) {
  return List(objects, [&](const void* object) { return store.HandleOf(object); });
}

nb::list Ops(Store& store, const Block& block, bool nested) {
  std::vector<const Op*> ops;
  Walk(block, [&](const Op& op) {
    if (IsShown(op) && (nested || &op.block() == &block)) ops.push_back(&op);
  });
  return Handles(store, ops);
}

nb::dict Inputs(Store& store, Handle handle) {
  const Op& op = store.GetOp(handle);
  nb::dict slots;
  for (const Slot& slot : op.signature().inputs) {
    if (slot.kind == SlotKind::kNames || slot.kind == SlotKind::kKept) continue;
    slots[Str(slot.name.str())] =
        List(op.operands(slot), [&](const Use& use) { return store.HandleOrNone(use.get()); });
  }
  return slots;
}

nb::dict Outputs(Store& store, Handle handle) {
  const Op& op = store.GetOp(handle);
  nb::dict slots;
  for (const Slot& slot : op.signature().outputs) {
    if (slot.kind == SlotKind::kNames) continue;
    slots[Str(slot.name.str())] =
        List(op.results(slot), [&](const Value& result) { return store.HandleOrNone(&result); });
  }
  return slots;
}

nb::dict Attrs(Store& store, Handle handle) {
  const Op& op = store.GetOp(handle);
  nb::dict attrs = op.schema() ? FromAttrs(op.schema()->defaults) : nb::dict();
  attrs.update(FromAttrs(op.stored_attrs()));
  return attrs;
}

nb::list Users(Store& store, Handle handle) {
  std::vector<const Op*> users;
  for (const Use& use : store.GetValue(handle).uses()) {
    if (IsShown(use.user())) users.push_back(&use.user());
  }
  std::ranges::sort(users, [](const Op* a, const Op* b) { return a->IsBefore(*b); });
  users.erase(std::ranges::unique(users).begin(), users.end());
  return Handles(store, users);
}

nb::tuple FromType(Type type) {
  type = WithoutSymbols(type);
  return nb::make_tuple(Str(type.ToString()), Str(NameOf(type.dtype())),
                        type.ranked() ? List(type.dims()) : nb::none());
}

// Each name once: that of the first block which declares it.
nb::dict Variables(Store& store) {
  nb::dict variables;
  for (const Block* block : store.Settle().blocks()) {
    for (const Variable* variable : block->variables()) {
      const nb::str name = Str(variable->name());
      if (!variables.contains(name))
        variables[name] = store.HandleOf(block->Find(variable->name()));
    }
  }
  return variables;
}

std::optional<Handle> FindVariable(Store& store, nb::handle name) {
  const std::string text = Text(name);
  for (const Block* block : store.Read().blocks()) {
    if (block->FindLocal(text)) return store.HandleOf(block->Find(text));
  }
  return std::nullopt;
}

nb::list ModelInputs(Store& store) {
  const Graph& graph = store.Read();
  return Handles(store, IsPir(graph) ? PirInputs(graph) : ProgramInputs(graph));
}

nb::list ModelOutputs(Store& store) {
  const Graph& graph = store.Read();
  return Handles(store, IsPir(graph) ? PirOutputs(graph) : ProgramOutputs(graph));
}

Handle FindValue(Store& store, nb::handle given) {
  const Graph& graph = store.Read();
  const std::string name = Text(given);
  for (const Value* output : IsPir(graph) ? PirOutputs(graph) : std::vector<Value*>()) {
    if (PirName(*output) == name) return store.HandleOf(output);
  }
  return store.HandleOf(Unwrap(FindLastValue(graph, name)));
}

// The check comes last, since the file may change until the elements are safe.
nb::object FromWeight(const Store& store, const Tensor& tensor) {
  const Tensor lasting = Lasting(tensor);
  const std::shared_ptr<Mapping> mapping = Mapping::At(tensor.data());
  if (mapping && mapping->Changed()) Check(store.inputs()->CheckUnchanged());
  return FromTensor(lasting);
}

}  // namespace

void BindWalk(nb::class_<Store>& store) {
  store.def("ops", [](Store& self, bool nested) { return Ops(self, self.Read().top(), nested); })
      .def("inputs", ModelInputs)
      .def("outputs", ModelOutputs)
      .def("variables", Variables)
      .def("find_variable", FindVariable)
      .def("find_value", FindValue)
      .def("text", [](Store& self) { return Str(PrintGraph(self.Settle(), {.brief = true})); });

  store.def("op_erased", [](Store& self, Handle op) { return !self.FindOp(op); })
      .def("op_type", [](Store& self, Handle op) { return Str(self.GetOp(op).type().str()); })
      .def("op_text", [](Store& self, Handle op) { return Str(PrintOp(self.GetOp(op))); })
      .def("op_inputs", Inputs)
      .def("op_outputs", Outputs)
      .def("op_attrs", Attrs)
      .def("op_result",
           [](Store& self, Handle op) { return self.HandleOrNone(MainResult(self.GetOp(op))); })
      .def("op_regions", [](Store& self, Handle op) {
        return List(self.GetOp(op).regions(), [&](const Block* region) {
          return nb::make_tuple(Handles(self, region->arguments()), Ops(self, *region, false));
        });
      });

  store.def("value_type", [](Store& self, Handle value) { return FromType(self.TypeOf(value)); })
      .def("value_op",
           [](Store& self, Handle value) {
             const Op* op = self.GetValue(value).op();
             return op && IsShown(*op) ? std::optional(self.HandleOf(op)) : std::nullopt;
           })
      .def("value_name",
           [](Store& self, Handle value) { return Str(PirName(self.GetValue(value))); })
      .def("value_users", Users)
      .def("value_variable",
           [](Store& self, Handle value) { return self.HandleOf(self.GetValue(value).home()); })
      .def("value_constant", [](Store& self, Handle value) {
        return FromWeight(self, self.Constant(self.GetValue(value)));
      });

  store
      .def("variable_name",
           [](Store& self, Handle variable) { return Str(self.GetVariable(variable).name()); })
      .def("variable_type",
           [](Store& self, Handle variable) { return FromType(self.GetVariable(variable).type()); })
      .def("variable_flags",
           [](Store& self, Handle handle) {
             const Variable& variable = self.GetVariable(handle);
             return nb::make_tuple(variable.persistable(), variable.is_parameter(),
                                   variable.stop_gradient());
           })
      .def("variable_has_weight",
           [](Store& self, Handle variable) { return bool{self.GetVariable(variable).weight()}; })
      .def("variable_weight", [](Store& self, Handle variable) {
        return FromWeight(self, self.GetVariable(variable).weight());
      });
}

}  // namespace oarlock::python
