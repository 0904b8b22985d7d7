#include <algorithm>
#include <chrono>
#include <ctime>

#include "cli/options.h"
#include "cli/output.h"
#include "cli/run_report.h"
#include "desc/model_paths.h"
#include "desc/npz.h"
#include "desc/outputs.h"
#include "driver/progress.h"
#include "runtime/session.h"
#include "support/threads.h"

namespace oarlock {
namespace {

class RunCommand : public Command {
 public:
  void Declare(CommandLine& line) override {
    model_.Declare(line);
    inputs_.Declare(line);
    pipeline_.Declare(line);
    line.Option("-o,--output", "FILE.npz", output_, "Write the outputs of the last step");
    line.Option("--steps", "N", steps_, "Run N times on the same input, keeping the state", 1);
    line.Option("--save-state", "F.pdiparams", state_,
                "Write the persistables after the last step");
    line.Choice("--memory", {"plan", "fresh"}, memory_,
                "One planned arena (default), or a buffer for each value");
    line.Flag("--sanitize", options_.sanitize,
              "Poison dead buffers, and check that kernels leave their inputs alone");
    line.Option("--threads", "N", threads_, "(default: OMP_NUM_THREADS, or one per core)", 1);
    line.Flag("--tf32", options_.tf32, "With CUDA, allow TF32 in products and convolutions");
    line.Option("--repeat", "N", repeat_, "Time N further runs, after the outputs are taken", 1);
    line.Flag("--profile", options_.profile, "Time each op");
    line.Flag("--json", json_, "Print JSON");
  }

  absl::Status Run() override {
    OARLOCK_RETURN_IF_ERROR(CheckOptions());
    OARLOCK_ASSIGN_OR_RETURN(Model model, model_.Load());
    const std::string& program = model.program_path;
    OARLOCK_ASSIGN_OR_RETURN(options_.optimize, pipeline_.Optimizer(*model.graph));
    options_.per_size = true;
    const auto session = Session::Create(std::move(model.graph), options_);
    OARLOCK_RETURN_IF_ERROR(InContext(session.status(), program));
    const Graph& graph = (*session)->graph();
    OARLOCK_RETURN_IF_ERROR(InContext(RequireWeights(graph), program));
    OARLOCK_ASSIGN_OR_RETURN(const std::vector<NamedTensor> inputs,
                             inputs_.Load(graph, model_.seed));
    // A name that cannot be written must not cost the work of many steps.
    if (!output_.empty()) OARLOCK_RETURN_IF_ERROR(CheckOutput(output_, OutputKind::kArrays));
    if (!state_.empty()) OARLOCK_RETURN_IF_ERROR(CheckStateName(graph, program, state_));

    FileGroup files;
    OARLOCK_RETURN_IF_ERROR(InContext(RunSteps(**session, inputs), program));
    OARLOCK_RETURN_IF_ERROR(InContext(model_.CheckFetched(graph, report_.outputs), program));
    OARLOCK_RETURN_IF_ERROR(AddOutputs(files));
    if (!state_.empty()) {
      OARLOCK_ASSIGN_OR_RETURN(const std::vector<NamedTensor> state, (*session)->State());
      OARLOCK_RETURN_IF_ERROR(AddState(graph, program, state_, state, files));
    }
    OARLOCK_RETURN_IF_ERROR(InContext(Repeat(**session, inputs), program));
    OARLOCK_RETURN_IF_ERROR(files.Commit());

    if (options_.profile) report_.profile = (*session)->Profile();
    if (output_ != "-") json_ ? report_.PrintAsJson() : report_.Print();
    return absl::OkStatus();
  }

 private:
  absl::Status CheckOptions() {
    options_.device = pipeline_.backend().device;
    options_.note = pipeline_.note = model_.note;
    OARLOCK_REQUIRE(!options_.tf32 || pipeline_.backend().has_own_memory(),
                    "--tf32 needs --device cuda");
    OARLOCK_REQUIRE(threads_ <= kMaxThreads, "--threads takes at most ", kMaxThreads);
    OARLOCK_REQUIRE(!FormatOfName(output_) && !output_.ends_with(".pdiparams"), output_,
                    ": -o writes arrays, so name an .npz file");
    OARLOCK_REQUIRE(!FormatOfName(state_), state_,
                    ": --save-state writes weights, so name a .pdiparams file");
    options_.fresh_memory = memory_ == "fresh";
    options_.threads = static_cast<int>(threads_);
    options_.seed = model_.seed;
    options_.lend_outputs = repeat_ == 0;
    return absl::OkStatus();
  }

  absl::Status RunSteps(Session& session, const std::vector<NamedTensor>& inputs) {
    const bool log = steps_ > 1 && !json_ && output_ != "-";
    const int64_t interval = std::max<int64_t>(steps_ / 10, 1);
    Progress progress("step", steps_);
    for (int64_t step = 1; step <= steps_; ++step) {
      OARLOCK_ASSIGN_OR_RETURN(report_.outputs, session.Run(inputs));
      if (log && (step == 1 || step % interval == 0)) {
        progress.Erase();
        const std::string scalars = DescribeScalars(report_.outputs);
        if (!scalars.empty()) Print("step ", step, ": ", scalars, "\n");
      }
      progress.Update(step);
    }
    return absl::OkStatus();
  }

  absl::Status Repeat(Session& session, const std::vector<NamedTensor>& inputs) {
    using Clock = std::chrono::steady_clock;
    Progress progress("run", repeat_);
    for (int64_t run = 1; run <= repeat_; ++run) {
      const std::clock_t cpu_start = std::clock();
      const Clock::time_point start = Clock::now();
      OARLOCK_RETURN_IF_ERROR(session.Run(inputs).status());
      const std::chrono::duration<double, std::milli> elapsed = Clock::now() - start;
      report_.milliseconds.push_back(elapsed.count());
      const double cpu_ms = 1e3 * static_cast<double>(std::clock() - cpu_start) / CLOCKS_PER_SEC;
      report_.min_cpu_ms = run == 1 ? cpu_ms : std::min(report_.min_cpu_ms, cpu_ms);
      progress.Update(run);
    }
    std::ranges::sort(report_.milliseconds);
    return absl::OkStatus();
  }

  absl::Status AddOutputs(FileGroup& files) const {
    if (output_.empty()) return absl::OkStatus();
    if (!output_.ends_with(".npy")) return WriteNpz(output_, report_.outputs, files);
    OARLOCK_REQUIRE(report_.outputs.size() == 1, output_, ": the program has ",
                    report_.outputs.size(), " outputs, so name an .npz file");
    return WriteNpy(output_, report_.outputs[0].tensor, files);
  }

  ModelOptions model_;
  InputOptions inputs_;
  RunOptions options_;
  PipelineOptions pipeline_;
  std::string output_;
  std::string state_;
  std::string memory_ = "plan";
  int64_t steps_ = 1;
  int64_t threads_ = 0;
  int64_t repeat_ = 0;
  bool json_ = false;
  RunReport report_;
};

OARLOCK_COMMAND(RunCommand, "run", "Runs a program on the CPU or a GPU",
                "oarlock run examples/gpt-tiny-train --input examples/gpt-tiny-train/inputs.npz "
                "--steps 3 -o out.npz");

}  // namespace
}  // namespace oarlock
