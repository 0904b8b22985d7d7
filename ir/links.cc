#include "ir/links.h"

#include "llvm/ADT/SetVector.h"

namespace oarlock {

absl::Status CheckLinks(const Block& block) {
  // Each level of nesting may have its gradient, and that again.
  constexpr size_t kMaxVisible = 4 * kMaxNesting;
  llvm::SmallSetVector<const Block*, 8> visible;
  visible.insert(&block);
  for (size_t i = 0; i < visible.size(); ++i) {
    for (const Block* next : {visible[i]->parent(), visible[i]->forward()}) {
      OARLOCK_REQUIRE(next != &block, "block ", block.index(),
                      ": the parent and forward links form a cycle");
      if (next) visible.insert(next);
    }
    OARLOCK_REQUIRE(visible.size() <= kMaxVisible, "block ", block.index(),
                    ": the parent and forward links lead to more than ", kMaxVisible, " blocks");
  }
  return absl::OkStatus();
}

}  // namespace oarlock
