#include "passes/memory/formula.h"

#include <memory>

namespace oarlock {

UpperBound PeakBytes(const Plan& plan) {
  UpperBound in_use(static_cast<double>(plan.arena_bytes));
  UpperBound peak = in_use;
  // Values that share memory hold one entry, as they hold one chunk when they run.
  llvm::DenseMap<const Value*, std::shared_ptr<UpperBound>> held;
  for (const Op* op : plan.steps) {
    for (const Sharing& sharing : op->sharing()) {
      if (sharing.kind == Sharing::kInPlace || sharing.kind == Sharing::kView) {
        const std::shared_ptr<UpperBound> bytes =
            held.lookup(op->operands()[sharing.operand].get());
        held[&op->results()[sharing.result]] = bytes;
      }
    }
    for (const Value& result : op->results()) {
      const Type type = result.type();
      if (!plan[result].pooled() || op->Is("feed") || !type.dense() || !type.ranked() ||
          held.contains(&result))
        continue;
      const std::optional<UpperBound> elements = UpperBound::OfProduct(type.dims());
      if (!elements) continue;
      UpperBound& bytes = *(held[&result] = std::make_shared<UpperBound>(kAlignment));
      bytes.Add(*elements, static_cast<double>(SizeOf(type.dtype())));
      in_use.Add(bytes, 1);
    }
    peak.Cover(in_use);
    for (const Value* value : plan.releases.lookup(op)) {
      const std::shared_ptr<UpperBound> bytes = std::exchange(held[value], nullptr);
      if (bytes.use_count() == 1) in_use.Add(*bytes, -1);
    }
  }
  return peak;
}

}  // namespace oarlock
