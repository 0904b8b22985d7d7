// Ops whose bodies, shape functions and implementations are Python's, and how ops are written.
#include "ir/user_ops.h"

#include "driver/op_report.h"
#include "ir/match/node.h"
#include "python/native/convert.h"
#include "python/native/passes.h"

namespace oarlock::python {
namespace {

std::string Interfaces(std::span<const Schema* const> schemas) {
  std::string text;
  llvm::raw_string_ostream out(text);
  llvm::json::OStream json(out);
  json.object([&] {
    for (const Schema* schema : schemas)
      json.attributeObject(schema->type.str(), [&] { WriteInterface(json, *schema); });
  });
  return text;
}

// All that it declares, each in its declared kind.
nb::dict AttrsOf(const Op& op) {
  AttrList attrs;
  for (const AttrList* declared : {&op.schema()->required_attrs, &op.schema()->defaults}) {
    for (const auto& [name, fallback] : *declared) {
      if (const AttrValue* value = op.attrs().Find(name.str()))
        attrs.push_back({name, value->As(fallback.kind)});
    }
  }
  return FromAttrs(attrs);
}

// A list for each input of the schema.
nb::list BySlot(const Op& op, absl::FunctionRef<nb::object(std::string_view, int)> convert) {
  return List(op.schema()->inputs, [&](const SlotSchema& slot) {
    nb::list operands;
    for (size_t i = 0; i < op.Inputs(slot.name.str()).size(); ++i) {
      if (op.Input(slot.name.str(), i))
        operands.append(convert(slot.name.str(), static_cast<int>(i)));
    }
    return operands;
  });
}

nb::object FromType(Type type) {
  const auto element = [](Dim dim) { return OfDim(dim).element(); };
  return nb::make_tuple(type.dtype() == DType::kUnknown ? nb::none() : Str(NameOf(type.dtype())),
                        type.ranked() ? nb::object(List(type.dims(), element)) : nb::none());
}

// The function answers with a str if it has to know more.
void CallWithTypes(const nb::object& function, const OpView& op,
                   absl::FunctionRef<void(nb::handle)> take) {
  std::optional<std::string> undecided;
  const absl::Status status = WithGil([&] {
    const nb::object answer = function(AttrsOf(op.op()), BySlot(op.op(), [&](auto slot, int index) {
                                         return FromType(op.Input(slot, index));
                                       }));
    nb::isinstance<nb::str>(answer) ? static_cast<void>(undecided = Text(answer)) : take(answer);
  });
  if (!status.ok()) oarlock::Raise(Mistake(status.message()));
  if (undecided) oarlock::Raise(Undecided(*undecided));
}

void SetBody(const UserOp& user_op, nb::object given) {
  user_op.Body([function = Share(std::move(given))](const OpUse& op) {
    std::vector<Pattern> operands;
    for (const SlotSchema& slot : op.view().op().schema()->inputs) {
      for (int i = 0; i < op.Count(slot.name.str()); ++i) {
        if (op.view().Has(slot.name.str(), i)) operands.push_back(op.In(slot.name.str(), i));
      }
    }
    std::optional<Pattern> result;
    CallWithTypes(*function, op.view(),
                  [&](nb::handle parts) { result = ToPatterns(parts, nullptr, operands).back(); });
    return *result;
  });
}

void SetShapes(const UserOp& user_op, nb::object given) {
  user_op.Shapes([function = Share(std::move(given))](const OpUse& op) {
    std::vector<Type> types;
    CallWithTypes(*function, op.view(), [&](nb::handle answer) {
      for (const nb::handle type : answer) {
        Dims dims = Ints(type[1]);
        for (Dim& dim : dims) dim = OfElement(dim).dim();
        types.emplace_back(ParseDType(Text(type[0])).value_or(DType::kUnknown), dims);
      }
    });
    return types;
  });
}

void SetImplementation(const UserOp& user_op, nb::object given, nb::handle line) {
  const auto code = [function = Share(std::move(given))](OpCall& call) {
    const Op& op = call.op();
    const absl::Status status = WithGil([&] {
      // Copies, since Python may keep them.
      const nb::list operands = BySlot(op, [&](std::string_view slot, int index) {
        return FromTensor(call.In(slot, index).Copy(), /*writable=*/true);
      });
      const nb::list types = List(op.schema()->outputs, [&](const SlotSchema& slot) {
        const Value* result = op.Output(slot.name.str());
        const Tensor* memory = result ? &call.Out(slot.name.str()) : nullptr;
        return Str(NameOf(!result   ? DType::kUnknown
                          : *memory ? memory->dtype()
                                    : result->type().dtype()));
      });
      const nb::object results = (*function)(AttrsOf(op), operands, types);
      for (const auto [index, slot] : llvm::enumerate(op.schema()->outputs)) {
        if (op.Output(slot.name.str())) call.Out(slot.name.str()) = ToTensor(results[index]);
      }
    });
    return status.ok() ? status : Mistake(status.message());
  };
  user_op.Implementation(code, SourceLine(Text(line)));
}

// `required` has a sample of the kind of each.
UserOp Make(nb::handle name, nb::handle line, nb::handle inputs, nb::handle outputs,
            nb::handle defaults, nb::handle required) {
  const UserOp user_op =
      UserOp(Text(name), SourceLine(Text(line))).In(Text(inputs)).Out(Text(outputs));
  for (const auto& [attr, value] : ToAttrs(defaults)) user_op.Attr(attr.str(), value);
  for (const auto& [attr, value] : ToAttrs(required)) user_op.RequiredAttr(attr.str(), value.kind);
  return user_op;
}

}  // namespace

void BindUserOps(nb::module_& module, nb::class_<Store>& store) {
  nb::class_<UserOp>(module, "UserOp")
      .def("name", [](const UserOp& self) { return Str(self.schema().user->name.str()); })
      .def("interface",
           [](const UserOp& self) { return Str(Interfaces(std::array{&self.schema()})); })
      .def("set_body", SetBody)
      .def("set_shapes", SetShapes)
      .def("set_implementation", SetImplementation);
  module.def("user_op", Make).def("interfaces", [] { return Str(Interfaces(AllSchemas())); });
  store.def("user_ops", [](Store& self) {
    nb::dict ops;
    Walk(self.Read().top(), [&](const Op& op) {
      if (IsUserOp(op) && !ops.contains(Str(op.type().str())))
        ops[Str(op.type().str())] = nb::cast(UserOp(*op.schema()));
    });
    return ops;
  });
}

}  // namespace oarlock::python
