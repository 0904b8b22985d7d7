#include "inspect/view/errors.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_format.h"
#include "support/utf8.h"

namespace oarlock::view {
namespace {

// Each after the second is for ten times the own error.
std::string_view Heat(double own) {
  return own < 0      ? "unmeasured"
         : own < 1e-3 ? "heat0"
         : own < 1e-2 ? "heat1"
         : own < 0.1  ? "heat2"
                      : "heat3";
}

llvm::json::Value Figure(double error) { return std::min(error, 1e300); }

}  // namespace

absl::StatusOr<std::optional<ProgramComparison>> MeasureErrors(Outline& outline, const Graph& given,
                                                               const ViewOptions& options) {
  OARLOCK_REQUIRE(!options.reference || !options.batches.empty(),
                  "to compare two programs takes data: --input, or in Python inputs=");
  if (options.batches.empty()) return std::nullopt;
  OARLOCK_REQUIRE(
      options.reference || !options.pipeline.empty(),
      "data is for showing errors, which takes a pipeline or a program to compare with");
  OARLOCK_ASSIGN_OR_RETURN(ProgramComparison comparison,
                           ComparePrograms(options.reference ? *options.reference : given,
                                           outline.graph, {options.batches}));
  outline.has_errors = true;
  for (const ValueError& each : comparison.values) {
    Outline::Node& node = outline.nodes[outline.Producer(*each.value)];
    node.error = std::max(node.error, each.error);
    node.own_error = std::max(node.own_error, each.own_error.value_or(-1));
  }
  return comparison;
}

void ShowError(const Outline& outline, const Group& part, Card& card) {
  if (!outline.has_errors) return;
  double own = -1;
  double error = -1;
  for (int node = part.begin; node < part.end; ++node) {
    own = std::max(own, outline.nodes[node].own_error);
    error = std::max(error, outline.nodes[node].error);
  }
  card.style = Heat(own);
  if (error < 0) return;
  card.lines.push_back({"note", absl::StrFormat("error %.2g", error),
                        own < 0 ? "" : absl::StrFormat("own %.2g", own)});
}

void WriteErrors(llvm::json::OStream& json, const ProgramComparison& comparison,
                 const Outline& outline) {
  json.attribute("output", Utf8(comparison.at_output.value));
  json.attribute("error", Figure(comparison.at_output.error));
  json.attributeArray("values", [&] {
    for (const ValueError& each : comparison.values) {
      json.object([&] {
        json.attribute("name", Utf8(each.value->name()));
        json.attribute("node", outline.Producer(*each.value));
        json.attribute("depth", each.depth);
        json.attribute("error", Figure(each.error));
        json.attribute("own", Figure(each.own_error.value_or(0)));
        json.attribute("heat", llvm::StringRef(Heat(each.own_error.value_or(-1))));
      });
    }
  });
}

}  // namespace oarlock::view
