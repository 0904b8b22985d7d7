// The types that values have when the program's open dimensions get certain sizes. They come from
// the shape rules on plain numbers, as in a run, and not from the graph: the pass under test has
// relied on the graph's types, and a wrong guess there must not hide its error.
#pragma once

#include <map>
#include <unordered_map>
#include <vector>

#include "ir/graph.h"
#include "runtime/inputs/inputs.h"

namespace oarlock::check {

struct Fact {
  Type type;
  Tensor data;           // If it is small, and follows from shapes and constants alone.
  bool guessed = false;  // It rests on a size that no shape rule gave.
};

// One for each result of an op without regions. A type is false where the shape rule gives none.
absl::StatusOr<std::vector<Fact>> InferFacts(const Op& op,
                                             llvm::function_ref<const Fact&(const Value&)> fact_of);

// Looks through the arguments of regions that hold an outer value unchanged.
const Value& Outermost(const Value& value);

class Sizing {
 public:
  // `inner` is the size of dimensions that the inputs leave open; 0 gives each its own.
  Sizing(const Graph& graph, std::vector<NamedShape> inputs, Dim inner);

  const std::vector<NamedShape>& inputs() const { return inputs_; }
  int64_t misfits() const { return misfits_; }   // Ops of the top block that reject these sizes.
  double elements() const { return elements_; }  // Of all values in the top block.

  // Computed when first asked for, so it also serves values that a pass has just made.
  const Fact& Of(const Value& value);
  void Forget();  // For a graph whose ops may have changed in place.

 private:
  std::vector<const Value*> SourcesOf(const Value& value) const;
  void AddArgument(const Value& value);
  void AddResults(const Op& op);
  void Add(const Value& value, Fact fact);

  std::vector<NamedShape> inputs_;
  Dim inner_;
  int64_t misfits_ = 0;
  double elements_ = 0;
  std::unordered_map<const Value*, Fact> facts_;
  std::map<Dim, Dim> sizes_;  // By symbol.
};

// Sizings that the program accepts, with open dimensions at 1 and above, equal and unequal.
std::vector<Sizing> ChooseSizings(const Graph& graph);

}  // namespace oarlock::check
