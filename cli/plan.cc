#include <algorithm>

#include "absl/strings/str_format.h"
#include "cli/device_report.h"
#include "cli/options.h"
#include "cli/output.h"
#include "cli/pipeline_options.h"
#include "cli/plan_table.h"
#include "kernels/cuda/stream.h"
#include "llvm/Support/JSON.h"
#include "passes/memory/report.h"
#include "runtime/compile.h"
#include "support/text.h"
#include "support/utf8.h"

namespace oarlock {
namespace {

// Rows of each list in the report, unless --all.
constexpr size_t kRows = 10;

class PlanReport {
 public:
  PlanReport(Compiled& compiled, bool all, Device device)
      : plan_(compiled.plan),
        refusals_(compiled.refusals),
        name_(*compiled.graph),
        peak_(FindPeak(plan_)),
        counts_(CountSharing(plan_)),
        rows_(all ? SIZE_MAX : kRows) {
    std::ranges::stable_sort(compiled.refusals, std::greater(), &Refusal::bytes);
    if (device == Device::kCuda) devices_.emplace(compiled);
  }

  void PrintSummary() const {
    const auto times = [&](int64_t bytes) {
      return plan_.arena_bytes == 0
                 ? ""
                 : absl::StrFormat("%.1f times the arena", 1.0 * bytes / plan_.arena_bytes);
    };
    PrintTable({{"arena", FormatBytes(plan_.arena_bytes),
                 absl::StrFormat("%.2f%% above its lower bound", 100 * Gap())},
                {"lower bound", FormatBytes(plan_.lower_bound_bytes)},
                {"with no reuse", FormatBytes(plan_.no_reuse_bytes), times(plan_.no_reuse_bytes)},
                {"state", FormatBytes(plan_.state_bytes)}},
               "", "lrl");
    Print("\n", Count(counts_.in_place, "result"), " in place, ", Count(counts_.views, "view"),
          ", ", Count(counts_.parts, "part"), " computed inside a concat\n");
    if (counts_.pooled > 0)
      Print(Count(counts_.pooled, "value"),
            " from the pool, outside the arena: sized by data, or kept by a region\n");
    if (devices_) devices_->Print();
    if (peak_.op) {
      Print("\nThe peak is at ", name_(*peak_.op), ", with ",
            Count(std::ssize(peak_.occupants), "buffer"), " alive:\n");
      std::vector<std::vector<std::string>> rows;
      for (const auto& [bytes, value] : Shown(peak_.occupants)) {
        rows.push_back({FormatBytes(bytes), value ? std::string(value->name()) : "(workspace)",
                        value ? value->type().ToString() : "",
                        value && value->op() ? name_(*value->op()) : ""});
      }
      PrintTable(rows, "  ", "r");
      PrintRest(peak_.occupants.size());
    }
    if (refusals_.empty()) return;
    Print("\n", Count(std::ssize(refusals_), "refusal"), ", the costliest first:\n");
    for (const Refusal& refusal : Shown(refusals_)) Print("  ", Explain(refusal, name_), "\n");
    PrintRest(refusals_.size());
  }

  void PrintWhy(const Value& value) const {
    const Explanation why = Why(value);
    Print(why.origin, "\n  ", why.sharing, "\n  ", why.place, "\n");
    for (const std::string& line : why.afterwards) Print("  ", line, "\n");
  }

  Explanation Why(const Value& value) const { return Explain(value, plan_, refusals_, name_); }

  void Write(llvm::json::OStream& json, std::span<const Value* const> why) const {
    json.attribute("arena_bytes", plan_.arena_bytes);
    json.attribute("lower_bound_bytes", plan_.lower_bound_bytes);
    json.attribute("no_reuse_bytes", plan_.no_reuse_bytes);
    json.attribute("state_bytes", plan_.state_bytes);
    json.attribute("in_place", counts_.in_place);
    json.attribute("views", counts_.views);
    json.attribute("parts", counts_.parts);
    json.attribute("pooled", counts_.pooled);
    if (devices_) json.attributeObject("cuda", [&] { devices_->Write(json); });
    if (peak_.op) json.attributeObject("peak", [&] { WritePeak(json); });
    json.attributeArray("refusals", [&] {
      for (const Refusal& refusal : refusals_) json.object([&] { WriteRefusal(json, refusal); });
    });
    if (why.empty()) return;
    json.attributeArray("why", [&] {
      for (const Value* value : why) json.object([&] { WriteWhy(json, *value); });
    });
  }

 private:
  double Gap() const {
    return plan_.lower_bound_bytes == 0 ? 0 : 1.0 * plan_.arena_bytes / plan_.lower_bound_bytes - 1;
  }

  template <typename T>
  std::span<const T> Shown(const std::vector<T>& items) const {
    return std::span(items).first(std::min(rows_, items.size()));
  }

  void PrintRest(size_t count) const {
    if (count > rows_) Print("  and ", count - rows_, " more (--all lists them)\n");
  }

  void WritePeak(llvm::json::OStream& json) const {
    json.attribute("op", Utf8(name_(*peak_.op)));
    json.attributeArray("values", [&] {
      for (const Peak::Occupant& occupant : Shown(peak_.occupants)) {
        json.object([&] {
          json.attribute(
              "name", occupant.value ? llvm::json::Value(Utf8(occupant.value->name())) : nullptr);
          json.attribute("bytes", occupant.bytes);
        });
      }
    });
  }

  void WriteRefusal(llvm::json::OStream& json, const Refusal& refusal) const {
    json.attribute("op", Utf8(name_(*refusal.result->op())));
    json.attribute("result", Utf8(refusal.result->name()));
    json.attribute("operand", Utf8(refusal.operand->name()));
    json.attribute("cause", llvm::StringRef(NameOf(refusal.cause)));
    json.attribute("bytes", refusal.bytes() < 0 ? nullptr : llvm::json::Value(refusal.bytes()));
    json.attribute("message", Utf8(Explain(refusal, name_)));
  }

  void WriteWhy(llvm::json::OStream& json, const Value& value) const {
    const Explanation why = Why(value);
    json.attribute("name", Utf8(value.name()));
    json.attribute("shares_memory", SharesMemory(value));
    json.attributeArray("lines", [&] {
      for (const std::string* line : {&why.origin, &why.sharing, &why.place})
        json.value(Utf8(*line));
      for (const std::string& line : why.afterwards) json.value(Utf8(line));
    });
  }

  const Plan& plan_;
  const std::vector<Refusal>& refusals_;
  const OpNamer name_;
  const Peak peak_;
  const SharingCounts counts_;
  const size_t rows_;
  std::optional<DeviceReport> devices_;
};

class PlanCommand : public Command {
 public:
  void Declare(CommandLine& line) override {
    model_.Declare(line);
    inputs_.Declare(line);
    pipeline_.Declare(line);
    line.Option("--why", "VAR", why_,
                "Explain where this variable's values lie, in place of the summary");
    line.Option("--require-inplace", "VAR", required_,
                "Exit with 1 unless the last write of VAR shares memory");
    line.Flag("--all", all_, "List every buffer at the peak, and every refusal");
    line.Flag("--json", json_, "Print JSON");
    table_.Declare(line);
  }

  absl::Status Run() override {
    if (TablePlanner::IsTable(model_.model)) {
      OARLOCK_REQUIRE(pipeline_.budget.empty(),
                      "--memory-budget is for a model; a .csv takes --capacity");
      return table_.Run(model_.model, json_);
    }
    OARLOCK_RETURN_IF_ERROR(table_.CheckUnused());
    OARLOCK_ASSIGN_OR_RETURN(Model model, model_.Load());
    return InContext(Report(std::move(model.graph)), model.program_path);
  }

 private:
  absl::Status Report(std::unique_ptr<Graph> graph) {
    absl::StatusOr<std::unique_ptr<cuda::Stream>> stream = nullptr;
    if (pipeline_.target() == Device::kCuda) stream = cuda::Stream::Open(/*tf32=*/false);
    if (!stream.ok())
      Note(absl::StrCat("the plan lacks the workspace of cuBLASLt and cuDNN: ",
                        stream.status().message()));
    CompileOptions options{.target = {pipeline_.target(), stream.ok() ? stream->get() : nullptr}};
    OARLOCK_ASSIGN_OR_RETURN(options.optimize, pipeline_.Optimizer(*graph));
    OARLOCK_ASSIGN_OR_RETURN(const std::vector<NamedShape> shapes, inputs_.Shapes(*graph));
    for (const Value* input : ProgramInputs(*graph)) {
      const Dims& dims = std::ranges::find(shapes, input->name(), &NamedShape::name)->dims;
      options.input_types.emplace_back(input->name(), Type(input->type().dtype(), dims));
    }
    for (const std::vector<std::string>* names : {&why_, &required_}) {
      for (const std::string& name : *names) {
        if (ValuesNamed(*graph, name).empty()) return FindLastValue(*graph, name).status();
      }
    }
    OARLOCK_ASSIGN_OR_RETURN(Compiled compiled, Compile(std::move(graph), options));
    const PlanReport report(compiled, all_, pipeline_.target());

    std::vector<const Value*> explained;
    for (const std::string& name : why_) {
      OARLOCK_ASSIGN_OR_RETURN(const std::vector<const Value*> values, Find(*compiled.graph, name));
      explained.insert(explained.end(), values.begin(), values.end());
    }
    std::string failures;
    for (const std::string& name : required_) {
      OARLOCK_ASSIGN_OR_RETURN(const std::vector<const Value*> values, Find(*compiled.graph, name));
      if (!SharesMemory(*values.back()))
        absl::StrAppend(&failures, failures.empty() ? "" : "\n", name,
                        " has memory of its own: ", report.Why(*values.back()).sharing);
    }
    if (json_) {
      PrintJson([&](llvm::json::OStream& json) { report.Write(json, explained); });
    } else if (explained.empty()) {
      report.PrintSummary();
    } else {
      for (const Value* value : explained) report.PrintWhy(*value);
    }
    return failures.empty() ? absl::OkStatus() : absl::AbortedError(failures);
  }

  static absl::StatusOr<std::vector<const Value*>> Find(const Graph& graph,
                                                        const std::string& name) {
    std::vector<const Value*> values = ValuesNamed(graph, name);
    OARLOCK_REQUIRE(!values.empty(), "the pipeline has merged or removed ", name,
                    "; -p none plans the program as it is");
    return values;
  }

  ModelOptions model_;
  InputOptions inputs_;
  PipelineOptions pipeline_;
  TablePlanner table_;
  std::vector<std::string> why_;
  std::vector<std::string> required_;
  bool all_ = false;
  bool json_ = false;
};

OARLOCK_COMMAND(PlanCommand, "plan",
                "Shows the memory that a run needs, and what could not be done in place",
                "oarlock plan examples/gpt-tiny-train");

}  // namespace
}  // namespace oarlock
