// Chooses the form in which two programs are compared. Where a graph's edges do not show all that
// an order means (PIR, hidden aliases), two programs that look equal get a second look in a form
// whose edges do.
#include "inspect/diff/diff.h"

#include "converters/pir/pir.h"
#include "inspect/diff/comparison.h"
#include "ir/builder.h"
#include "ir/program.h"
#include "passes/manager.h"
#include "passes/memory/aliases.h"

namespace oarlock {
namespace {

using diff::Compare;
using diff::Comparison;
using diff::Trust;

bool HasWeights(const Graph& graph) {
  return std::ranges::any_of(StateVariables(graph),
                             [](const Variable* variable) { return bool{variable->weight()}; });
}

// Null if the pass refuses.
std::unique_ptr<Graph> WithExplicitAliases(const Graph& graph) {
  std::unique_ptr<Graph> copy = Clone(graph);
  const bool done = PassManager(*copy, {}).Run("explicit-aliases").ok() && !HasHiddenAliases(*copy);
  return done ? std::move(copy) : nullptr;
}

ProgramDiff Noting(ProgramDiff diff, std::string note) {
  if (!diff.equal()) diff.notes.push_back(std::move(note));
  return diff;
}

// An order that may matter, beside other differences.
ProgramDiff Unsettled(Comparison first) {
  if (!first.reordered) return std::move(first.diff);
  return Noting(std::move(first.diff),
                "ops also stand in another order, which is judged only once all else is equal");
}

ProgramDiff DiffDescs(const Graph& a, const Graph& b, const DiffOptions& options) {
  Comparison first = Compare(a, b, Trust::kEffects, options);
  if (!HasHiddenAliases(a) && !HasHiddenAliases(b)) return std::move(first.diff);
  if (!first.diff.equal()) return Unsettled(std::move(first));
  const std::unique_ptr<Graph> plain_a = WithExplicitAliases(a);
  const std::unique_ptr<Graph> plain_b = WithExplicitAliases(b);
  if (!plain_a || !plain_b)
    return Noting(Compare(a, b, Trust::kNothing, options).diff,
                  "names and order count, since explicit-aliases cannot tell what shares memory");
  ProgramDiff second = Compare(*plain_a, *plain_b, Trust::kEffects, options).diff;
  if (second.equal()) return std::move(first.diff);
  return Noting(std::move(second),
                "they differ in what their aliases see; ops are shown as after explicit-aliases");
}

absl::StatusOr<ProgramDiff> DiffLowered(const Graph& a, const Graph& b,
                                        const DiffOptions& options) {
  std::unique_ptr<Graph> lowered[2];
  for (int i = 0; i < 2; ++i) {
    if (!IsPir(i == 0 ? a : b)) continue;
    OARLOCK_ASSIGN_OR_RETURN(lowered[i], LowerPirPartly(i == 0 ? a : b));
  }
  return Noting(DiffDescs(lowered[0] ? *lowered[0] : a, lowered[1] ? *lowered[1] : b, options),
                "PIR ops are shown as after lower-pir");
}

absl::StatusOr<ProgramDiff> DiffAny(const Graph& a, const Graph& b, const DiffOptions& options) {
  if (!IsPir(a) && !IsPir(b)) return DiffDescs(a, b, options);
  if (IsPir(a) != IsPir(b)) return DiffLowered(a, b, options);
  Comparison first = Compare(a, b, Trust::kEdges, options);
  if (!first.diff.equal() || !first.reordered) return Unsettled(std::move(first));
  absl::StatusOr<ProgramDiff> second = DiffLowered(a, b, options);
  if (!second.ok())
    return Noting(Compare(a, b, Trust::kEffects, options).diff,
                  "every order counts, since the programs cannot be lowered");
  return second->equal() ? std::move(first.diff) : *std::move(second);
}

}  // namespace

absl::StatusOr<ProgramDiff> Diff(const Graph& a, const Graph& b, const DiffOptions& options) {
  const bool in_a = HasWeights(a);
  const bool in_b = HasWeights(b);
  OARLOCK_ASSIGN_OR_RETURN(ProgramDiff diff,
                           DiffAny(a, b, {.weights = options.weights && in_a && in_b}));
  if (options.weights && in_a != in_b && !StateVariables(in_a ? b : a).empty())
    diff.notes.push_back(absl::StrCat("weights are not compared, since the ",
                                      in_a ? "second" : "first", " program has none"));
  return diff;
}

}  // namespace oarlock
