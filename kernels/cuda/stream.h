// A session's one stream on the GPU.
#pragma once

#include <set>
#include <unordered_map>

#include "kernels/cuda/driver.h"
#include "kernels/cuda/launch.h"
#include "kernels/stream.h"

namespace oarlock::cuda {

class Stream final : public oarlock::Stream {
 public:
  // Loads liboarlock_cuda.so. The error says which of library, driver and GPU is missing.
  static absl::StatusOr<std::unique_ptr<Stream>> Open(bool tf32);
  static std::unique_ptr<Stream> Dry();  // As in Backend.
  // For a test's binary, which has a driver of its own in place of the library's.
  static void UseDriver(OpenDriver* open);
  // A CUDA kernel is given no other kind.
  static Stream& Of(oarlock::Stream& stream) { return static_cast<Stream&>(stream); }

  ~Stream() override;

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

  // Compiles the kernel if it is new.
  void Start(const Launch& launch);

  // Null if the library declines.
  absl::StatusOr<std::shared_ptr<Routine>> Plan(llvm::function_ref<Error(Driver&, Routine*&)> plan);
  void Run(Routine* routine, void* const* arrays, void* workspace, int64_t bytes_moved);
  // Prints each text once.
  void Warn(const std::string& text);

  // Words that are 0 between launches.
  uint32_t* Counters(int64_t first, int64_t count);
  // For a job of the work that Blame has announced.
  Fault fault();
  Seed Carry(uint64_t seed);

 private:
  explicit Stream(Driver* driver) : driver_(driver) {}
  void Keep(Error error, const void* source);

  bool Takes(int64_t bytes_moved);
  std::byte* Zeroed(std::shared_ptr<std::byte>& memory, int64_t bytes);

  const std::shared_ptr<Driver> driver_;  // Null if the stream is dry.
  std::unordered_map<std::string, std::unique_ptr<Function>> functions_;  // By source.
  std::set<std::string> warnings_;
  // These two are made when a job first needs them.
  std::shared_ptr<std::byte> fault_record_;
  std::shared_ptr<std::byte> counters_;
  Recording* recording_ = nullptr;
};

}  // namespace oarlock::cuda
