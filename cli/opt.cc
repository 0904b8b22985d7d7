#include <cstdio>

#include "absl/strings/str_split.h"
#include "cli/options.h"
#include "cli/output.h"
#include "desc/model_paths.h"
#include "driver/apply.h"
#include "driver/onnx.h"
#include "ir/text/printer.h"

namespace oarlock {
namespace {

class Opt : public Command {
 public:
  void Declare(CommandLine& line) override {
    model_.Declare(line);
    line.Option("-p,--pipeline", "PIPELINE", pipeline_, "Passes to apply (default: none)");
    line.Option("-o,--output", "OUT", output_,
                "A .pdmodel, .oir, .pbtxt, .json or .onnx file, with its weights (default: print)");
    data_.Declare(line, "For lossy passes and --check");
    line.Option("--opset", "N", opset_, "Of an .onnx file (default: 17)");
    line.Option("--keep-ops", "OPS", kept_ops_,
                "Your own ops that a .pdmodel keeps, for custom kernels (default: their bodies)");
    line.Flag("--check", options_.check,
              "Check each rewrite, the whole program and a conversion; write nothing if one fails");
    line.Flag("--prove", options_.prove, "Do that, and prove each rewrite that can be proved");
    line.Flag("--allow-unchecked", options_.allow_unchecked,
              "With --check, accept rewrites that cannot be checked");
    line.Flag("--report", report_, "Tell what each pass did");
    line.Flag("--why-not", options_.why_not, "Tell of near misses and declined rewrites");
    line.Flag("--json", json_, "Report in JSON; the program is then written only with -o");
    line.Flag("--print-after-change", print_after_change_,
              "Print the program after each pass that changes it");
    line.Option("--stop-after", "PASS", options_.stop_after,
                "End the pipeline after the first pass of this name");
    line.Option("--max-rewrites", "N", options_.max_rewrites, "Make only the first N rewrites");
  }

  bool NeedsPython() const override {
    return (options_.check || options_.prove) && IsNameOfOnnx(output_);
  }

  absl::Status Run() override {
    options_.check |= options_.prove;
    const bool to_onnx = IsNameOfOnnx(output_);
    if (!to_onnx) OARLOCK_RETURN_IF_ERROR(CheckModelName(output_));
    OARLOCK_ASSIGN_OR_RETURN(const Pipeline pipeline, ParsePipeline(pipeline_));
    const ProgramFormat format = FormatOfName(output_).value_or(ProgramFormat::kText);
    // All else that is asked of a PIR program needs it lowered as it is read.
    const bool only_lowers = pipeline.size() == 1 && pipeline[0].pass->name == "lower-pir" &&
                             !options_.check && model_.fetch.empty() && model_.startup.empty() &&
                             !model_.random_weights;
    const bool as_it_is =
        !to_onnx && (format == ProgramFormat::kPirJson || format == ProgramFormat::kText);
    const bool lowers = pipeline.empty() ? !as_it_is : !only_lowers;
    OARLOCK_ASSIGN_OR_RETURN(const Model model,
                             lowers ? model_.Load(options_.check ? &options_.conversion : nullptr)
                                    : model_.LoadAsItIs());
    const bool reported =
        options_.check || report_ || options_.why_not || json_ || !options_.stop_after.empty();
    if (!pipeline.empty() || reported) OARLOCK_RETURN_IF_ERROR(Optimize(model, pipeline));
    if (json_ && output_ == "-") return absl::OkStatus();
    std::vector<std::string> notes;
    const std::vector<std::string> kept = absl::StrSplit(kept_ops_, ',', absl::SkipEmpty());
    if (to_onnx) {
      const OnnxOptions options{opset_, options_.check ? OnnxRunnerHook() : nullptr,
                                static_cast<uint64_t>(model_.seed), model.program_path};
      OARLOCK_ASSIGN_OR_RETURN(notes, SaveOnnx(*model.graph, output_, options));
    } else {
      OARLOCK_RETURN_IF_ERROR(SaveModel(*model.graph, output_, &model, &notes, kept));
    }
    for (const std::string& note : notes) Note(note);
    return absl::OkStatus();
  }

 private:
  // Standard output is for the program, or for JSON, if either goes there.
  void Tell(std::string_view text) const {
    std::fwrite(text.data(), 1, text.size(), output_ == "-" || json_ ? stderr : stdout);
  }

  absl::Status Optimize(const Model& model, const Pipeline& pipeline) {
    options_.seed = model_.seed;
    OARLOCK_ASSIGN_OR_RETURN(options_.batches, data_.Load(*model.graph));
    options_.program_path = model.program_path;
    options_.after_pass = [&](const PassRun& run) {
      if (print_after_change_ && run.rewrites > 0)
        Tell(absl::StrCat("// After ", run.text, "\n", PrintGraph(*model.graph, {.brief = true}),
                          "\n"));
      return absl::OkStatus();
    };
    const absl::StatusOr<ApplyReport> report = Apply(*model.graph, pipeline, options_);
    OARLOCK_RETURN_IF_ERROR(InContext(report.status(), model.program_path));
    const std::string& obstacle = report->manager->obstacle();
    if (!obstacle.empty()) Note(absl::StrCat("no pass ran, since ", obstacle));
    for (const std::string& note : report->manager->Notes()) Note(note);
    if (json_) {
      PrintText(report->Json());
    } else {
      Tell(absl::StrCat(report_ ? report->PassTable() : "",
                        options_.why_not ? report->NearMisses() : "", report->Checks()));
    }
    return absl::OkStatus();
  }

  ModelOptions model_;
  BatchOptions data_;
  ApplyOptions options_;
  std::string pipeline_ = "none";
  std::string output_ = "-";
  std::string kept_ops_;
  int64_t opset_ = kDefaultOpset;
  bool report_ = false;
  bool json_ = false;
  bool print_after_change_ = false;
};

OARLOCK_COMMAND(Opt, "opt", "Applies passes, and writes the program in any format",
                "oarlock opt examples/gpt-tiny-train -p training -o out/model.pdmodel");

}  // namespace
}  // namespace oarlock
