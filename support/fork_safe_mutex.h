#pragma once

#include <pthread.h>

#include <mutex>

namespace oarlock {

// The mutex of a table that the whole process shares, one for each `Table`. It is held across a
// fork, so that a child does not inherit it from a thread that the child lacks.
template <typename Table>
std::mutex& ForkSafeMutex() {
  static std::mutex mutex;
  [[maybe_unused]] static const int at_fork =
      pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, [] { mutex.unlock(); });
  return mutex;
}

}  // namespace oarlock
