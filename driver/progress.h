#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <string>

namespace oarlock {

// A bar, and a line such as "step 40 of 1000, 2m10s left". It appears only on a terminal, once the
// work has taken a second, and is erased at the end.
class Progress {
 public:
  Progress(std::string noun, int64_t total) : noun_(std::move(noun)), total_(total) {}
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { Erase(); }

  void Update(int64_t done);
  void Erase();  // Before other output.

 private:
  using Clock = std::chrono::steady_clock;

  std::string noun_;
  int64_t total_;
  Clock::time_point start_ = Clock::now();
  Clock::time_point next_ = start_ + std::chrono::seconds(1);
  bool shown_ = false;
};

// For Measuring::progress. Each kind of work gets a bar of its own, which goes when it is done.
std::function<void(std::string_view what, int64_t done, int64_t total)> ProgressBars();

}  // namespace oarlock
