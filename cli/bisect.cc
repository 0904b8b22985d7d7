#include "inspect/bisect/bisect.h"

#include <filesystem>
#include <fstream>

#include "cli/options.h"
#include "cli/output.h"
#include "cli/plugins.h"
#include "inspect/bisect/reproducer.h"
#include "verify/case.h"

namespace oarlock {
namespace {

// What was typed before "bisect", such as a Python and its script. Another build would lack the
// passes that this one has.
std::vector<std::string> ThisProgram() {
  std::vector<std::string> words;
  std::ifstream line("/proc/self/cmdline");
  for (std::string word; std::getline(line, word, '\0');) {
    if (word == "bisect" && !words.empty()) return words;
    const std::filesystem::path path = word;
    words.push_back(path.has_parent_path() ? std::filesystem::absolute(path) : path);
  }
  return BisectOptions().program;
}

class BisectCommand : public Command {
 public:
  void Declare(CommandLine& line) override {
    model_.Declare(line);
    inputs_.Declare(line);
    line.Option("-p,--pipeline", "PIPELINE", options_.pipeline,
                "The passes under suspicion (default: those of run)");
    line.Option("-o,--output", "DIR", options_.output,
                "Shrink the program, and write a reproducer");
    line.Option("--steps", "N", options_.steps, "Compare the results after N steps", 1);
    line.Option("--timeout", "SECONDS", options_.timeout,
                "After this long, a pass counts as hung (default: 10)");
    line.Flag("--json", json_, "Print JSON");
  }

  absl::Status Run() override {
    options_.seed = model_.seed;
    if (options_.pipeline.empty()) {
      OARLOCK_ASSIGN_OR_RETURN(const bool stored, bisect::ReadReproducer(model_.model, options_));
      // Its plugins are code, which runs only if the user names it.
      if (const absl::Status known = ParsePipeline(options_.pipeline).status();
          stored && !known.ok())
        return Invalid(known.message(), "; replay.sh has the whole command, with any --plugin");
    }
    OARLOCK_ASSIGN_OR_RETURN(const Model model, model_.Load());
    if (!inputs_.inputs.empty() || !inputs_.shapes.empty()) {
      OARLOCK_ASSIGN_OR_RETURN(options_.inputs, inputs_.Load(*model.graph, options_.seed));
    } else if (options_.inputs.empty() && CaseInputs(model.program_path, *model.graph).empty()) {
      inputs_.Shapes(*model.graph).IgnoreError();  // For its note.
    }
    options_.program = ThisProgram();
    options_.program_path = model.program_path;
    for (const std::string& path : LoadedPlugins()) options_.plugins.push_back({path});
    OARLOCK_ASSIGN_OR_RETURN(const BisectResult result, Bisect(*model.graph, options_));
    Print(json_ ? result.ToJson() : result.ToText());
    return result.fault ? absl::AbortedError("") : absl::OkStatus();
  }

 private:
  ModelOptions model_;
  InputOptions inputs_;
  BisectOptions options_;
  bool json_ = false;
};

OARLOCK_COMMAND(BisectCommand, "bisect", "Finds the rewrite behind a wrong result or a crash",
                "oarlock bisect examples/gpt-tiny-train -p training -o out/reproducer");

}  // namespace
}  // namespace oarlock
