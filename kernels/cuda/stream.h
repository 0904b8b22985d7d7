// A session's one stream on the GPU. Calls that put work on it return nothing: the first failure is
// kept, later work is dropped, and Finish reports it.
#pragma once

#include <memory>
#include <new>
#include <span>
#include <string>
#include <vector>

#include "kernels/cuda/driver.h"
#include "kernels/cuda/functors/base.h"
#include "llvm/ADT/STLFunctionalExtras.h"
#include "support/status.h"

namespace oarlock::cuda {

class AllocationError : public std::bad_alloc {
 public:
  explicit AllocationError(std::string message) : message_(std::move(message)) {}
  const char* what() const noexcept override { return message_.c_str(); }

 private:
  std::string message_;
};

// Work that was recorded as a CUDA Graph.
struct Recording {
  std::shared_ptr<Routine> graph;
  std::shared_ptr<std::byte> stored_seeds;
  std::vector<uint64_t> seeds;  // For the next Replay.
};

class Stream {
 public:
  // Loads liboarlock_cuda.so. The error says which of library, driver and GPU is missing.
  static absl::StatusOr<std::unique_ptr<Stream>> Open(bool tf32);
  // For a test's binary, which has a driver of its own in place of the library's.
  static void UseDriver(OpenDriver* open);

  // Throws AllocationError.
  std::shared_ptr<std::byte> Allocate(int64_t bytes);

  void Copy(void* target, const void* source, int64_t bytes);
  // These two wait.
  void Upload(void* target, const void* source, int64_t bytes);
  void Download(void* target, const void* source, int64_t bytes);
  // The element has 1, 2, 4, 8 or 16 bytes.
  void Fill(void* target, int64_t bytes, std::span<const std::byte> element);

  // launch.h gives these their types.
  void Map(int number, const void* functor, int64_t count);
  void Rows(int number, const void* functor, int64_t count, int64_t width);

  absl::StatusOr<std::shared_ptr<Routine>> Plan(llvm::function_ref<Error(Driver&, Routine*&)> plan);
  void Run(Routine& routine, void* const* arrays, void* workspace);

  // Failures of the work that follows are laid to `source`, which is not null.
  void Blame(const void* source) { source_ = source; }
  // For a functor of that work.
  Fault fault();
  Seed Carry(uint64_t seed);

  // Records what `work` puts on the stream, which may carry so many seeds.
  absl::StatusOr<Recording> Record(int64_t max_seeds, llvm::function_ref<absl::Status()> work);
  void Replay(const Recording& recording);

  void Wait();
  const absl::Status& status() const { return failure_.status; }

  struct Failure {
    absl::Status status;
    const void* source = nullptr;  // Null if it is not known.
  };
  // Waits. Afterwards the stream takes work again.
  Failure Finish();

 private:
  explicit Stream(Driver* driver) : driver_(driver) {}
  void Keep(Error error, const void* source);

  const std::shared_ptr<Driver> driver_;
  Failure failure_;
  const void* source_ = nullptr;
  std::shared_ptr<std::byte> fault_record_;  // Made when a functor first needs it.
  Recording* recording_ = nullptr;
};

}  // namespace oarlock::cuda
