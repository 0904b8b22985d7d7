#include "driver/progress.h"

#include <unistd.h>

#include <cstdio>
#include <memory>

#include "absl/strings/str_format.h"
#include "absl/time/time.h"

namespace oarlock {

void Progress::Update(int64_t done) {
  const Clock::time_point now = Clock::now();
  if (now < next_ || done == 0) return;
  next_ = now + std::chrono::milliseconds(100);
  if (isatty(STDERR_FILENO) == 0) return;
  const absl::Duration left = absl::FromChrono(now - start_) / done * (total_ - done);
  constexpr int64_t kWidth = 24;
  absl::FPrintF(stderr, "\r\033[K[%-*s] %s %d of %d, %s left", kWidth,
                std::string(kWidth * done / total_, '#'), noun_, done, total_,
                absl::FormatDuration(absl::Ceil(left, absl::Seconds(1))));
  shown_ = true;
}

void Progress::Erase() {
  if (shown_) std::fputs("\r\033[K", stderr);
  shown_ = false;
}

std::function<void(std::string_view, int64_t, int64_t)> ProgressBars() {
  return [bar = std::shared_ptr<Progress>()](std::string_view what, int64_t done,
                                             int64_t total) mutable {
    if (!bar) bar = std::make_shared<Progress>(std::string(what), total);
    done < total ? bar->Update(done) : bar.reset();
  };
}

}  // namespace oarlock
