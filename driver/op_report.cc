#include "driver/op_report.h"

#include <cmath>

#include "ops/summaries.h"

namespace oarlock {
namespace {

using Json = llvm::json::Value;

Json ToJson(const AttrValue& value) {
  llvm::json::Array items;
  const bool boolean = value.kind == AttrKind::kBool || value.kind == AttrKind::kBools;
  for (int64_t number : value.ints) items.push_back(boolean ? Json(number != 0) : Json(number));
  for (double number : value.floats) {
    items.push_back(std::isfinite(number) ? Json(number) : Json(absl::StrCat(number)));
  }
  for (const std::string& text : value.strings) items.push_back(text);
  if (IsList(value.kind)) return items;
  return items.empty() ? Json(nullptr) : items[0];
}

std::vector<std::string> NamesWith(const Schema& schema, bool SlotSchema::* mark) {
  std::vector<std::string> names;
  for (const std::vector<SlotSchema>* slots : {&schema.inputs, &schema.outputs}) {
    for (const SlotSchema& slot : *slots) {
      if (slot.*mark) names.emplace_back(slot.name.str());
    }
  }
  return names;
}

}  // namespace

std::vector<std::string> SpellSlots(const std::vector<SlotSchema>& slots) {
  std::vector<std::string> names;
  for (const SlotSchema& slot : slots)
    names.push_back(absl::StrCat(slot.name, slot.list ? "*" : slot.optional ? "?" : ""));
  return names;
}

void WriteInterface(llvm::json::OStream& json, const Schema& schema) {
  json.attribute("summary", SummaryOf(schema));
  json.attribute("inputs", SpellSlots(schema.inputs));
  json.attribute("outputs", SpellSlots(schema.outputs));
  json.attributeObject("attrs", [&] {
    for (const AttrList* attrs :
         {&schema.required_attrs, &schema.defaults, &schema.optional_attrs}) {
      for (const Attr& attr : *attrs) {
        json.attributeObject(attr.name.str(), [&] {
          json.attribute("kind", std::string(NameOf(attr.value.kind)));
          if (attrs == &schema.defaults) json.attribute("default", ToJson(attr.value));
          if (attrs == &schema.optional_attrs) json.attribute("optional", true);
        });
      }
    }
  });
  json.attribute("by_products", NamesWith(schema, &SlotSchema::auxiliary));
  json.attribute("name_lists", NamesWith(schema, &SlotSchema::names_only));
}

}  // namespace oarlock
