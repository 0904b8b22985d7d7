// What oarlock.Transaction adds to the edits of edit.cc.
#include "ir/match/node.h"
#include "python/native/convert.h"
#include "python/native/passes.h"

namespace oarlock::python {
namespace {

Transaction& Open(Store& store) {
  store.Read();
  if (!store.transaction()) Raise(Invalid("this transaction is not open; use it in a `with`"));
  return *store.transaction();
}

Pattern One(Store& store, nb::handle parts) { return ToPatterns(parts, &store).back(); }

// The last part has them as its operands.
Transaction::Patterns Several(Store& store, nb::handle parts) {
  return One(store, parts).node().operands;
}

nb::list Handles(Store& store, const Transaction::Values& values) {
  return List(values, [&](const Value* value) { return store.HandleOf(value); });
}

// Returns the point that there was. None stands for the end.
nb::object SetPoint(Store& store, nb::handle op, bool after) {
  Transaction& edit = Open(store);
  const nb::object old = edit.point() ? nb::cast(store.HandleOf(edit.point())) : nb::none();
  if (op.is_none()) {
    edit.InsertAtEnd();
  } else {
    Op& place = store.GetOp(nb::cast<Handle>(op));
    after ? edit.InsertAfter(place, Caller()) : edit.InsertBefore(place, Caller());
  }
  return old;
}

Handle AddInput(Store& store, nb::handle name, nb::handle dtype, nb::handle dims,
                nb::handle names) {
  const Type type(ParseDType(Text(dtype)).value_or(DType::kUnknown), Ints(dims));
  return store.HandleOf(&Open(store).AddInput(Text(name), type, Texts(names), Caller()));
}

nb::list AddLoop(Store& store, nb::handle initial, nb::handle condition, nb::handle step) {
  using Values = Transaction::Values;
  const Values results = Open(store).AddLoop(
      Several(store, initial),
      [&](const Values& values) { return One(store, condition(Handles(store, values))); },
      [&](const Values& values) { return Several(store, step(Handles(store, values))); }, Caller());
  return Handles(store, results);
}

nb::list AddBranch(Store& store, nb::handle condition, nb::handle if_true, nb::handle if_false) {
  const Transaction::Values results = Open(store).AddBranch(
      One(store, condition), [&] { return Several(store, if_true()); },
      [&] { return Several(store, if_false()); }, Caller());
  return Handles(store, results);
}

}  // namespace

void BindTransactions(nb::class_<Store>& store) {
  store
      .def("begin_edit",
           [](Store& self, nb::handle name) { return self.BeginEdit(Text(name), Caller()); })
      .def("end_edit",
           [](Store& self, bool commit) {
             const absl::Status status = Catching([&] { self.EndEdit(commit); });
             self.KeepGradients();
             Check(status);
           })
      .def("set_point", SetPoint, nb::arg().none(), nb::arg())
      .def("add",
           [](Store& self, nb::handle parts, nb::handle name) {
             return self.HandleOf(&Open(self).Add(One(self, parts), Text(name), Caller()));
           })
      .def("add_input", AddInput)
      .def("add_output",
           [](Store& self, nb::handle parts, nb::handle name) {
             Open(self).AddOutput(One(self, parts), Text(name), Caller());
           })
      .def("add_weight",
           [](Store& self, nb::handle name, nb::handle raw, bool trainable) {
             return self.HandleOf(
                 &Open(self).AddWeight(Text(name), ToTensor(raw), trainable, Caller()));
           })
      .def("add_state",
           [](Store& self, nb::handle name, nb::handle raw) {
             return self.HandleOf(&Open(self).AddState(Text(name), ToTensor(raw), Caller()));
           })
      .def("update",
           [](Store& self, Handle state, nb::handle parts) {
             Open(self).Update(self.GetValue(state), One(self, parts), Caller());
           })
      .def("move", [](Store& self, Handle op) { Open(self).Move(self.GetOp(op), Caller()); })
      .def("inline", [](Store& self, Handle op,
                        int64_t times) { Open(self).Inline(self.GetOp(op), times, Caller()); })
      .def("add_loop", AddLoop)
      .def("add_branch", AddBranch);
}

}  // namespace oarlock::python
