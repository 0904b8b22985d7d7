#include "verify/precision/observe.h"

#include "ir/builder.h"
#include "llvm/ADT/StringMap.h"
#include "support/raise.h"

namespace oarlock {
namespace {

llvm::StringMap<std::vector<const Value*>> WritesByName(const Graph& graph) {
  llvm::StringMap<std::vector<const Value*>> writes;
  Walk(graph.top(), [&](const Op& op) {
    for (const Value& result : op.results()) {
      if (!op.Is(kUndef) && op.Writes(result)) writes[result.name()].push_back(&result);
    }
  });
  return writes;
}

}  // namespace

llvm::DenseMap<const Value*, const Value*> Namesakes(const Graph& graph, const Graph& other) {
  llvm::DenseMap<const Value*, const Value*> namesakes;
  auto theirs = WritesByName(other);
  for (const auto& [name, ours] : WritesByName(graph)) {
    if (ours.size() != theirs[name].size()) continue;
    for (size_t i = 0; i < ours.size(); ++i) namesakes[ours[i]] = theirs[name][i];
  }
  return namesakes;
}

Outcome RunObserved(const Graph& graph, const Batch& batch, uint64_t seed,
                    const Observer& observe) {
  // The executor runs a copy, which it may have repaired.
  std::optional<llvm::DenseMap<const Value*, const Value*>> originals;
  const auto translate = [&](const Op& copy, auto operands, auto results) {
    if (!originals) originals = Namesakes(copy.block().graph(), graph);
    for (const Value& result : copy.results()) {
      const Value* original = originals->lookup(&result);
      if (!original || original->index() != result.index()) continue;
      const Op& op = *original->op();
      if (op.operands().size() == operands.size() && op.results().size() == results.size())
        return observe(op, operands, results);
    }
  };
  return OrRaise(
      RunSteps(Clone(graph), batch, 1, {.fresh_memory = true, .seed = seed, .observe = translate}));
}

}  // namespace oarlock
