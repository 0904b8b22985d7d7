#include "ir/symbol.h"

#include "llvm/ADT/StringMap.h"
#include "llvm/Support/Allocator.h"
#include "support/fork_safe_mutex.h"

namespace oarlock {

Symbol::Symbol(std::string_view text) : Symbol() {
  if (text.empty()) return;
  static auto& table = *new llvm::StringMap<std::string_view, llvm::BumpPtrAllocator>;
  const std::scoped_lock lock(ForkSafeMutex<Symbol>());
  auto [entry, added] = table.try_emplace(text);
  if (added) entry->second = entry->first();
  text_ = &entry->second;
}

}  // namespace oarlock
