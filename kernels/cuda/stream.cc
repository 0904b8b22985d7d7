#include "kernels/cuda/stream.h"

#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>

#include "kernels/cuda/fingerprint.h"
#include "kernels/cuda/launch.h"
#include "support/text.h"

namespace oarlock::cuda {
namespace {

using enum Driver::Direction;

OpenDriver* own_driver = nullptr;

absl::StatusOr<OpenDriver*> LoadLibrary() {
  const char* given = std::getenv("OARLOCK_CUDA_LIBRARY");
  void* library = dlopen(given ? given : "$ORIGIN/liboarlock_cuda.so", RTLD_NOW | RTLD_LOCAL);
  void* open = library ? dlsym(library, "OarlockOpenCuda") : nullptr;
  if (open) return reinterpret_cast<OpenDriver*>(open);
  return absl::UnavailableError(absl::StrCat(
      "cannot load the CUDA back end: ", dlerror(),
      "\n./dev build makes liboarlock_cuda.so beside oarlock where nvcc is installed, and "
      "OARLOCK_CUDA_LIBRARY may name it. It needs cuBLASLt and cuDNN 9"));
}

}  // namespace

absl::StatusOr<std::unique_ptr<Stream>> Stream::Open(bool tf32) {
  OARLOCK_ASSIGN_OR_RETURN(OpenDriver * open, own_driver ? own_driver : LoadLibrary());
  Driver* driver = nullptr;
  if (const Error error = open(kFingerprint, tf32, driver))
    return absl::UnavailableError(absl::StrCat("cannot use CUDA: ", error));
  return std::unique_ptr<Stream>(new Stream(driver));
}

void Stream::UseDriver(OpenDriver* open) { own_driver = open; }

std::shared_ptr<std::byte> Stream::Allocate(int64_t bytes) {
  void* memory = nullptr;
  size_t free_bytes = 0;
  if (const Error error = driver_->Allocate(std::max<int64_t>(bytes, 1), memory, free_bytes))
    throw AllocationError(error);
  if (!memory) {
    throw AllocationError(
        absl::StrCat("the GPU has too little memory: ", FormatBytes(bytes),
                     " more are needed, and ", FormatBytes(static_cast<int64_t>(free_bytes)),
                     " are free; `oarlock plan --device cuda` shows what the run needs"));
  }
  return {static_cast<std::byte*>(memory), [driver = driver_](std::byte* data) {
            if (const Error error = driver->Free(data))
              std::fprintf(stderr, "oarlock: warning: %s\n", error);
          }};
}

void Stream::Keep(Error error, const void* source) {
  if (error && status().ok()) failure_ = {Internal("on the GPU, ", error), source};
}

void Stream::Copy(void* target, const void* source, int64_t bytes) {
  if (status().ok() && bytes > 0 && target != source)
    Keep(driver_->Copy(target, source, bytes, kOnDevice), source_);
}

void Stream::Upload(void* target, const void* source, int64_t bytes) {
  if (!status().ok() || bytes == 0) return;
  Keep(driver_->Copy(target, source, bytes, kToDevice), nullptr);
  Keep(driver_->Wait(), nullptr);
}

void Stream::Download(void* target, const void* source, int64_t bytes) {
  if (!status().ok() || bytes == 0) return;
  Keep(driver_->Copy(target, source, bytes, kToHost), nullptr);
  Wait();
}

void Stream::Fill(void* target, int64_t bytes, std::span<const std::byte> element) {
  cuda::Fill fill{.target = static_cast<std::byte*>(target), .bytes = bytes};
  const auto pattern = std::as_writable_bytes(std::span(fill.pattern.lanes));
  for (size_t i = 0; i < pattern.size(); ++i) pattern[i] = element[i % element.size()];
  cuda::Map(*this, fill, DivideUp(bytes, std::ssize(pattern)));
}

void Stream::Map(int number, const void* functor, int64_t count) {
  if (status().ok() && count > 0) Keep(driver_->Map(number, functor, count), source_);
}

void Stream::Rows(int number, const void* functor, int64_t count, int64_t width) {
  if (status().ok() && count > 0) Keep(driver_->Rows(number, functor, count, width), source_);
}

absl::StatusOr<std::shared_ptr<Routine>> Stream::Plan(
    llvm::function_ref<Error(Driver&, Routine*&)> plan) {
  Routine* routine = nullptr;
  // Not Unsupported, after which a far slower kernel from the body would run without a word.
  if (const Error error = plan(*driver_, routine)) return absl::FailedPreconditionError(error);
  return std::shared_ptr<Routine>(routine, [driver = driver_](Routine* done) { delete done; });
}

void Stream::Run(Routine& routine, void* const* arrays, void* workspace) {
  if (status().ok()) Keep(routine.Run(arrays, workspace), source_);
}

Fault Stream::fault() {
  if (!fault_record_) {
    fault_record_ = Allocate(sizeof(Fault::Record));
    Fill(fault_record_.get(), sizeof(Fault::Record), {{std::byte{0}}});
  }
  return {reinterpret_cast<Fault::Record*>(fault_record_.get()),
          reinterpret_cast<uintptr_t>(source_)};
}

Seed Stream::Carry(uint64_t seed) {
  if (!recording_) return {seed, nullptr};
  recording_->seeds.push_back(seed);
  return {0, reinterpret_cast<uint64_t*>(recording_->stored_seeds.get()) +
                 (recording_->seeds.size() - 1)};
}

absl::StatusOr<Recording> Stream::Record(int64_t max_seeds,
                                         llvm::function_ref<absl::Status()> work) {
  Recording recording;
  if (max_seeds > 0) recording.stored_seeds = Allocate(max_seeds * int64_t{sizeof(uint64_t)});
  if (status().ok()) Keep(driver_->BeginRecording(), nullptr);
  OARLOCK_RETURN_IF_ERROR(status());
  recording_ = &recording;
  const absl::Status done = work();
  recording_ = nullptr;
  const auto graph =
      Plan([](Driver& driver, Routine*& routine) { return driver.EndRecording(routine); });
  OARLOCK_RETURN_IF_ERROR(done);
  if (!graph.ok()) return Internal("on the GPU, ", graph.status().message());
  OARLOCK_CHECK(std::ssize(recording.seeds) <= max_seeds);
  recording.work = *graph;
  return recording;
}

void Stream::Replay(const Recording& recording) {
  Upload(recording.stored_seeds.get(), recording.seeds.data(),
         static_cast<int64_t>(recording.seeds.size() * sizeof(uint64_t)));
  if (status().ok())
    Keep(static_cast<Routine*>(recording.work.get())->Run(nullptr, nullptr), nullptr);
}

void Stream::Wait() {
  Fault::Record fault{};
  if (fault_record_)
    Keep(driver_->Copy(&fault, fault_record_.get(), sizeof fault, kToHost), nullptr);
  Keep(driver_->Wait(), nullptr);
  if (fault.source == 0 || !status().ok()) return;
  failure_ = {
      Invalid("index ", fault.index, " is out of range for an axis of length ", fault.length),
      reinterpret_cast<const void*>(fault.source)};
}

Stream::Failure Stream::Finish() {
  Wait();
  Failure failure = std::exchange(failure_, {});
  if (!failure.status.ok() && fault_record_)
    Fill(fault_record_.get(), sizeof(Fault::Record), {{std::byte{0}}});
  return failure;
}

}  // namespace oarlock::cuda
