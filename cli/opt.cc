#include <cstdio>
#include <limits>

#include "cli/options.h"
#include "cli/output.h"
#include "cli/pass_report.h"
#include "desc/model_paths.h"
#include "ir/text/printer.h"
#include "runtime/evaluate.h"
#include "verify/case.h"

namespace oarlock {
namespace {

class Opt : public Command {
 public:
  void Declare(CommandLine& line) override {
    model_.Declare(line);
    line.Option("-p,--pipeline", "PIPELINE", pipeline_, "Passes to apply (default: none)");
    line.Option("-o,--output", "OUT", output_,
                "A .pdmodel, .oir, .pbtxt or .json file; weights go beside it (default: print)");
    line.Flag("--check", check_,
              "Check each rewrite, the whole program and a conversion; write nothing if one fails");
    line.Flag("--allow-unchecked", allow_unchecked_,
              "With --check, accept rewrites that cannot be checked");
    line.Flag("--report", report_, "Tell what each pass did");
    line.Flag("--why-not", why_not_, "Tell of near misses and declined rewrites");
    line.Flag("--json", json_, "Report in JSON; the program is then written only with -o");
    line.Flag("--print-after-change", print_after_change_,
              "Print the program after each pass that changes it");
    line.Option("--stop-after", "PASS", stop_after_,
                "End the pipeline after the first pass of this name");
    line.Option("--max-rewrites", "N", max_rewrites_, "Make only the first N rewrites");
  }

  absl::Status Run() override {
    OARLOCK_RETURN_IF_ERROR(CheckModelName(output_));
    OARLOCK_ASSIGN_OR_RETURN(const Pipeline pipeline, ParsePipeline(pipeline_));
    const ProgramFormat format = FormatOfName(output_).value_or(ProgramFormat::kText);
    const bool lowers =
        !pipeline.empty() || (format != ProgramFormat::kPirJson && format != ProgramFormat::kText);
    OARLOCK_ASSIGN_OR_RETURN(const Model model, lowers
                                                    ? model_.Load(check_ ? &conversion_ : nullptr)
                                                    : model_.LoadAsItIs());
    const bool reported = check_ || report_ || why_not_ || json_ || !stop_after_.empty();
    if (!pipeline.empty() || reported) OARLOCK_RETURN_IF_ERROR(Optimize(model, pipeline));
    if (json_ && output_ == "-") return absl::OkStatus();
    std::vector<std::string> notes;
    OARLOCK_RETURN_IF_ERROR(SaveModel(*model.graph, output_, &model, &notes));
    for (const std::string& note : notes) Note(note);
    return absl::OkStatus();
  }

 private:
  // Standard output is for the program, or for JSON, if either goes there.
  void Tell(std::string_view text) const {
    std::fwrite(text.data(), 1, text.size(), output_ == "-" || json_ ? stderr : stdout);
  }

  absl::Status Optimize(const Model& model, const Pipeline& pipeline) const {
    std::optional<CheckedConversion> conversion;
    if (conversion_) {
      const absl::Status values = CheckConvertedValues(model.program_path);
      if (absl::IsAborted(values)) return InContext(values, model.program_path);
      conversion = {*conversion_, std::string(values.message())};
    }
    CheckOptions checking{.seed = static_cast<uint64_t>(model_.seed),
                          .allow_unchecked = allow_unchecked_};
    if (check_) checking.inputs = CaseInputs(model.program_path, *model.graph);
    Checker checker(*model.graph, std::move(checking));
    ManagerOptions options{.evaluate = EvaluateOp, .stop_after = stop_after_};
    options.record.limit = std::min<int64_t>(max_rewrites_, options.record.limit);
    options.record.keep_remarks = why_not_;
    options.after_pass = [&](const PassRun& run) {
      if (print_after_change_ && run.rewrites > 0)
        Tell(absl::StrCat("// After ", run.text, "\n", PrintGraph(*model.graph, {.brief = true}),
                          "\n"));
      return absl::OkStatus();
    };
    PassManager manager(*model.graph, check_ ? checker.Watch(options) : options);
    absl::Status status = manager.Run(pipeline);
    if (check_) status = checker.Finish(status, manager.record());
    OARLOCK_RETURN_IF_ERROR(InContext(status, model.program_path));

    if (!manager.obstacle().empty()) Note(absl::StrCat("no pass ran, since ", manager.obstacle()));
    if (json_) {
      PrintPipelineJson(manager, check_ ? &checker : nullptr, conversion);
      return absl::OkStatus();
    }
    if (report_) Tell(FormatReport(manager));
    if (why_not_) Tell(FormatRemarks(manager.record()));
    if (conversion) Tell(FormatConversion(*conversion));
    if (check_) Tell(FormatCheck(manager.record(), checker));
    return absl::OkStatus();
  }

  ModelOptions model_;
  std::optional<ConversionCheck> conversion_;
  std::string pipeline_ = "none";
  std::string output_ = "-";
  std::string stop_after_;
  int64_t max_rewrites_ = std::numeric_limits<int64_t>::max();
  bool check_ = false;
  bool allow_unchecked_ = false;
  bool report_ = false;
  bool why_not_ = false;
  bool json_ = false;
  bool print_after_change_ = false;
};

OARLOCK_COMMAND(Opt, "opt", "Applies passes, and writes the program in any format",
                "oarlock opt examples/gpt-tiny-train -p training -o out/model.pdmodel");

}  // namespace
}  // namespace oarlock
