// The inputs and outputs of a PIR program, as it stands.
#include <algorithm>

#include "converters/pir/graph_form.h"
#include "converters/pir/pir.h"
#include "ir/program.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringSet.h"

namespace oarlock {
namespace {

// Each name once.
std::vector<Value*> ResultsByColumn(const Graph& graph,
                                    llvm::function_ref<bool(const Op&)> wanted) {
  std::vector<Value*> results;
  llvm::StringSet<> seen;
  Walk(graph.top(), [&](const Op& op) {
    Value* result = wanted(op) ? op.Output(pir::kResults) : nullptr;
    if (result && result->home() && seen.insert(PirName(*result)).second) results.push_back(result);
  });
  std::ranges::stable_sort(results, {},
                           [](const Value* value) { return value->op()->attrs().Int("col"); });
  return results;
}

}  // namespace

std::vector<Value*> PirInputs(const Graph& graph) {
  std::vector<Value*> inputs =
      ResultsByColumn(graph, [](const Op& op) { return op.Is(pir::kData) || op.Is("pd_op.feed"); });
  llvm::append_range(inputs, graph.top().arguments());
  std::erase_if(inputs,
                [](const Value* value) { return !value->type() || value->home()->persistable(); });
  return inputs;
}

std::vector<Value*> PirOutputs(const Graph& graph) {
  const std::vector<Value*> fetched =
      ResultsByColumn(graph, [](const Op& op) { return op.Is("pd_op.fetch"); });
  return fetched.empty() ? ProgramOutputs(graph) : fetched;
}

std::string_view PirName(const Value& value) {
  const std::string_view bound = value.op() ? pir::BoundName(*value.op()) : "";
  return bound.empty() ? value.name() : bound;
}

}  // namespace oarlock
