#include "inspect/regress/report.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "llvm/ADT/StringExtras.h"
#include "support/text.h"
#include "support/utf8.h"
#include "verify/json_files.h"

namespace oarlock::regress {
namespace {

std::string Words(Result result) { return absl::StrReplaceAll(kResultNames[result], {{"_", " "}}); }

// Neither a terminal nor XML can take every character of a name.
std::string Printable(std::string_view text) {
  std::string clean =
      absl::StrReplaceAll(Utf8(text), {{"\xef\xbf\xbe", "?"}, {"\xef\xbf\xbf", "?"}});
  std::ranges::replace_if(clean, absl::ascii_iscntrl, '?');
  return clean;
}

std::string Xml(std::string_view text) {
  std::string escaped;
  llvm::raw_string_ostream out(escaped);
  llvm::printHTMLEscaped(Printable(text), out);
  return escaped;
}

std::string TableLine(const Judged& model) {
  const Row& row = model.row;
  const std::string none = "-";
  return absl::StrFormat("%-13s  %8s  %6s  %7s  %10s  %-8s  %s\n", Words(model.result),
                         row.ops_in ? absl::StrCat(row.rewrites()) : none,
                         row.ops_in ? absl::StrCat(*row.ops_in) : none,
                         row.ops_in ? absl::StrCat(row.ops_out) : none,
                         row.arena_bytes ? FormatBytes(*row.arena_bytes) : none,
                         kVerdictNames[row.verdicts[kNumerics]], Printable(model.name));
}

}  // namespace

int64_t Summary::Count(Result result) const {
  return std::ranges::count(models, result, &Judged::result);
}

std::string TableOf(const Summary& summary) {
  std::string text = "result         rewrites  ops in  ops out       arena  numerics  model\n";
  for (const Judged& model : summary.models) text += TableLine(model);
  for (const Judged& model : summary.models) {
    if (!model.row.proved || model.row.rewrites() == 0) continue;
    absl::StrAppend(&text, Printable(model.name), ": proved ",
                    Count(std::ssize(*model.row.proved), "rewrite"), ", and only sampled ",
                    model.row.sampled.size(), "\n");
  }
  for (const Judged& model : summary.models) {
    if (model.details.empty()) continue;
    absl::StrAppend(&text, "\n", Printable(model.name), ": ", Words(model.result), "\n");
    for (const std::string& line : model.details)
      absl::StrAppend(&text, "  ", Printable(line), "\n");
  }
  std::vector<std::string> counts;
  for (size_t index = 0; index < kResultNames.size(); ++index) {
    const auto result = static_cast<Result>(index);
    const int64_t count = summary.Count(result);
    if (count == 0) continue;
    const bool noun = result == kKnownFailure || result == kRegression;
    counts.push_back(noun ? Count(count, Words(result)) : absl::StrCat(count, " ", Words(result)));
  }
  absl::StrAppend(&text, "\n", Count(std::ssize(summary.models), "model"),
                  counts.empty() ? "" : ": ", absl::StrJoin(counts, ", "), "\n");
  for (const std::string& note : summary.notes) absl::StrAppend(&text, note, "\n");
  return text;
}

std::string JsonOf(const Summary& summary) {
  return JsonObjectText([&](llvm::json::OStream& json) {
    const auto list = [&](const char* key, const std::vector<std::string>& lines) {
      json.attributeArray(key, [&] {
        for (const std::string& line : lines) json.value(Utf8(line));
      });
    };
    json.attribute("pipeline", Utf8(summary.pipeline));
    json.attribute("regressions", summary.regressions());
    list("notes", summary.notes);
    json.attributeArray("models", [&] {
      for (const Judged& model : summary.models) {
        json.object([&] {
          json.attribute("name", model.name);
          json.attribute("result", kResultNames[model.result]);
          list("details", model.details);
          WriteRow(json, model.row);
          WriteMessages(json, model.row);
        });
      }
    });
  });
}

std::string JunitOf(const Summary& summary) {
  std::string cases;
  int64_t skipped = 0;
  double seconds = 0;
  for (const Judged& model : summary.models) {
    const Row& row = model.row;
    const std::string first =
        Xml(model.details.empty() ? row.messages[kPipeline] : model.details[0]);
    const std::string all =
        absl::StrJoin(model.details, "\n",
                      [](std::string* text, const std::string& line) { *text += Xml(line); });
    std::string body;
    if (model.result == kUnmeasured) {
      body = absl::StrFormat(R"(<error message="%s"/>)", first);
    } else if (model.result >= kMissing && !summary.updated) {
      body = absl::StrFormat(R"(<failure type="%s" message="%s">%s</failure>)",
                             kResultNames[model.result], first, all);
    } else if (row.failed() || row.verdicts[kPipeline] == kSkip) {
      body = absl::StrFormat(R"(<skipped message="%s"/>)", first);
      ++skipped;
    } else if (!all.empty()) {
      body = absl::StrCat("<system-out>", all, "</system-out>");
    }
    absl::StrAppendFormat(
        &cases,
        "    <testcase classname=\"oarlock.regress\" name=\"%s\" time=\"%.3f\">%s</testcase>\n",
        Xml(model.name), row.seconds, body);
    seconds += row.seconds;
  }
  return absl::StrFormat(R"(<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
  <testsuite name="oarlock regress" tests="%d" failures="%d" errors="%d" skipped="%d" time="%.3f">
%s  </testsuite>
</testsuites>
)",
                         summary.models.size(), summary.regressions(), summary.Count(kUnmeasured),
                         skipped, seconds, cases);
}

}  // namespace oarlock::regress
