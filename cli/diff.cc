#include "inspect/diff/diff.h"

#include "cli/options.h"
#include "cli/output.h"
#include "llvm/Support/Process.h"

namespace oarlock {
namespace {

class DiffCommand : public Command {
 public:
  void Declare(CommandLine& line) override {
    line.Positional("A", a_.model, "A program in any format, or a folder with one");
    line.Positional("B", b_.model, "Another");
    line.Option("--weights-a", "PATH", a_.weights, "The weights of A (default: beside it)");
    line.Option("--weights-b", "PATH", b_.weights, "The weights of B (default: beside it)");
    line.Flag("--ignore-weights", ignore_weights_, "Compare only the programs");
    line.Choice("--color", {"auto", "always", "never"}, color_,
                "By default on a terminal, unless NO_COLOR is set");
    line.Flag("--json", json_, "Print JSON");
  }

  absl::Status Run() override {
    OARLOCK_REQUIRE(a_.model != "-" || b_.model != "-",
                    "only one of the programs can come from standard input");
    a_.find_weights = b_.find_weights = !ignore_weights_;
    OARLOCK_ASSIGN_OR_RETURN(const Model a, a_.LoadAsItIs());
    OARLOCK_ASSIGN_OR_RETURN(const Model b, b_.LoadAsItIs());
    const absl::StatusOr<ProgramDiff> diff = Diff(*a.graph, *b.graph, {!ignore_weights_});
    const std::string both = absl::StrCat(a.program_path, " and ", b.program_path);
    OARLOCK_RETURN_IF_ERROR(InContext(diff.status(), both));
    PrintText(json_ ? DiffJson(*diff) : DiffText(*diff, InColor()));
    return diff->equal() ? absl::OkStatus() : absl::AbortedError(both + " differ");
  }

 private:
  bool InColor() const {
    if (color_ != "auto") return color_ == "always";
    return llvm::sys::Process::StandardOutIsDisplayed() &&
           llvm::sys::Process::GetEnv("NO_COLOR").value_or("").empty();
  }

  ModelOptions a_;
  ModelOptions b_;
  bool ignore_weights_ = false;
  std::string color_ = "auto";
  bool json_ = false;
};

OARLOCK_COMMAND(DiffCommand, "diff", "Compares two programs by structure",
                "oarlock opt examples/gpt-tiny-train -o text/model.oir\n"
                "oarlock diff examples/gpt-tiny-train text/model.oir");

}  // namespace
}  // namespace oarlock
