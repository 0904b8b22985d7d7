#include "cli/options.h"
#include "cli/output.h"
#include "passes/manager.h"
#include "runtime/evaluate.h"

namespace oarlock {
namespace {

class Opt : public Command {
 public:
  void Declare(CommandLine& line) override {
    model_.Declare(line);
    line.Option("-p,--pipeline", "PIPELINE", pipeline_, "Passes to apply (default: none)");
    line.Option("-o,--output", "OUT", output_,
                "A .pdmodel, .oir, .pbtxt or .json file; weights go beside it (default: print)");
  }

  absl::Status Run() override {
    OARLOCK_RETURN_IF_ERROR(CheckModelName(output_));
    OARLOCK_ASSIGN_OR_RETURN(const Pipeline pipeline, ParsePipeline(pipeline_));
    OARLOCK_ASSIGN_OR_RETURN(const Model model,
                             pipeline.empty() ? model_.LoadAsItIs() : model_.Load());
    PassManager manager(*model.graph, {.evaluate = EvaluateOp});
    OARLOCK_RETURN_IF_ERROR(InContext(manager.Run(pipeline), model.program_path));
    if (!manager.obstacle().empty()) Note(manager.obstacle());
    return SaveModel(*model.graph, output_, &model);
  }

 private:
  ModelOptions model_;
  std::string pipeline_ = "none";
  std::string output_ = "-";
};

OARLOCK_COMMAND(Opt, "opt", "Applies passes, and writes the program in any format",
                "oarlock opt examples/gpt-tiny-train -p training -o out/model.pdmodel");

}  // namespace
}  // namespace oarlock
