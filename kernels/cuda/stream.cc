#include "kernels/cuda/stream.h"

#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>

#include "kernels/cuda/fingerprint.h"
#include "kernels/cuda/functions.h"
#include "support/text.h"

namespace oarlock::cuda {
namespace {

using enum Driver::Direction;

constexpr int64_t kCounters = 1 << 17;

OpenDriver* own_driver = nullptr;

absl::StatusOr<OpenDriver*> LoadLibrary() {
  const char* given = std::getenv("OARLOCK_CUDA_LIBRARY");
  void* library = dlopen(given ? given : "$ORIGIN/liboarlock_cuda.so", RTLD_NOW | RTLD_LOCAL);
  void* open = library ? dlsym(library, "OarlockOpenCuda") : nullptr;
  if (open) return reinterpret_cast<OpenDriver*>(open);
  return absl::UnavailableError(
      absl::StrCat("cannot load the CUDA back end: ", dlerror(),
                   "\nIt needs NVIDIA's libraries, which pip install 'oarlock[cuda]' brings. A "
                   "build from source "
                   "has the back end only if it found a CUDA toolkit (docs/cuda.md)"));
}

}  // namespace

absl::StatusOr<std::unique_ptr<Stream>> Stream::Open(bool tf32) {
  OARLOCK_ASSIGN_OR_RETURN(OpenDriver * open, own_driver ? own_driver : LoadLibrary());
  Driver* driver = nullptr;
  if (const Error error = open(kFingerprint, tf32, driver))
    return absl::UnavailableError(absl::StrCat("cannot use CUDA: ", error));
  return std::unique_ptr<Stream>(new Stream(driver));
}

std::unique_ptr<Stream> Stream::Dry() { return std::unique_ptr<Stream>(new Stream(nullptr)); }

// A kernel must not be unloaded while it runs.
Stream::~Stream() {
  if (const Error error = driver_ ? driver_->Wait() : nullptr) Warn(error);
}

void Stream::UseDriver(OpenDriver* open) { own_driver = open; }

std::shared_ptr<std::byte> Stream::Allocate(int64_t bytes) {
  static std::byte nowhere;
  if (!driver_) return {std::shared_ptr<void>(), &nowhere};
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

// Counts a launch, and tells whether it is to be made.
bool Stream::Takes(int64_t bytes_moved) {
  ++work_.launches;
  work_.bytes_moved += bytes_moved;
  return driver_ && status().ok();
}

void Stream::Copy(void* target, const void* source, int64_t bytes) {
  if (bytes > 0 && target != source && Takes(2 * bytes))
    Keep(driver_->Copy(target, source, bytes, kOnDevice), source_);
}

void Stream::Upload(void* target, const void* source, int64_t bytes) {
  if (!driver_ || !status().ok() || bytes == 0) return;
  Keep(driver_->Copy(target, source, bytes, kToDevice), nullptr);
  Keep(driver_->Wait(), nullptr);
}

void Stream::Download(void* target, const void* source, int64_t bytes) {
  if (!status().ok() || bytes == 0) return;
  Keep(driver_->Copy(target, source, bytes, kToHost), nullptr);
  Wait();
}

void Stream::Fill(void* target, int64_t bytes, std::span<const std::byte> element) {
  cuda::Fill fill{.target = target, .bytes = bytes};
  const auto pattern = std::as_writable_bytes(std::span(fill.pattern));
  for (size_t i = 0; i < pattern.size(); ++i) pattern[i] = element[i % element.size()];
  Start(Launch::Of<cuda::Fill>().Add(fill, DivideUp(bytes, std::ssize(pattern)), bytes));
}

void Stream::Start(const Launch& launch) {
  for (size_t first = 0; first < launch.blocks.size();) {
    const Launch::Batch batch = launch.BatchFrom(first);
    const bool taken = Takes(first == 0 ? launch.bytes_moved : 0);
    first += batch.jobs;
    if (!taken) continue;
    std::unique_ptr<Function>& function = functions_[batch.source];
    if (!function) {
      absl::StatusOr<std::unique_ptr<Function>> made = MakeFunction(*driver_, batch.source);
      if (!made.ok()) return Keep(std::string(made.status().message()).c_str(), source_);
      function = *std::move(made);
    }
    Keep(function->Launch(batch.parameter.data(), batch.blocks), source_);
  }
}

absl::StatusOr<std::shared_ptr<Routine>> Stream::Plan(
    llvm::function_ref<Error(Driver&, Routine*&)> plan) {
  Routine* routine = nullptr;
  if (const Error error = plan(*driver_, routine)) return absl::FailedPreconditionError(error);
  return std::shared_ptr<Routine>(routine, [driver = driver_](Routine* done) { delete done; });
}

void Stream::Run(Routine* routine, void* const* arrays, void* workspace, int64_t bytes_moved) {
  if (Takes(bytes_moved)) Keep(routine->Run(arrays, workspace), source_);
}

void Stream::Warn(const std::string& text) {
  if (warnings_.insert(text).second) std::fprintf(stderr, "oarlock: warning: %s\n", text.c_str());
}

std::byte* Stream::Zeroed(std::shared_ptr<std::byte>& memory, int64_t bytes) {
  if (!memory) {
    const std::shared_ptr<std::byte> fresh = Allocate(bytes);
    Upload(fresh.get(), std::vector<std::byte>(bytes).data(), bytes);
    if (status().ok()) memory = fresh;
  }
  return memory.get();
}

uint32_t* Stream::Counters(int64_t first, int64_t count) {
  OARLOCK_CHECK(first + count <= kCounters);
  return reinterpret_cast<uint32_t*>(Zeroed(counters_, kCounters * sizeof(uint32_t))) + first;
}

Fault Stream::fault() {
  return {reinterpret_cast<Fault::Record*>(Zeroed(fault_record_, sizeof(Fault::Record))),
          reinterpret_cast<uintptr_t>(source_)};
}

Seed Stream::Carry(uint64_t seed) {
  ++work_.seeds;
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
      fault.length == Fault::kZeroDivisor
          ? Invalid("integer division by zero")
          : Invalid("index ", fault.index, " is out of range for an axis of length ", fault.length),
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
