#include <cmath>
#include <map>

#include "absl/strings/str_format.h"
#include "inspect/bisect/bisect.h"
#include "ir/rewrite/record.h"
#include "support/text.h"
#include "support/utf8.h"
#include "verify/check/check.h"
#include "verify/json_files.h"

namespace oarlock {
namespace {

void AddLine(std::string& text, std::string_view label, std::string_view line) {
  absl::StrAppendFormat(&text, "  %-12s%s\n", label, line);
}

void AddOps(std::string& text, std::string_view label, const std::vector<std::string>& ops) {
  constexpr size_t kShown = 12;
  for (size_t i = 0; i < std::min(ops.size(), kShown); ++i) AddLine(text, i ? "" : label, ops[i]);
  if (ops.size() > kShown) AddLine(text, "", absl::StrCat("and ", ops.size() - kShown, " more"));
}

// A line for each pattern and reason.
void AddUnjudged(std::string& text, const std::vector<Unjudged>& rewrites) {
  std::map<std::string, std::vector<int64_t>> groups;
  for (const Unjudged& rewrite : rewrites) {
    groups[absl::StrCat(rewrite.pattern, " (pass ", rewrite.pass, "): ", rewrite.reason)].push_back(
        rewrite.number);
  }
  for (const auto& [what, numbers] : groups) {
    AddLine(text, "not judged", absl::StrCat(ListRewrites(numbers), ", ", what));
  }
}

std::string Headline(const Fault& fault) {
  const std::string site =
      fault.op < 0 ? "" : absl::StrCat(" at ", Site{fault.block, fault.op}.ToString());
  if (fault.kind == "plan") {
    return fault.number == 0 ? "the memory plan is at fault"
                             : absl::StrCat("in-place decision ", fault.number,
                                            " is at fault: ", fault.pattern, site);
  }
  if (fault.number == 0) return absl::StrCat("the pass ", fault.pass, " is at fault");
  return absl::StrCat("rewrite ", fault.number, " is at fault: ", fault.pattern, " (pass ",
                      fault.pass, ")", site);
}

llvm::json::Value DeviationJson(const std::optional<Deviation>& deviation) {
  if (!deviation) return nullptr;
  return llvm::json::Object{
      {"value", Utf8(deviation->value)},
      {"error", std::isfinite(deviation->error) ? llvm::json::Value(deviation->error) : nullptr},
      {"beyond_rounding", deviation->beyond_rounding},
      {"text", Utf8(deviation->text)}};
}

llvm::json::Array Lines(const std::vector<std::string>& lines) {
  llvm::json::Array array;
  for (const std::string& line : lines) array.push_back(Utf8(line));
  return array;
}

}  // namespace

std::string BisectResult::ToText() const {
  std::string text;
  if (!fault) {
    absl::StrAppend(&text, "no fault found in ", Count(rewrites, "rewrite"), "\n");
  } else {
    absl::StrAppend(&text, Headline(*fault), "\n");
    AddLine(text, "fault", fault->message);
    AddOps(text, fault->after.empty() ? "ops" : "before", fault->before);
    AddOps(text, "after", fault->after);
    for (const auto& [label, deviation] :
         {std::pair("there", fault->there), std::pair("at output", fault->at_output)}) {
      if (deviation && !deviation->text.empty())
        AddLine(text, label, absl::StrCat(deviation->value, " ", deviation->text));
    }
  }
  AddUnjudged(text, unjudged);
  if (reproducer) {
    AddLine(text, "reproducer",
            absl::StrCat(reproducer->folder, " (", Count(reproducer->ops, "op"), ")"));
    AddLine(text, "replay", reproducer->command);
  }
  for (const std::string& note : notes) AddLine(text, "note", note);
  return text;
}

std::string BisectResult::ToJson() const {
  return JsonObjectText([&](llvm::json::OStream& json) {
    json.attribute("pipeline", Utf8(pipeline));
    json.attribute("rewrites", rewrites);
    json.attribute("trials", trials);
    json.attribute("notes", Lines(notes));
    json.attributeArray("unjudged", [&] {
      for (const Unjudged& rewrite : unjudged) {
        json.value(llvm::json::Object{{"rewrite", rewrite.number},
                                      {"pass", Utf8(rewrite.pass)},
                                      {"pattern", Utf8(rewrite.pattern)},
                                      {"block", rewrite.block},
                                      {"op", rewrite.op},
                                      {"reason", Utf8(rewrite.reason)}});
      }
    });
    if (!fault) {
      json.attribute("fault", nullptr);
    } else {
      json.attributeObject("fault", [&] {
        json.attribute("kind", fault->kind);
        json.attribute("message", Utf8(fault->message));
        json.attribute("pass", Utf8(fault->pass));
        json.attribute("pattern", Utf8(fault->pattern));
        json.attribute("number", fault->number);
        json.attribute("block", fault->block);
        json.attribute("op", fault->op);
        json.attribute("before", Lines(fault->before));
        json.attribute("after", Lines(fault->after));
        json.attribute("there", DeviationJson(fault->there));
        json.attribute("at_output", DeviationJson(fault->at_output));
      });
    }
    if (!reproducer) return json.attribute("reproducer", nullptr);
    json.attributeObject("reproducer", [&] {
      json.attribute("folder", Utf8(reproducer->folder));
      json.attribute("ops", reproducer->ops);
      json.attribute("command", Utf8(reproducer->command));
    });
  });
}

}  // namespace oarlock
