#include "cli/pass_report.h"

#include <map>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "cli/output.h"
#include "llvm/Support/JSON.h"
#include "support/text.h"
#include "support/utf8.h"

namespace oarlock {
namespace {

std::map<std::string_view, int64_t> CountPatterns(const Record& record, const PassRun& run) {
  std::map<std::string_view, int64_t> counts;
  for (const Rewrite& rewrite :
       std::span(record.rewrites()).subspan(run.first_rewrite, run.rewrites))
    ++counts[rewrite.pattern.str()];
  return counts;
}

std::vector<std::string> Row(std::string_view name, const PassRun& run, std::string patterns) {
  const bool weights = run.weights_added > 0 || run.weights_removed > 0;
  return {std::string(name),
          absl::StrCat(run.rewrites),
          absl::StrCat(run.ops_before),
          absl::StrCat(run.ops_after),
          weights ? absl::StrCat("+", run.weights_added, " -", run.weights_removed) : "",
          absl::StrFormat("%.2f", run.seconds * 1e3),
          std::move(patterns)};
}

void WriteSite(llvm::json::OStream& json, Symbol pass, Symbol pattern, Site site,
               std::string_view reason) {
  json.attribute("pass", Utf8(pass.str()));
  json.attribute("pattern", Utf8(pattern.str()));
  json.attribute("block", site.block);
  json.attribute("op", site.position);
  json.attribute("reason", Utf8(reason));
}

}  // namespace

std::string FormatReport(const PassManager& manager) {
  std::vector<std::vector<std::string>> rows = {
      {"pass", "rewrites", "ops in", "ops out", "weights", "ms", "patterns"}};
  PassRun total;
  for (const PassRun& run : manager.runs()) {
    std::vector<std::string> patterns;
    for (const auto& [pattern, count] : CountPatterns(manager.record(), run))
      patterns.push_back(absl::StrCat(count, " ", pattern));
    rows.push_back(Row(run.pass.str(), run, absl::StrJoin(patterns, ", ")));
    total.rewrites += run.rewrites;
    total.ops_before = manager.runs().front().ops_before;
    total.ops_after = run.ops_after;
    total.weights_added += run.weights_added;
    total.weights_removed += run.weights_removed;
    total.seconds += run.seconds;
  }
  if (manager.runs().empty()) return "no pass ran\n";
  rows.push_back(Row("total", total, ""));
  return FormatTable(rows, "", "lrrrrr");
}

std::string FormatRemarks(const Record& record) {
  std::string text;
  for (const Remark& remark : record.Remarks()) absl::StrAppend(&text, remark.ToString(), "\n");
  return text.empty() ? "no near miss, and no rewrite declined\n" : text;
}

std::string FormatCheck(const Record& record, const RewriteChecker& checker) {
  const std::vector<RewriteChecker::Unchecked> unchecked = checker.UncheckedRewrites(record);
  std::string text = absl::StrCat("checked ", record.rewrites().size() - unchecked.size(), " of ",
                                  Count(std::ssize(record.rewrites()), "rewrite"), "\n");
  std::map<std::tuple<std::string_view, std::string_view, std::string_view>, std::vector<uint32_t>>
      groups;
  for (const auto& [rewrite, reason] : unchecked)
    groups[{rewrite->pass.str(), rewrite->pattern.str(), reason}].push_back(rewrite->number);
  for (auto& [key, numbers] : groups) {
    constexpr size_t kListed = 5;
    const auto& [pass, pattern, reason] = key;
    const std::string more =
        numbers.size() > kListed ? absl::StrCat(" and ", numbers.size() - kListed, " more") : "";
    numbers.resize(std::min(numbers.size(), kListed));
    absl::StrAppend(&text, "not checked: ", pattern, " (pass ", pass, "), ",
                    numbers.size() > 1 ? "rewrites " : "rewrite ", absl::StrJoin(numbers, ", "),
                    more, ": ", reason, "\n");
  }
  return text;
}

std::string FormatConversion(const ConversionCheck& conversion) {
  return absl::StrCat(
      "checked the conversion: it keeps ", Count(conversion.inputs, "input"), ", ",
      Count(conversion.outputs, "output"), " and ", Count(conversion.weights, "weight"),
      ", and gives ", conversion.typed, " of ", Count(conversion.results, "result"),
      " the declared type\nnot checked: the values of the conversion, since PIR ops do not run\n");
}

void PrintPipelineJson(const PassManager& manager, const RewriteChecker* checker,
                       const std::optional<ConversionCheck>& conversion) {
  const Record& record = manager.record();
  PrintJson([&](llvm::json::OStream& json) {
    json.attribute("rewrites", static_cast<int64_t>(record.rewrites().size()));
    json.attributeArray("passes", [&] {
      for (const PassRun& run : manager.runs()) {
        json.object([&] {
          json.attribute("pass", Utf8(run.pass.str()));
          json.attribute("rewrites", static_cast<int64_t>(run.rewrites));
          json.attribute("ops_in", run.ops_before);
          json.attribute("ops_out", run.ops_after);
          json.attribute("weights_added", run.weights_added);
          json.attribute("weights_removed", run.weights_removed);
          json.attribute("ms", run.seconds * 1e3);
          json.attributeObject("patterns", [&] {
            for (const auto& [pattern, count] : CountPatterns(record, run))
              json.attribute(Utf8(pattern), count);
          });
        });
      }
    });
    if (record.options().keep_remarks) {
      json.attributeArray("why_not", [&] {
        for (const Remark& remark : record.Remarks())
          json.object(
              [&] { WriteSite(json, remark.pass, remark.pattern, remark.site, remark.reason); });
      });
    }
    if (conversion) {
      json.attributeObject("conversion", [&] {
        json.attribute("inputs", conversion->inputs);
        json.attribute("outputs", conversion->outputs);
        json.attribute("weights", conversion->weights);
        json.attribute("results", conversion->results);
        json.attribute("results_checked", conversion->typed);
      });
    }
    if (!checker) return;
    json.attributeArray("unchecked", [&] {
      for (const auto& [rewrite, reason] : checker->UncheckedRewrites(record)) {
        json.object([&] {
          json.attribute("rewrite", rewrite->number);
          WriteSite(json, rewrite->pass, rewrite->pattern, rewrite->site, reason);
        });
      }
    });
  });
}

}  // namespace oarlock
