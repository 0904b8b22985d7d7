#include "absl/strings/str_join.h"
#include "cli/command.h"
#include "cli/output.h"
#include "llvm/Support/JSON.h"
#include "passes/pipeline.h"

namespace oarlock {
namespace {

// Each as it would be typed, with its default, and its help.
std::vector<std::pair<std::string, std::string>> OptionsOf(const Pass& pass) {
  std::vector<std::pair<std::string, std::string>> options;
  for (const PassOption& option : pass.options) {
    const AttrValue& value = option.fallback;
    const std::string text =
        value.kind == AttrKind::kBool
            ? (value.ints[0] != 0 ? "true" : "false")
            : absl::StrCat(absl::StrJoin(value.ints, ","), absl::StrJoin(value.floats, ","),
                           absl::StrJoin(value.strings, ","));
    options.emplace_back(absl::StrCat(option.name, "=", text), option.help);
  }
  if (pass.pairs) options.emplace_back(pass.pairs->name.str(), pass.pairs->help);
  return options;
}

void WritePass(llvm::json::OStream& json, const Pass& pass) {
  json.attribute("name", std::string(pass.name.str()));
  json.attribute("summary", pass.summary);
  json.attribute("changes_flags", pass.changes_flags);
  json.attributeObject("options", [&] {
    for (const auto& [usage, help] : OptionsOf(pass)) json.attribute(usage, help);
  });
}

void WritePipeline(llvm::json::OStream& json, const NamedPipeline& pipeline) {
  json.attribute("name", std::string(pipeline.name));
  json.attribute("summary", std::string(pipeline.summary));
  json.attribute("steps", std::vector<std::string>(pipeline.steps.begin(), pipeline.steps.end()));
}

class Passes : public Command {
 public:
  void Declare(CommandLine& line) override { line.Flag("--json", json_, "Print JSON"); }

  absl::Status Run() override {
    json_ ? PrintAsJson() : PrintAsText();
    return absl::OkStatus();
  }

 private:
  static void PrintAsJson() {
    PrintJson([](llvm::json::OStream& json) {
      json.attributeArray("passes", [&] {
        for (const Pass* pass : AllPasses()) json.object([&] { WritePass(json, *pass); });
      });
      json.attributeArray("pipelines", [&] {
        for (const NamedPipeline& named : NamedPipelines()) {
          json.object([&] { WritePipeline(json, named); });
        }
      });
    });
  }

  static void PrintAsText() {
    std::vector<std::vector<std::string>> rows;
    for (const Pass* pass : AllPasses()) {
      rows.push_back({std::string(pass->name.str()), pass->summary});
      for (const auto& [usage, help] : OptionsOf(*pass)) {
        rows.push_back({"", absl::StrCat("  {", usage, "}  ", help)});
      }
    }
    Print("PASSES:\n");
    PrintTable(rows, "  ");

    rows.clear();
    for (const NamedPipeline& pipeline : NamedPipelines()) {
      rows.push_back({std::string(pipeline.name), std::string(pipeline.summary)});
      if (!pipeline.steps.empty()) rows.push_back({"", "  " + absl::StrJoin(pipeline.steps, ",")});
    }
    Print("\nPIPELINES:\n");
    PrintTable(rows, "  ");
  }

  bool json_ = false;
};

OARLOCK_COMMAND(Passes, "passes", "Lists the passes, their options and the named pipelines",
                "oarlock passes");

}  // namespace
}  // namespace oarlock
