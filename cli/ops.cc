#include <algorithm>
#include <cmath>

#include "absl/strings/str_join.h"
#include "cli/command.h"
#include "cli/output.h"
#include "ir/schema.h"
#include "kernels/backend.h"
#include "llvm/Support/JSON.h"
#include "runtime/compile.h"
#include "runtime/coverage.h"
#include "support/text.h"

namespace oarlock {
namespace {

using Json = llvm::json::Value;

std::vector<std::string> Spell(const std::vector<SlotSchema>& slots) {
  std::vector<std::string> names;
  for (const SlotSchema& slot : slots) {
    names.push_back(absl::StrCat(slot.name, slot.list ? "*" : slot.optional ? "?" : ""));
  }
  return names;
}

// "Out on X" for a result that may overwrite an operand.
std::vector<std::string> SharingOf(const Schema& schema) {
  std::vector<std::string> pairs;
  auto add = [&](const SlotPair& pair, std::string_view relation) {
    pairs.push_back(absl::StrCat(pair.output, relation, pair.input));
  };
  for (const SlotPair& pair : schema.in_place) add(pair, " on ");
  if (schema.view) add(*schema.view, " views ");
  if (schema.parts) add(*schema.parts, " holds ");
  return pairs;
}

std::vector<std::string> DevicesOf(const Schema& schema) {
  std::vector<std::string> devices;
  const std::string_view type = schema.type.str();
  for (const Backend* backend : AllBackends()) {
    // The reference runs whatever the default back end does.
    if (backend == &ReferenceBackend()) continue;
    if (backend->has_own_memory() ? RunsOn(*backend, schema) : CanRun(type))
      devices.emplace_back(backend->name);
  }
  return devices;
}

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

// A gradient op without a body is opaque for the reason that its forward op is.
std::string_view WhyOpaque(const Schema& schema) {
  const Schema* forward = FindSchema(schema.gradient_of.str());
  return forward && !schema.body && schema.opaque.empty() ? forward->opaque : schema.opaque;
}

void WriteSchema(llvm::json::OStream& json, const Schema& schema) {
  json.attribute("devices", DevicesOf(schema));
  json.attribute("body", bool{schema.body});
  json.attribute("primitive", schema.HasTrait(Trait::kPrimitive));
  const std::string reason(WhyOpaque(schema));
  json.attribute("opaque", reason.empty() ? Json(nullptr) : Json(reason));
  json.attribute("inputs", Spell(schema.inputs));
  json.attribute("outputs", Spell(schema.outputs));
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
  json.attribute("sharing", SharingOf(schema));
  json.attribute("differentiable", schema.differentiable);
}

class Ops : public Command {
 public:
  void Declare(CommandLine& line) override {
    line.Positional("OP", types_, "Only these op types");
    line.Flag("--json", json_, "Print JSON, with the attributes and their defaults");
  }

  absl::Status Run() override {
    OARLOCK_ASSIGN_OR_RETURN(const std::vector<const Schema*> schemas, Select());
    if (json_) {
      PrintJson([&](llvm::json::OStream& json) {
        for (const Schema* schema : schemas) {
          json.attributeObject(schema->type.str(), [&] { WriteSchema(json, *schema); });
        }
      });
      return absl::OkStatus();
    }
    std::vector<std::vector<std::string>> rows = {{"op", "kernels", "slots; shared memory"}};
    for (const Schema* schema : schemas) {
      std::vector<std::string> details = SharingOf(*schema);
      details.insert(details.begin(),
                     absl::StrCat(absl::StrJoin(Spell(schema->inputs), " "), " -> ",
                                  absl::StrJoin(Spell(schema->outputs), " ")));
      rows.push_back({std::string(schema->type.str()), absl::StrJoin(DevicesOf(*schema), " "),
                      absl::StrJoin(details, "; ")});
    }
    PrintTable(rows);
    return absl::OkStatus();
  }

 private:
  absl::StatusOr<std::vector<const Schema*>> Select() const {
    if (types_.empty()) return AllSchemas();
    std::vector<std::string_view> known;
    for (const Schema* schema : AllSchemas()) known.push_back(schema->type.str());
    std::vector<const Schema*> schemas;
    for (const std::string& type : types_) {
      schemas.push_back(FindSchema(type));
      OARLOCK_REQUIRE(schemas.back(), "no op ", type, " is known", SuggestNearest(type, known));
    }
    return schemas;
  }

  std::vector<std::string> types_;
  bool json_ = false;
};

OARLOCK_COMMAND(Ops, "ops", "Lists the op types that have a schema, and their kernels",
                "oarlock ops conv2d relu");

}  // namespace
}  // namespace oarlock
