#include "ir/schema.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "ir/body.h"

namespace oarlock {
namespace {

std::map<std::string, Schema, std::less<>>& Registry() {
  static auto& registry = *new std::map<std::string, Schema, std::less<>>;
  return registry;
}

std::vector<std::string_view> Words(std::string_view text) {
  return absl::StrSplit(text, ' ', absl::SkipEmpty());
}

void AddSlots(std::vector<SlotSchema>& slots, std::string_view text) {
  for (std::string_view word : Words(text)) {
    const bool optional = absl::ConsumeSuffix(&word, "?");
    const bool list = absl::ConsumeSuffix(&word, "*");
    slots.push_back({.name = word, .optional = optional || list, .list = list});
    if (absl::ConsumeSuffix(&word, "@GRAD")) slots.back().gradient_of = word;
  }
}

const SlotSchema* FindSlot(const std::vector<SlotSchema>& slots, std::string_view name) {
  for (const SlotSchema& slot : slots) {
    if (slot.name == name) return &slot;
  }
  return nullptr;
}

template <typename T>
bool TryMark(std::vector<SlotSchema>& slots, std::string_view name, T SlotSchema::* field,
             T value) {
  for (SlotSchema& slot : slots) {
    if (slot.name == name) {
      slot.*field = value;
      return true;
    }
  }
  return false;
}

template <typename T>
void MarkAll(std::vector<SlotSchema>& slots, std::string_view names, T SlotSchema::* field,
             T value) {
  for (std::string_view name : Words(names)) {
    if (!TryMark(slots, name, field, value)) {
      CheckFailed(__FILE__, __LINE__,
                  absl::StrCat("a schema marks the undeclared slot ", name).c_str());
    }
  }
}

void SetAttr(AttrList& attrs, std::string_view name, AttrValue value) {
  std::erase_if(attrs, [&](const Attr& attr) { return attr.name == name; });
  attrs.push_back({name, std::move(value)});
}

SlotPair Pair(const Schema& schema, std::string_view input, std::string_view output,
              OffsetRule offset, OpPredicate when) {
  if (!schema.FindInput(input) || !schema.FindOutput(output)) {
    CheckFailed(__FILE__, __LINE__,
                absl::StrCat(schema.type, " lacks ", input, " or ", output).c_str());
  }
  return {input, output, offset, when};
}

Schema& Named(Schema& schema, std::string_view type) {
  schema.type = type;
  if (absl::ConsumeSuffix(&type, "_grad")) schema.Is(Role::kGradient).gradient_of = type;
  return schema;
}

}  // namespace

Schema& Schema::In(std::string_view slots) {
  AddSlots(inputs, slots);
  return *this;
}

Schema& Schema::Out(std::string_view slots) {
  AddSlots(outputs, slots);
  return *this;
}

Schema& Schema::Attr(std::string_view name, AttrValue default_value) {
  SetAttr(defaults, name, default_value.As(default_value.kind));
  return *this;
}

Schema& Schema::RequiredAttr(std::string_view name, AttrKind kind) {
  SetAttr(required_attrs, name, kind);
  return *this;
}

Schema& Schema::OptionalAttr(std::string_view name, AttrKind kind) {
  SetAttr(optional_attrs, name, kind);
  return *this;
}

Schema& Schema::Takes(std::string_view slots, Elements elements) {
  MarkAll(inputs, slots, &SlotSchema::elements, elements);
  return *this;
}

Schema& Schema::Body(BodyRule rule) {
  body = std::move(rule);
  if (!infer) infer = InferFromBody;
  return *this;
}

Schema& Schema::Opaque(std::string_view reason) {
  opaque = Symbol(reason).str();
  return *this;
}

Schema& Schema::Gradient(GradientRule rule) {
  gradient = std::move(rule);
  return *this;
}

Schema& Schema::Infer(ShapeRule rule) {
  infer = std::move(rule);
  return *this;
}

Schema& Schema::HasEffect(Effect new_effect, OpPredicate when) {
  effect = new_effect;
  effect_when = when;
  return *this;
}

Schema& Schema::Differentiable() {
  differentiable = true;
  return *this;
}

Schema& Schema::ShapeOnly(std::string_view slots) {
  MarkAll(inputs, slots, &SlotSchema::shape_only, true);
  return *this;
}

Schema& Schema::SetupData(std::string_view slots) {
  MarkAll(inputs, slots, &SlotSchema::setup_data, true);
  return *this;
}

Schema& Schema::MayBeUndefined(std::string_view slots) {
  MarkAll(inputs, slots, &SlotSchema::may_be_undefined, true);
  return *this;
}

Schema& Schema::AnyKind() {
  any_kind = true;
  return *this;
}

Schema& Schema::Auxiliary(std::string_view slots) {
  MarkAll(outputs, slots, &SlotSchema::auxiliary, true);
  return *this;
}

Schema& Schema::InPlace(std::string_view input, std::string_view output, OpPredicate when) {
  in_place.push_back(Pair(*this, input, output, nullptr, when));
  return *this;
}

Schema& Schema::View(std::string_view input, std::string_view output, OffsetRule offset) {
  view = Pair(*this, input, output, offset, nullptr);
  return *this;
}

Schema& Schema::Parts(std::string_view input, std::string_view output, OffsetRule offset) {
  parts = Pair(*this, input, output, offset, nullptr);
  return *this;
}

Schema& Schema::Tied(std::string_view input, std::string_view output) {
  tied.push_back(Pair(*this, input, output, nullptr, nullptr));
  return *this;
}

Schema& Schema::Unwritten(std::string_view slots, OpPredicate when) {
  MarkAll(outputs, slots, &SlotSchema::unwritten, when);
  return *this;
}

Schema& Schema::Keeps(std::string_view slots) {
  MarkAll(outputs, slots, &SlotSchema::kept, true);
  return *this;
}

Schema& Schema::BindsNames(std::string_view slots) {
  MarkAll(inputs, slots, &SlotSchema::binds_name, true);
  return *this;
}

Schema& Schema::NamesOnly(std::string_view slots) {
  for (std::string_view name : Words(slots)) {
    if (!TryMark(inputs, name, &SlotSchema::names_only, true))
      MarkAll(outputs, name, &SlotSchema::names_only, true);
  }
  return *this;
}

Schema& Schema::Axes(const AxisRule& rule) {
  axes = &rule;
  return *this;
}

Schema& Schema::Is(Trait trait) {
  traits |= 1U << static_cast<int>(trait);
  return *this;
}

Schema& Schema::Is(Role new_role) {
  role = new_role;
  return *this;
}

Schema& Schema::Mark(std::string_view slots, SlotRole slot_role) {
  MarkAll(inputs, slots, &SlotSchema::role, slot_role);
  return *this;
}

const SlotSchema* Schema::FindInput(std::string_view name) const { return FindSlot(inputs, name); }

const SlotSchema* Schema::FindOutput(std::string_view name) const {
  return FindSlot(outputs, name);
}

const AttrValue* Schema::FindDeclared(std::string_view attr) const {
  for (const AttrList* attrs : {&defaults, &required_attrs, &optional_attrs}) {
    if (const AttrValue* declared = FindAttr(*attrs, attr)) return declared;
  }
  return nullptr;
}

bool HasTrait(const Op& op, Trait trait) { return op.schema() && op.schema()->HasTrait(trait); }

Elements ElementsOf(DType dtype) {
  if (dtype == DType::kBool) return kBooleans;
  if (IsComplex(dtype)) return kComplexes;
  return IsFloat(dtype) ? kReals : IsInteger(dtype) ? kIntegers : Elements{};
}

Schema& Define(std::string_view type) {
  auto [entry, added] = Registry().try_emplace(std::string(type));
  if (!added) CheckFailed(__FILE__, __LINE__, absl::StrCat(type, " has two schemas").c_str());
  return Named(entry->second, type);
}

Schema& DefineLike(std::string_view type, std::string_view other) {
  OARLOCK_CHECK(FindSchema(other));
  return Named(Define(type) = *FindSchema(other), type);
}

Schema& DefineWithAttrsOf(std::string_view type, std::string_view other) {
  const Schema* source = FindSchema(other);
  OARLOCK_CHECK(source);
  Schema& schema = Define(type);
  schema.defaults = source->defaults;
  schema.required_attrs = source->required_attrs;
  schema.optional_attrs = source->optional_attrs;
  return schema;
}

const Schema* FindSchema(std::string_view type) {
  const auto found = Registry().find(type);
  return found == Registry().end() ? nullptr : &found->second;
}

std::vector<const Schema*> AllSchemas() {
  std::vector<const Schema*> schemas;
  for (const auto& [type, schema] : Registry()) schemas.push_back(&schema);
  return schemas;
}

ShapeRule SameType(std::string_view input, std::string_view output) {
  return [input = Symbol(input), output = Symbol(output)](ShapeContext& op) {
    op.Set(output.str(), op.Input(input.str()));
    return absl::OkStatus();
  };
}

}  // namespace oarlock
