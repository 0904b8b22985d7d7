#include "ir/op_spec.h"

#include <cmath>

#include "absl/strings/str_format.h"
#include "ir/schema.h"

namespace oarlock {
namespace {

template <typename Slots>
auto& StoredSlot(Slots& slots, Symbol name) {
  for (auto& slot : slots) {
    if (slot.name == name && slot.kind == SlotKind::kStored) return slot;
  }
  slots.push_back({.name = name});
  return slots.back();
}

// Empty if an f32 holds the number.
std::string DigitsBeyondF32(const AttrValue& number) {
  if (number.ints.size() == 1)
    return number.As(AttrKind::kFloat).ToInts() == number.ints ? "" : absl::StrCat(number.ints[0]);
  if (number.floats.size() != 1) return "";
  const double exact = number.floats[0];
  return static_cast<float>(exact) == exact || std::isnan(exact) ? ""
                                                                 : absl::StrFormat("%.17g", exact);
}

// Other attributes may say the same thing and count first, so they must not go stale.
void KeepStandInsCurrent(OpSpec& spec, const Schema& schema, Symbol name, const AttrValue& value) {
  if (name == "value" && FindAttr(schema.defaults, "str_value")) {
    const std::string digits = DigitsBeyondF32(value);
    if (!digits.empty() || FindAttr(spec.attrs, "str_value")) spec.Attr("str_value", digits);
  }
  const auto lists_elements = [](Symbol attr, const AttrValue& list) {
    return attr.str().ends_with("values") && IsList(list.kind) && !list.ToFloats().empty();
  };
  if (!lists_elements(name, value)) return;
  std::erase_if(spec.attrs, [&](const Attr& other) {
    return other.name != name && lists_elements(other.name, other.value);
  });
}

}  // namespace

OpSpec::OpSpec(Symbol type) : type(type) {}

OpSpec::OpSpec(const Op& op)
    : type(op.type()), attrs(op.stored_attrs()), regions(op.regions().begin(), op.regions().end()) {
  if (op.schema() && op.schema()->user) user_op = op.schema();
  for (const Slot& slot : op.signature().inputs) {
    inputs.push_back({slot.name, slot.kind, {}, slot.names});
    for (const Use& use : op.operands(slot)) inputs.back().values.push_back(use.get());
  }
  for (const Slot& slot : op.signature().outputs) {
    outputs.push_back({slot.name, slot.kind, {}, slot.names});
    for (const Value& value : op.results(slot))
      outputs.back().results.push_back({value.home(), value.type()});
  }
}

OpSpec::OpSpec(const OpSpec&) = default;
OpSpec::OpSpec(OpSpec&&) noexcept = default;
OpSpec& OpSpec::operator=(const OpSpec&) = default;
OpSpec& OpSpec::operator=(OpSpec&&) noexcept = default;
OpSpec::~OpSpec() = default;

const Schema* OpSpec::schema() const { return user_op ? user_op : FindSchema(type.str()); }

OpSpec& OpSpec::In(Symbol slot, Value* value) { return In(slot, std::span(&value, value ? 1 : 0)); }

OpSpec& OpSpec::In(Symbol slot, std::span<Value* const> values) {
  StoredSlot(inputs, slot).values.assign(values.begin(), values.end());
  return *this;
}

OpSpec& OpSpec::Out(Symbol slot, Variable* home, Type result_type) {
  const Result result{home, result_type};
  return Out(slot, std::span(&result, 1));
}

OpSpec& OpSpec::Out(Symbol slot, std::span<const Result> results) {
  StoredSlot(outputs, slot).results.assign(results.begin(), results.end());
  return *this;
}

OpSpec& OpSpec::Attr(Symbol name, AttrValue value) {
  AttrKind kind = value.kind;
  if (const Schema* known = schema(); known && kind != AttrKind::kVar && kind != AttrKind::kVars) {
    const AttrValue* declared = known->FindDeclared(name.str());
    if (declared && value.ConvertsTo(declared->kind)) kind = declared->kind;
    if (!declared && name == "values") kind = AttrKind::kScalars;
    if (!user_op) KeepStandInsCurrent(*this, *known, name, value);
  }
  value = value.As(kind);
  for (auto attr = attrs.rbegin(); attr != attrs.rend(); ++attr) {
    if (attr->name == name) {
      attr->value = std::move(value);
      return *this;
    }
  }
  attrs.push_back({name, std::move(value)});
  return *this;
}

}  // namespace oarlock
