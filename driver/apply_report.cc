#include <map>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "driver/apply.h"
#include "driver/format.h"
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

// A line for each pattern and reason.
std::string ByReason(std::string_view label, std::span<const Checker::Unchecked> rewrites) {
  std::map<std::tuple<std::string_view, std::string_view, std::string_view>, std::vector<int64_t>>
      groups;
  for (const auto& [rewrite, reason, replaces] : rewrites)
    groups[{rewrite->pass.str(), rewrite->pattern.str(), reason}].push_back(rewrite->number);
  std::string text;
  for (const auto& [key, numbers] : groups) {
    const auto& [pass, pattern, reason] = key;
    absl::StrAppend(&text, label, ": ", pattern, " (pass ", pass, "), ", ListRewrites(numbers),
                    ": ", reason, "\n");
  }
  return text;
}

}  // namespace

std::string ApplyReport::PassTable() const {
  std::vector<std::vector<std::string>> rows = {
      {"pass", "rewrites", "ops in", "ops out", "weights", "ms", "patterns"}};
  PassRun total;
  for (const PassRun& run : manager->runs()) {
    std::vector<std::string> patterns;
    for (const auto& [pattern, count] : CountPatterns(manager->record(), run))
      patterns.push_back(absl::StrCat(count, " ", pattern));
    rows.push_back(Row(run.pass.str(), run, absl::StrJoin(patterns, ", ")));
    total.rewrites += run.rewrites;
    total.ops_before = manager->runs().front().ops_before;
    total.ops_after = run.ops_after;
    total.weights_added += run.weights_added;
    total.weights_removed += run.weights_removed;
    total.seconds += run.seconds;
  }
  if (manager->runs().empty()) return "no pass ran\n";
  rows.push_back(Row("total", total, ""));
  return FormatTable(rows, "", "lrrrrr");
}

std::string ApplyReport::NearMisses() const {
  std::string text;
  for (const Remark& remark : manager->record().Remarks())
    absl::StrAppend(&text, remark.ToString(), "\n");
  return text.empty() ? "no near miss, and no rewrite declined\n" : text;
}

std::string ApplyReport::Checks() const {
  if (!checker) return "";
  const Record& record = manager->record();
  std::string text;
  if (conversion) {
    text = absl::StrCat("checked the conversion: it keeps ", Count(conversion->inputs, "input"),
                        ", ", Count(conversion->outputs, "output"), " and ",
                        Count(conversion->weights, "weight"), ", and gives ", conversion->typed,
                        " of ", Count(conversion->results, "result"), " the declared type\n",
                        conversion_obstacle.empty()
                            ? "checked the values of the conversion against expected.npz\n"
                            : "",
                        ConversionCaveat(), "\n");
  }
  const std::vector<Checker::Unchecked> unchecked = checker->UncheckedRewrites(record);
  absl::StrAppend(&text, "checked ", record.rewrites().size() - unchecked.size(), " of ",
                  Count(std::ssize(record.rewrites()), "rewrite"), "\n");
  if (const auto evidence = checker->EvidenceFor(record)) {
    absl::StrAppend(&text, "proved ", evidence->proved.size(), " of them, and only sampled ",
                    evidence->sampled.size(), "\n", ByReason("only sampled", evidence->sampled));
  }
  text += ByReason("not checked", unchecked);
  if (checker->runs_compared() > 0) {
    absl::StrAppend(&text, "checked the whole program on ", Count(checker->runs_compared(), "set"),
                    " of inputs\n");
  }
  if (const int64_t count = checker->implementations_compared(); count > 0)
    absl::StrAppend(&text, "checked ", Count(count, "implementation"), " against the body\n");
  for (const std::string& note : checker->notes()) absl::StrAppend(&text, note, "\n");
  return text;
}

std::string ApplyReport::ConversionCaveat() const {
  if (!conversion) return "";
  if (conversion_obstacle.empty())
    return "not checked: its values on other inputs, since PIR ops do not run";
  return "not checked: the values of the conversion; it compares no values, since " +
         conversion_obstacle;
}

std::string ApplyReport::Json() const {
  const Record& record = manager->record();
  return FormatJson([&](llvm::json::OStream& json) {
    json.attribute("rewrites", static_cast<int64_t>(record.rewrites().size()));
    WriteObjects(json, "passes", manager->runs(), [&](const PassRun& run) {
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
    if (record.options().keep_remarks) {
      WriteObjects(json, "why_not", record.Remarks(), [&](const Remark& remark) {
        WriteSite(json, remark.pass, remark.pattern, remark.site, remark.reason);
      });
    }
    if (conversion) {
      json.attributeObject("conversion", [&] {
        json.attribute("inputs", conversion->inputs);
        json.attribute("outputs", conversion->outputs);
        json.attribute("weights", conversion->weights);
        json.attribute("results", conversion->results);
        json.attribute("results_checked", conversion->typed);
        json.attribute("values_compared", conversion_obstacle.empty());
      });
    }
    if (!checker) return;
    json.attribute("runs_compared", checker->runs_compared());
    json.attribute("notes", llvm::json::Array(llvm::map_range(checker->notes(), Utf8)));
    const auto write = [&](const Checker::Unchecked& unchecked) {
      const auto& [rewrite, reason, replaces] = unchecked;
      json.attribute("rewrite", rewrite->number);
      json.attribute("replaces_value", replaces);
      WriteSite(json, rewrite->pass, rewrite->pattern, rewrite->site, reason);
    };
    WriteObjects(json, "unchecked", checker->UncheckedRewrites(record), write);
    if (const auto evidence = checker->EvidenceFor(record)) {
      json.attribute("proved", llvm::json::Array(evidence->proved));
      WriteObjects(json, "sampled", evidence->sampled, write);
    }
  });
}

}  // namespace oarlock
