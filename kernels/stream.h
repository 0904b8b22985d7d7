// The queue of work of a device that has memory of its own, as the executor sees it. Calls that put
// work on it return nothing: the first failure is kept, later work is dropped, and Finish reports
// it.
#pragma once

#include <memory>
#include <new>
#include <span>
#include <string>
#include <vector>

#include "llvm/ADT/STLFunctionalExtras.h"
#include "support/status.h"

namespace oarlock {

class AllocationError : public std::bad_alloc {
 public:
  explicit AllocationError(std::string message) : message_(std::move(message)) {}
  const char* what() const noexcept override { return message_.c_str(); }

 private:
  std::string message_;
};

// Work that can be put on the stream again as a whole.
struct Recording {
  std::shared_ptr<void> work;  // In the device's own form.
  std::shared_ptr<std::byte> stored_seeds;
  std::vector<uint64_t> seeds;  // For the next Replay.
};

struct Work {
  int64_t launches = 0;     // Of kernels, library calls and copies within the device.
  int64_t bytes_moved = 0;  // What each reads and writes, every tensor counted once.
  int64_t seeds = 0;        // That launches carry.
};

class Stream {
 public:
  virtual ~Stream() = default;

  // Throws AllocationError.
  virtual std::shared_ptr<std::byte> Allocate(int64_t bytes) = 0;

  virtual void Copy(void* target, const void* source, int64_t bytes) = 0;
  // These two wait.
  virtual void Upload(void* target, const void* source, int64_t bytes) = 0;
  virtual void Download(void* target, const void* source, int64_t bytes) = 0;
  // The element has 1, 2, 4, 8 or 16 bytes.
  virtual void Fill(void* target, int64_t bytes, std::span<const std::byte> element) = 0;

  // Failures of the work that follows are laid to `source`, which is not null.
  void Blame(const void* source) { source_ = source; }

  // Records what `work` puts on the stream, which may carry so many seeds.
  virtual absl::StatusOr<Recording> Record(int64_t max_seeds,
                                           llvm::function_ref<absl::Status()> work) = 0;
  virtual void Replay(const Recording& recording) = 0;

  virtual void Wait() = 0;
  const absl::Status& status() const { return failure_.status; }
  const Work& work() const { return work_; }  // So far, and without replays.

  struct Failure {
    absl::Status status;
    const void* source = nullptr;  // Null if it is not known.
  };
  // Waits. Afterwards the stream takes work again.
  virtual Failure Finish() = 0;

 protected:
  Failure failure_;
  Work work_;
  const void* source_ = nullptr;
};

}  // namespace oarlock
