#include <filesystem>

#include "cli/command.h"
#include "cli/output.h"
#include "desc/file_group.h"
#include "desc/npz.h"
#include "ir/text/printer.h"
#include "llvm/ADT/STLExtras.h"
#include "passes/pipeline.h"
#include "support/text.h"
#include "support/utf8.h"
#include "verify/prove/rules.h"

namespace oarlock {
namespace {

using PassAndRule = std::pair<const Pass*, const Rule*>;

// Such as `x = [1, -2]`, with the elements in a row.
std::string InputLine(const NamedTensor& input) {
  constexpr int64_t kMostShown = 16;
  std::string text;
  for (const auto& [i, number] : llvm::enumerate(input.tensor.ToDoubles())) {
    if (i < kMostShown) absl::StrAppend(&text, i > 0 ? ", " : "", number);
  }
  return absl::StrCat(input.name, " = [", text, input.tensor.size() > kMostShown ? ", ...]" : "]");
}

void PrintVerdict(const RuleVerdict& verdict) {
  Print(Plain(verdict.rule), ": ", verdict.word(), ": ", Plain(verdict.reason), "\n");
  for (const std::string& hazard : verdict.hazards) Print("  hazard: ", hazard, "\n");
  for (const NamedTensor& input : verdict.counterexample.inputs)
    Print("  ", Plain(InputLine(input)), ", of type ", input.tensor.TypeName(), "\n");
}

void WriteVerdict(llvm::json::OStream& json, const RuleVerdict& verdict) {
  json.attribute("rule", Utf8(verdict.rule));
  json.attribute("verdict", Utf8(verdict.word()));
  json.attribute("reason", Utf8(verdict.reason));
  json.attribute("hazards", llvm::json::Array(verdict.hazards));
  json.attribute("seconds", verdict.seconds);
  const auto& [before, after, inputs] = verdict.counterexample;
  if (!before) return;
  json.attributeObject("counterexample", [&] {
    json.attribute("before", Utf8(PrintGraph(*before)));
    json.attribute("after", Utf8(PrintGraph(*after)));
    WriteObjects(json, "inputs", inputs, [&](const NamedTensor& input) {
      json.attribute("name", Utf8(input.name));
      json.attribute("type", input.tensor.TypeName());
      json.attribute("elements", llvm::json::Array(input.tensor.ToDoubles()));
    });
  });
}

class Prove : public Command {
 public:
  void Declare(CommandLine& line) override {
    line.Positional("RULES", source_, "A Python file, or built-in passes as -p takes them");
    line.Positional("RULE", names_, "Only the rules of these names");
    line.Option("--dtype", "TYPE", dtype_,
                "Of operands that the pattern leaves open (default: f32)");
    line.Option("-o,--output", "DIR", output_, "Write each counterexample into DIR/RULE");
    line.Flag("--json", json_, "Print JSON");
  }

  std::vector<std::string> Plugins() const override {
    return IsFile() ? std::vector{source_} : std::vector<std::string>();
  }

  absl::Status Run() override {
    const std::optional<DType> dtype = ParseDType(dtype_);
    OARLOCK_REQUIRE(dtype, "--dtype takes a type such as f32 or i64, not \"", dtype_, "\"");
    OARLOCK_ASSIGN_OR_RETURN(const std::vector<PassAndRule> rules, Chosen());
    std::vector<RuleVerdict> verdicts;
    for (const auto& [pass, rule] : rules) {
      OARLOCK_ASSIGN_OR_RETURN(verdicts.emplace_back(), ProveRule(*pass, *rule, *dtype));
      if (!json_) PrintVerdict(verdicts.back());
    }
    if (json_) {
      PrintJson([&](llvm::json::OStream& json) {
        WriteObjects(json, "rules", verdicts, [&](const auto& each) { WriteVerdict(json, each); });
      });
    }
    if (!output_.empty()) OARLOCK_RETURN_IF_ERROR(WriteCounterexamples(verdicts));
    const bool refuted =
        std::ranges::count(verdicts, RuleVerdict::kRefuted, &RuleVerdict::kind) > 0;
    return refuted ? absl::AbortedError("") : absl::OkStatus();
  }

 private:
  bool IsFile() const { return source_.ends_with(".py"); }

  absl::StatusOr<std::vector<PassAndRule>> Chosen() const {
    std::vector<const Pass*> passes;
    if (IsFile()) {
      passes = AllPasses();
      std::erase_if(passes, [&](const Pass* pass) { return llvm::is_contained(built_in_, pass); });
    } else {
      OARLOCK_ASSIGN_OR_RETURN(const Pipeline pipeline, ParsePipeline(source_));
      for (const PipelineStep& step : pipeline) {
        if (!llvm::is_contained(passes, step.pass)) passes.push_back(step.pass);
      }
    }
    std::vector<PassAndRule> rules;
    std::vector<std::string_view> known;
    for (const Pass* pass : passes) {
      for (const Rule& rule : pass->rules) {
        known.push_back(rule.name.str());
        if (names_.empty() || llvm::is_contained(names_, known.back()))
          rules.emplace_back(pass, &rule);
      }
    }
    OARLOCK_REQUIRE(!known.empty(), source_, " has no rule; opt --prove proves what a pass does");
    for (const std::string& name : names_) {
      OARLOCK_REQUIRE(llvm::is_contained(known, name), source_, " has no rule ", name,
                      SuggestNearest(name, known));
    }
    return rules;
  }

  absl::Status WriteCounterexamples(std::span<const RuleVerdict> verdicts) const {
    FileGroup files;
    std::set<std::string> written;  // Several rules of a pass may have one name.
    for (const RuleVerdict& verdict : verdicts) {
      const auto& [before, after, inputs] = verdict.counterexample;
      std::string name = verdict.rule;
      std::ranges::replace_if(name, [](char c) { return c == '/' || c == '.'; }, '_');
      if (!before || !written.insert(name).second) continue;
      const std::filesystem::path folder = std::filesystem::path(output_) / name;
      OARLOCK_RETURN_IF_ERROR(files.Add(folder / "before.oir", PrintGraph(*before)));
      OARLOCK_RETURN_IF_ERROR(files.Add(folder / "after.oir", PrintGraph(*after)));
      OARLOCK_RETURN_IF_ERROR(WriteNpz(folder / "inputs.npz", inputs, files));
    }
    return files.Commit();
  }

  const std::vector<const Pass*> built_in_ = AllPasses();  // Before the file is loaded.
  std::string source_;
  std::vector<std::string> names_;
  std::string dtype_ = "f32";
  std::string output_;
  bool json_ = false;
};

OARLOCK_COMMAND(Prove, "prove", "Proves rules, or gives counterexamples that run",
                "oarlock prove canonicalize");

}  // namespace
}  // namespace oarlock
