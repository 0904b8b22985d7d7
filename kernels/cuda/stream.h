// A session's one stream on the GPU.
#pragma once

#include "kernels/cuda/driver.h"
#include "kernels/cuda/functors/base.h"
#include "kernels/stream.h"

namespace oarlock::cuda {

class Stream final : public oarlock::Stream {
 public:
  // Loads liboarlock_cuda.so. The error says which of library, driver and GPU is missing.
  static absl::StatusOr<std::unique_ptr<Stream>> Open(bool tf32);
  // For a test's binary, which has a driver of its own in place of the library's.
  static void UseDriver(OpenDriver* open);
  // A CUDA kernel is given no other kind.
  static Stream& Of(oarlock::Stream& stream) { return static_cast<Stream&>(stream); }

  std::shared_ptr<std::byte> Allocate(int64_t bytes) override;
  void Copy(void* target, const void* source, int64_t bytes) override;
  void Upload(void* target, const void* source, int64_t bytes) override;
  void Download(void* target, const void* source, int64_t bytes) override;
  void Fill(void* target, int64_t bytes, std::span<const std::byte> element) override;
  // As a CUDA Graph.
  absl::StatusOr<Recording> Record(int64_t max_seeds,
                                   llvm::function_ref<absl::Status()> work) override;
  void Replay(const Recording& recording) override;
  void Wait() override;
  Failure Finish() override;

  // launch.h gives these their types.
  void Map(int number, const void* functor, int64_t count);
  void Rows(int number, const void* functor, int64_t count, int64_t width);

  absl::StatusOr<std::shared_ptr<Routine>> Plan(llvm::function_ref<Error(Driver&, Routine*&)> plan);
  void Run(Routine& routine, void* const* arrays, void* workspace);

  // For a functor of the work that Blame has announced.
  Fault fault();
  Seed Carry(uint64_t seed);

 private:
  explicit Stream(Driver* driver) : driver_(driver) {}
  void Keep(Error error, const void* source);

  const std::shared_ptr<Driver> driver_;
  std::shared_ptr<std::byte> fault_record_;  // Made when a functor first needs it.
  Recording* recording_ = nullptr;
};

}  // namespace oarlock::cuda
