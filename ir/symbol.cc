#include "ir/symbol.h"

#include <pthread.h>

#include <mutex>

#include "llvm/ADT/StringMap.h"
#include "llvm/Support/Allocator.h"

namespace oarlock {

Symbol::Symbol(std::string_view text) : Symbol() {
  if (text.empty()) return;
  static std::mutex mutex;
  // A child must not inherit the lock from a thread that it lacks.
  [[maybe_unused]] static const int at_fork =
      pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, [] { mutex.unlock(); });
  static auto& table = *new llvm::StringMap<std::string_view, llvm::BumpPtrAllocator>;
  const std::scoped_lock lock(mutex);
  auto [entry, added] = table.try_emplace(text);
  if (added) entry->second = entry->first();
  text_ = &entry->second;
}

}  // namespace oarlock
