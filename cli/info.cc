#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/str_join.h"
#include "cli/options.h"
#include "cli/output.h"
#include "converters/pir/pir.h"
#include "ir/infer.h"
#include "ir/program.h"
#include "ir/regions.h"
#include "llvm/Support/JSON.h"
#include "runtime/evaluate.h"
#include "runtime/session.h"
#include "support/text.h"

namespace oarlock {
namespace {

struct Summary {
  explicit Summary(const Graph& graph);

  int64_t ops = 0;
  std::map<std::string, int64_t> op_counts;
  std::vector<std::string> parameters;
  std::vector<std::string> frozen;
  std::vector<std::string> stop_gradient;
  std::vector<std::string> persistables;
  int64_t parameter_elements = 0;
  int64_t state_bytes = 0;
};

// PIR has a flag of its own for this.
bool IsUntrainableParameter(const Op& op) {
  return op.Is("builtin.parameter") && !op.results().empty() && op.attrs().HasAttr("trainable") &&
         !op.attrs().Bool("trainable");
}

Summary::Summary(const Graph& graph) {
  std::set<const Variable*> untrainable;
  for (const Block* block : graph.blocks()) {
    if (IsFused(*block)) continue;  // A fusion counts as one op.
    for (const Op& op : block->ops()) {
      if (op.Is(kUndef) || op.Is(kYield)) continue;
      ++ops;
      ++op_counts[std::string(op.type().str())];
      if (IsUntrainableParameter(op)) untrainable.insert(op.results()[0].home());
    }
    for (const Variable* variable : block->variables()) {
      if (variable->stop_gradient()) stop_gradient.emplace_back(variable->name());
      if (!variable->is_parameter() || block->Find(variable->name()) != variable) continue;
      parameters.emplace_back(variable->name());
      if (variable->stop_gradient() || untrainable.contains(variable)) {
        frozen.emplace_back(variable->name());
      }
      parameter_elements += std::max<int64_t>(variable->type().size(), 0);
    }
  }
  for (const Variable* variable : StateVariables(graph)) {
    persistables.emplace_back(variable->name());
    state_bytes += std::max<int64_t>(variable->type().byte_size(), 0);
  }
}

std::string FormatOf(const ProgramInfo& info) {
  const int64_t version = info.version.value_or(0);
  if (info.dialect == ProgramInfo::kPir) return absl::StrCat("PIR JSON, version ", version);
  if (version == 0) return "ProgramDesc";
  return absl::StrCat("ProgramDesc of Paddle ", version / 1000000, ".", version / 1000 % 1000, ".",
                      version % 1000);
}

void WriteValues(llvm::json::OStream& json, const char* key, const std::vector<Value*>& values) {
  json.attributeArray(key, [&] {
    for (const Value* value : values) {
      const Type type = WithoutSymbols(value->type());
      json.object([&] {
        json.attribute("name", std::string(value->name()));
        json.attribute("dtype", NameOf(type.dtype()));
        json.attribute("shape", type.ranked() ? llvm::json::Value(type.dims()) : nullptr);
        const auto text = [](Dim dim) {
          return FollowsFromNames(OfDim(dim)) ? OfDim(dim).ToString() : "?";
        };
        json.attribute("dims", type.ranked() ? llvm::json::Value(llvm::json::Array(
                                                   llvm::map_range(value->type().dims(), text)))
                                             : nullptr);
      });
    }
  });
}

// One row for each, under one heading, up to a limit.
void AddRows(std::vector<std::vector<std::string>>& rows, const std::string& heading,
             const std::vector<std::string>& items) {
  constexpr size_t kShown = 12;
  for (size_t i = 0; i < std::min(items.size(), kShown); ++i)
    rows.push_back({i == 0 ? heading : "", items[i]});
  if (items.empty()) rows.push_back({heading, "none"});
  if (items.size() > kShown) {
    rows.push_back({"", absl::StrCat("and ", items.size() - kShown, " more; --json lists all")});
  }
}

std::vector<std::string> WithTypes(const std::vector<Value*>& values) {
  std::vector<std::string> texts;
  for (const Value* value : values)
    texts.push_back(absl::StrCat(value->name(), ": ", value->type()));
  return texts;
}

class Info : public Command {
 public:
  void Declare(CommandLine& line) override {
    options_.DeclareFiles(line);
    line.Flag("--json", json_, "Print JSON");
  }

  absl::Status Run() override {
    OARLOCK_ASSIGN_OR_RETURN(model_, options_.LoadAsItIs());
    Graph& graph = *model_.graph;
    if (IsPir(graph)) {
      OARLOCK_ASSIGN_OR_RETURN(lowered_, LowerPirPartly(graph));
    }
    Graph& runnable = lowered_ ? *lowered_ : graph;
    std::vector<Constraint> constraints;
    OARLOCK_RETURN_IF_ERROR(
        InferTypes(runnable, {.evaluate = EvaluateOp, .constraints = &constraints}).status());
    for (const Constraint& constraint : constraints) constraints_.push_back(constraint.ToString());
    inputs_ = ProgramInputs(runnable);
    outputs_ = ProgramOutputs(runnable);
    missing_ = MissingKernels(runnable);
    json_ ? PrintAsJson(Summary(graph)) : PrintAsText(Summary(graph));
    return absl::OkStatus();
  }

 private:
  void PrintAsJson(const Summary& summary) const {
    PrintJson([&](llvm::json::OStream& json) {
      json.attribute("program", model_.program_path);
      json.attribute("weights", model_.weights_path.empty()
                                    ? nullptr
                                    : llvm::json::Value(model_.weights_path));
      json.attribute("format", FormatOf(model_.graph->info()));
      WriteValues(json, "inputs", inputs_);
      WriteValues(json, "outputs", outputs_);
      json.attribute("constraints", constraints_);
      json.attribute("ops", summary.ops);
      json.attribute("blocks", model_.graph->blocks().size());
      json.attributeObject("op_counts", [&] {
        for (const auto& [type, count] : summary.op_counts) json.attribute(type, count);
      });
      json.attribute("parameters", summary.parameters);
      json.attribute("frozen", summary.frozen);
      json.attribute("stop_gradient", summary.stop_gradient);
      json.attribute("persistable", summary.persistables);
      json.attribute("missing_kernels", missing_);
    });
  }

  void PrintAsText(const Summary& summary) const {
    std::vector<std::vector<std::string>> rows = {
        {"program", absl::StrCat(model_.program_path, " (", FormatOf(model_.graph->info()), ")")}};
    if (!summary.persistables.empty()) {
      const bool absent = model_.weights_path.empty();
      rows.push_back({"weights", absl::StrCat(absent ? "no file found" : model_.weights_path, " (",
                                              Count(std::ssize(summary.persistables), "tensor"),
                                              ", ", FormatBytes(summary.state_bytes), ")")});
    }
    AddRows(rows, "inputs", WithTypes(inputs_));
    AddRows(rows, "outputs", WithTypes(outputs_));
    if (!constraints_.empty()) AddRows(rows, "requires", constraints_);
    rows.push_back({"parameters", DescribeParameters(summary)});
    rows.push_back({"stop_gradient", Count(std::ssize(summary.stop_gradient), "variable")});
    rows.push_back({"cannot run", missing_.empty() ? "nothing" : absl::StrJoin(missing_, ", ")});
    rows.push_back({"ops", absl::StrCat(summary.ops, " in ",
                                        Count(std::ssize(model_.graph->blocks()), "block"))});
    PrintTable(rows);

    std::multimap<int64_t, std::string, std::greater<>> by_count;
    for (const auto& [type, count] : summary.op_counts) by_count.emplace(count, type);
    rows.clear();
    for (const auto& [count, type] : by_count) rows.push_back({absl::StrCat(count), type});
    PrintTable(rows, "  ", "r");
  }

  std::string DescribeParameters(const Summary& summary) const {
    if (!summary.parameters.empty()) {
      return absl::StrCat(summary.parameters.size(), " with ",
                          Count(summary.parameter_elements, "element"), "; ", summary.frozen.size(),
                          " frozen");
    }
    if (model_.graph->info().jit_info) return "none flagged; .pdiparams.info has the flags";
    return summary.persistables.empty() ? "none" : "none flagged";
  }

  ModelOptions options_;
  bool json_ = false;
  Model model_;
  std::unique_ptr<Graph> lowered_;
  std::vector<Value*> inputs_;
  std::vector<Value*> outputs_;
  std::vector<std::string> constraints_;
  std::vector<std::string> missing_;
};

OARLOCK_COMMAND(Info, "info", "Lists inputs, outputs, ops, parameters and what cannot run",
                "oarlock info examples/gpt-tiny-train");

}  // namespace
}  // namespace oarlock
