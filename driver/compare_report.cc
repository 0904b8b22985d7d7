#include "driver/compare_report.h"

#include <cmath>

#include "absl/strings/str_format.h"
#include "driver/format.h"
#include "ir/program.h"
#include "support/text.h"
#include "support/utf8.h"

namespace oarlock {
namespace {

constexpr size_t kListed = 10;

std::string Figure(double number) { return absl::StrFormat("%.3g", number); }

// JSON has no infinity.
llvm::json::Value Finite(std::optional<double> number) {
  return number && std::isfinite(*number) ? llvm::json::Value(*number) : nullptr;
}

std::string Table(std::span<const ValueError* const> values, const OpNamer& name) {
  std::vector<std::vector<std::string>> rows = {
      {"own error", "error", "largest", "overflows", "op", "value"}};
  for (const ValueError* each : values) {
    rows.push_back({each->own_error ? Figure(*each->own_error) : "-", Figure(each->error),
                    Figure(each->largest), absl::StrCat(each->overflows),
                    Plain(name(*each->value->op())),
                    Plain(absl::StrCat(each->value->name(), " : ", each->value->type()))});
  }
  return FormatTable(rows, "  ", "rrrr");
}

}  // namespace

std::string ComparisonText(const ProgramComparison& comparison, const Graph& graph, bool all) {
  const OpNamer name(graph);
  std::string text =
      absl::StrCat("compared ", Count(std::ssize(comparison.values), "value"), " on ",
                   comparison.batches, comparison.batches == 1 ? " batch" : " batches",
                   comparison.unmatched > 0
                       ? absl::StrCat("; ", comparison.unmatched, " more have no counterpart")
                       : "",
                   "\nerror ", Figure(comparison.at_output.error), " at ",
                   Plain(comparison.at_output.value), "\n");
  std::vector<const ValueError*> listed = comparison.Worst();
  for (const ValueError* each : listed) {
    if (!each->overflows_first) continue;
    absl::StrAppend(&text, "overflow in ", Plain(name(*each->value->op())), ", which gives ",
                    Plain(each->value->name()), "\n");
  }
  listed.resize(all ? 0 : std::min(listed.size(), kListed));
  if (all) {
    for (const ValueError& each : comparison.values) listed.push_back(&each);
  }
  if (listed.empty()) return text;
  return absl::StrCat(text, all ? "\nall values\n" : "\nthe ops that add the most\n",
                      Table(listed, name));
}

std::string ComparisonJson(const ProgramComparison& comparison, const Graph& graph) {
  const OpNamer name(graph);
  return FormatJson([&](llvm::json::OStream& json) {
    json.attribute("error", Finite(comparison.at_output.error));
    json.attribute("output", Utf8(comparison.at_output.value));
    json.attribute("batches", comparison.batches);
    json.attribute("unmatched", comparison.unmatched);
    WriteObjects(json, "values", comparison.values, [&](const ValueError& each) {
      const Op& op = *each.value->op();
      json.attribute("name", Utf8(each.value->name()));
      json.attribute("type", each.value->type().ToString());
      json.attribute("op_type", Utf8(op.type().str()));
      json.attribute("block", op.block().index());
      json.attribute("op", name.Position(op));
      json.attribute("depth", each.depth);
      json.attribute("error", Finite(each.error));
      json.attribute("largest", Finite(each.largest));
      json.attribute("overflows", each.overflows);
      json.attribute("own_error", Finite(each.own_error));
      json.attribute("inherits_overflow", !each.own_error);
      json.attribute("overflows_first", each.overflows_first);
    });
    json.attributeArray("worst", [&] {
      for (const ValueError* each : comparison.Worst()) json.value(each - comparison.values.data());
    });
  });
}

}  // namespace oarlock
