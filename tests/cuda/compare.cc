// A command for the binaries that check the CUDA back end, on a GPU or on the host.
#include <algorithm>
#include <cmath>
#include <cstring>

#include "absl/strings/match.h"
#include "cli/options.h"
#include "cli/output.h"
#include "ir/builder.h"
#include "runtime/session.h"
#include "verify/generator/generator.h"

namespace oarlock {
namespace {

using Tensors = std::vector<NamedTensor>;

// The largest difference, as a share of the largest magnitude that is wanted.
double ErrorOf(const Tensor& got, const Tensor& want, double floor) {
  if (got.TypeName() != want.TypeName() || got.lod != want.lod) return INFINITY;
  if (std::memcmp(got.data(), want.data(), want.byte_size()) == 0) return 0;
  if (!IsFloat(want.dtype())) return INFINITY;
  const std::vector<double> a = got.ToDoubles();
  const std::vector<double> b = want.ToDoubles();
  double difference = std::numeric_limits<double>::min();
  double scale = floor;
  for (size_t i = 0; i < a.size(); ++i) {
    if (a[i] == b[i] || (std::isnan(a[i]) && std::isnan(b[i]))) continue;
    if (!std::isfinite(a[i] - b[i])) return INFINITY;
    difference = std::max(difference, std::abs(a[i] - b[i]));
  }
  for (double x : b) scale = std::isfinite(x) ? std::max(scale, std::abs(x)) : scale;
  return difference / scale;
}

class CompareCommand : public Command {
 public:
  void Declare(CommandLine& line) override {
    model_.Declare(line);
    inputs_.Declare(line);
    line.Option("-p,--pipeline", "PIPELINE", pipeline_, "For CUDA; the CPU applies none");
    line.Option("--steps", "N", steps_, "Three record a CUDA Graph and replay it (default)", 1);
    line.Option("--tolerance", "SHARE", tolerance_, "Of a tensor's largest magnitude");
    line.Option("--floor", "X", floor_, "Magnitudes count as at least this");
    line.Flag("--quick", quick_, "Compare only the outputs, and only those of the planned run");
    line.Option("--programs", "N", programs_, "With the MODEL `generated`: how many, from --seed");
  }

  absl::Status Run() override {
    if (model_.model == "generated") {
      OARLOCK_RETURN_IF_ERROR(CompareGenerated());
    } else {
      OARLOCK_ASSIGN_OR_RETURN(const Model model, model_.Load());
      OARLOCK_ASSIGN_OR_RETURN(const Tensors inputs, inputs_.Load(*model.graph, model_.seed));
      OARLOCK_RETURN_IF_ERROR(Compare(*model.graph, inputs));
    }
    Print("CUDA agrees with the CPU on ", compared_, " tensors; the largest error is ", worst_,
          "\n");
    return absl::OkStatus();
  }

 private:
  absl::Status CompareGenerated() {
    for (int64_t seed = model_.seed; seed < model_.seed + programs_; ++seed) {
      OARLOCK_ASSIGN_OR_RETURN(const GeneratedProgram program, GenerateProgram(seed));
      pipeline_ = seed % 2 == 0 ? "none" : "";
      const absl::Status status = Compare(*program.graph, program.inputs);
      if (!absl::StrContains(status.message(), "cannot be made explicit"))
        OARLOCK_RETURN_IF_ERROR(InContext(status, absl::StrCat("seed ", seed)));
    }
    return absl::OkStatus();
  }

  // The outputs of every step, and then the state.
  absl::StatusOr<Tensors> Results(const Graph& graph, const Tensors& inputs,
                                  RunOptions options) const {
    if (options.device == Device::kCuda) {
      OARLOCK_ASSIGN_OR_RETURN(
          options.optimize, RunSettings{.pipeline = pipeline_, .device = "cuda"}.Optimizer(graph));
    }
    options.per_size = true;
    OARLOCK_ASSIGN_OR_RETURN(const auto session, Session::Create(Clone(graph), std::move(options)));
    Tensors results;
    for (int64_t step = 1; step <= steps_; ++step) {
      OARLOCK_ASSIGN_OR_RETURN(const Tensors outputs, session->Run(inputs));
      for (const auto& [name, tensor] : outputs)
        results.push_back({absl::StrCat(name, " of step ", step), tensor});
    }
    if (quick_) return results;
    OARLOCK_ASSIGN_OR_RETURN(const Tensors state, session->State());
    for (const auto& [name, tensor] : state) results.push_back({name, tensor.Copy()});
    return results;
  }

  absl::Status Compare(const Graph& graph, const Tensors& inputs) {
    OARLOCK_ASSIGN_OR_RETURN(const Tensors cpu, Results(graph, inputs, {}));
    OARLOCK_ASSIGN_OR_RETURN(const Tensors cuda, Results(graph, inputs, {.device = Device::kCuda}));
    OARLOCK_RETURN_IF_ERROR(Agree(cuda, cpu, tolerance_, "from the CPU's"));
    compared_ += std::ssize(cpu);
    if (quick_) return absl::OkStatus();
    OARLOCK_ASSIGN_OR_RETURN(
        const Tensors fresh,
        Results(graph, inputs, {.fresh_memory = true, .device = Device::kCuda}));
    OARLOCK_RETURN_IF_ERROR(Agree(fresh, cuda, 0, "with fresh memory"));
    OARLOCK_ASSIGN_OR_RETURN(const Tensors sanitized,
                             Results(graph, inputs, {.sanitize = true, .device = Device::kCuda}));
    return Agree(sanitized, cuda, 0, "when sanitized, and so not recorded,");
  }

  absl::Status Agree(const Tensors& got, const Tensors& want, double tolerance,
                     std::string_view how) {
    if (got.size() != want.size()) return absl::AbortedError("the results differ in number");
    for (size_t i = 0; i < want.size(); ++i) {
      const double error = ErrorOf(got[i].tensor, want[i].tensor, floor_);
      worst_ = std::max(worst_, error);
      if (got[i].name != want[i].name || error > tolerance)
        return absl::AbortedError(absl::StrCat(want[i].name, " differs ", how, " by ", error));
    }
    return absl::OkStatus();
  }

  ModelOptions model_;
  InputOptions inputs_;
  std::string pipeline_;
  int64_t steps_ = 3;
  int64_t programs_ = 100;
  double tolerance_ = 1e-4;
  double floor_ = 0.1;
  bool quick_ = false;
  int64_t compared_ = 0;
  double worst_ = 0;
};

OARLOCK_COMMAND(CompareCommand, "compare-devices", "Compares the results of CUDA with the CPU's",
                "oarlock compare-devices examples/gpt-tiny-train");

}  // namespace
}  // namespace oarlock
