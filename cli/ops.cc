#include <algorithm>

#include "absl/strings/str_join.h"
#include "cli/command.h"
#include "cli/output.h"
#include "driver/op_report.h"
#include "ir/schema.h"
#include "kernels/backend.h"
#include "llvm/Support/JSON.h"
#include "ops/summaries.h"
#include "runtime/compile.h"
#include "runtime/coverage.h"
#include "support/text.h"

namespace oarlock {
namespace {

using Json = llvm::json::Value;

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
  for (const Backend* backend : AllBackends()) {
    // The reference runs whatever the default back end does.
    if (backend == &ReferenceBackend()) continue;
    if (backend->has_own_memory() ? RunsOn(*backend, schema) : CanRun(schema))
      devices.emplace_back(backend->name);
  }
  return devices;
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
  WriteInterface(json, schema);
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
                     absl::StrCat(absl::StrJoin(SpellSlots(schema->inputs), " "), " -> ",
                                  absl::StrJoin(SpellSlots(schema->outputs), " ")));
      rows.push_back({std::string(schema->type.str()), absl::StrJoin(DevicesOf(*schema), " "),
                      absl::StrJoin(details, "; ")});
    }
    PrintTable(rows);
    if (schemas.size() == 1) PrintText(SummaryOf(*schemas[0]) + "\n");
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
