#include "tests/property/interpret.h"

#include <algorithm>

#include "ir/program.h"
#include "verify/execution.h"

namespace oarlock {

std::vector<Tensor> Interpret(const Graph& graph, std::span<const NamedTensor> inputs,
                              OpRunner run) {
  std::vector<Tensor> tensors(graph.value_id_bound());
  for (const Value* state : graph.top().arguments()) tensors[state->id()] = state->home()->weight();
  for (const Value* input : ProgramInputs(graph))
    tensors[input->id()] = FindTensor(inputs, input->name());
  for (const Op& op : graph.top().ops()) {
    if (op.Is("feed") || op.results().empty()) continue;
    std::vector<Tensor> operands;
    for (const Use& use : op.operands()) operands.push_back(tensors[use.get()->id()]);
    if (!std::ranges::all_of(operands, &Tensor::operator bool)) continue;
    const absl::StatusOr<std::vector<Tensor>> results = run(op, operands);
    if (!results.ok()) continue;
    for (const Value& result : op.results()) tensors[result.id()] = (*results)[result.index()];
  }
  return tensors;
}

}  // namespace oarlock
