// Keeps the part of a program between given values. A name that is written more than once means its
// last value, so the head that ends in a name and the tail that starts from it fit together.
#include <algorithm>

#include "ir/program.h"
#include "passes/edit/cut.h"

namespace oarlock {
namespace {

absl::StatusOr<std::vector<Value*>> NamedInputs(const Graph& graph,
                                                std::span<const std::string> names) {
  const std::vector<Value*> present = ProgramInputs(graph);
  OARLOCK_ASSIGN_OR_RETURN(std::vector<Value*> inputs, LastValues(graph, names));
  for (Value*& input : inputs) {
    // An input of the program is itself, even if the program then writes its name.
    const auto same = std::ranges::find(present, input->home(), &Value::home);
    if (same != present.end()) input = *same;
    OARLOCK_REQUIRE(std::ranges::count(names, input->name()) == 1, "the input ", input->name(),
                    " is given twice");
    OARLOCK_REQUIRE(!input->home()->persistable(), input->name(),
                    " is persistable, so it cannot be an input");
    OARLOCK_REQUIRE(input->type().dense(), input->name(), " is ", input->type(),
                    ", which cannot be fed");
  }
  return inputs;
}

absl::Status Prune(PassContext& context) {
  const Graph& graph = context.graph();
  OARLOCK_ASSIGN_OR_RETURN(const auto inputs,
                           NamedInputs(graph, context.options().Strings("inputs")));
  OARLOCK_ASSIGN_OR_RETURN(const auto outputs,
                           LastValues(graph, context.options().Strings("outputs")));
  return Cut(context, inputs, outputs.empty() ? ProgramOutputs(graph) : outputs);
}

}  // namespace

OARLOCK_PASSES {
  DefinePass("prune", "Keeps only the part of the program between given inputs and outputs")
      .DropsGradients()
      .Option("inputs", AttrKind::kStrings, "Values to feed (default: the inputs that are needed)")
      .Option("outputs", AttrKind::kStrings, "Values to fetch (default: the present outputs)")
      .IsEdit()
      .Run(Prune);
}

}  // namespace oarlock
