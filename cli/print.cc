#include "cli/options.h"
#include "cli/output.h"
#include "ir/text/printer.h"

namespace oarlock {
namespace {

class PrintCommand : public Command {
 public:
  void Declare(CommandLine& line) override { options_.DeclareFiles(line); }

  absl::Status Run() override {
    OARLOCK_ASSIGN_OR_RETURN(const Model model, options_.LoadAsItIs());
    PrintGraph(*model.graph, {.brief = true}, PrintText);
    return absl::OkStatus();
  }

 private:
  ModelOptions options_;
};

OARLOCK_COMMAND(PrintCommand, "print",
                "Shows a program for reading, without bookkeeping and default attributes",
                "oarlock print examples/gpt-tiny-train");

}  // namespace
}  // namespace oarlock
