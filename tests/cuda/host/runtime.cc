// The CUDA runtime's calls.
#include <cuda_runtime_api.h>
#include <sys/mman.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "kernels/cuda/stream.h"
#include "tests/cuda/host/device.h"

namespace oarlock::host_cuda {
namespace {

constexpr size_t kAddresses = size_t{1} << 38;
constexpr size_t kGap = 256;
constexpr char kGapByte = 0x5a;

using Work = std::vector<std::function<void()>>;

size_t NumberAfter(std::string_view prefix, size_t fallback) {
  std::string_view text = Mode();
  size_t number = 0;
  return absl::ConsumePrefix(&text, prefix) && absl::SimpleAtoi(text, &number) ? number : fallback;
}

struct Gpu {
  ~Gpu() {
    if (Mode() != "count") return;
    for (const auto& [what, count] : counts)
      std::fprintf(stderr, "count %s %zu\n", what.c_str(), count);
  }

  void Drain() {
    if (queue.empty()) return;
    mprotect(base, used, PROT_READ | PROT_WRITE);
    for (const std::function<void()>& work : std::exchange(queue, {})) work();
    mprotect(base, used, PROT_NONE);
  }

  // Addresses are never used twice, so a stale one finds NaN.
  char* const base = static_cast<char*>(
      mmap(nullptr, kAddresses, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  size_t used = 0;
  const size_t capacity = NumberAfter("bytes=", size_t{8} << 30);
  size_t free = capacity;
  std::map<const char*, size_t> allocations;
  Work queue;
  Work* recording = nullptr;
  size_t calls = 0;
  const size_t failing_call = NumberAfter("fail=", 0);
  std::map<std::string, size_t> counts;
} gpu;

bool IsOnDevice(const void* data, size_t bytes) {
  const std::span<std::byte> allocation = AllocationAt(data);
  return !allocation.empty() &&
         static_cast<const std::byte*>(data) + bytes <= allocation.data() + allocation.size();
}

[[maybe_unused]] const bool kInstalled = (cuda::Stream::UseDriver(OarlockOpenCuda), true);

}  // namespace

std::string_view Mode() {
  const char* mode = std::getenv("OARLOCK_HOST_CUDA");
  return mode ? mode : "";
}

std::span<std::byte> AllocationAt(const void* address) {
  const auto after = gpu.allocations.upper_bound(static_cast<const char*>(address));
  if (after == gpu.allocations.begin()) return {};
  const auto [start, bytes] = *std::prev(after);
  if (address >= start + bytes) return {};
  return {reinterpret_cast<std::byte*>(const_cast<char*>(start)), bytes};
}

void Enqueue(std::function<void()> work) {
  (gpu.recording ? *gpu.recording : gpu.queue).push_back(std::move(work));
}

void Count(std::string_view what, size_t amount) { gpu.counts[std::string(what)] += amount; }

bool Fails(std::string_view call) {
  Count(call);
  Count("calls");
  return ++gpu.calls == gpu.failing_call;
}

void CheckArrays(std::initializer_list<Array> read, std::initializer_list<Array> written) {
  for (const auto& arrays : {read, written}) {
    for (const Array& array : arrays) {
      if (array.bytes == 0) continue;
      Demand(IsOnDevice(array.data, array.bytes), "an array lies in one allocation of the device");
      Demand(reinterpret_cast<uintptr_t>(array.data) % array.alignment == 0, "an array is aligned");
      for (const Array& result : written) {
        const char* a = static_cast<const char*>(array.data);
        const char* b = static_cast<const char*>(result.data);
        Demand(
            &result == &array || result.bytes == 0 || a + array.bytes <= b || b + result.bytes <= a,
            "a result overlaps no other array");
      }
    }
  }
}

void Scribble(void* workspace, size_t bytes) {
  if (bytes > 0) Enqueue([=] { std::memset(workspace, 0xff, bytes); });
}

}  // namespace oarlock::host_cuda

namespace host = oarlock::host_cuda;
using host::gpu;

// Begins a call. Some may not be made while the stream is being recorded.
#define CALL() \
  if (host::Fails(__func__)) return cudaErrorUnknown
#define CALL_OUTSIDE_RECORDING() \
  CALL();                        \
  host::Demand(!gpu.recording, std::string(__func__) + " is not called during a recording")

const char* cudaGetErrorString(cudaError_t error) {
  return error == cudaErrorNoKernelImageForDevice ? "it is machine code" : "unknown error";
}
cudaError_t cudaGetLastError() { return cudaSuccess; }

cudaError_t cudaDriverGetVersion(int* version) {
  CALL();
  *version = host::Mode() == "no-driver"    ? 0
             : host::Mode() == "old-driver" ? 11080
                                            : CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  CALL();
  *count = 1;
  if (host::Mode().ends_with("-driver")) return cudaErrorInsufficientDriver;
  return host::Mode() == "no-gpu" ? cudaErrorNoDevice : cudaSuccess;
}

cudaError_t cudaGetDevice(int* device) {
  CALL();
  *device = 0;
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int) {
  CALL();
  // NVRTC knows no 8.1, and so gives PTX for 8.0, which ptxas takes for every later GPU too.
  const int capability = host::Mode() == "old-gpu" ? 75 : host::Mode() == "hopper" ? 90 : 81;
  *value = attribute == cudaDevAttrComputeCapabilityMajor ? capability / 10 : capability % 10;
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned) {
  CALL();
  *stream = reinterpret_cast<cudaStream_t>(&gpu);
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t) {
  CALL_OUTSIDE_RECORDING();
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  host::Demand(stream, "all work is on our stream");
  if (!gpu.recording) gpu.Drain();  // Also when it then fails, as a sticky error does.
  CALL_OUTSIDE_RECORDING();
  return cudaSuccess;
}

cudaError_t cudaMalloc(void** memory, size_t bytes) {
  CALL_OUTSIDE_RECORDING();
  if (bytes > gpu.free) return cudaErrorMemoryAllocation;
  char* data = gpu.base + gpu.used;
  gpu.used += (bytes + 2 * host::kGap - 1) / host::kGap * host::kGap;
  gpu.free -= gpu.allocations[data] = bytes;
  host::Enqueue([=] {
    std::memset(data, 0xff, bytes);
    std::memset(data + bytes, host::kGapByte, host::kGap);
  });
  *memory = data;
  return cudaSuccess;
}

cudaError_t cudaFree(void* memory) {
  CALL_OUTSIDE_RECORDING();
  char* data = static_cast<char*>(memory);
  const auto allocation = gpu.allocations.extract(data);
  host::Demand(!allocation.empty(), "what is freed was allocated");
  gpu.free += allocation.mapped();
  host::Enqueue([data, bytes = allocation.mapped()] {
    host::Demand(std::string_view(data + bytes, host::kGap).find_first_not_of(host::kGapByte) ==
                     std::string_view::npos,
                 "nothing is written past an allocation");
    std::memset(data, 0xff, bytes);
  });
  gpu.Drain();
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  CALL();
  *free = gpu.free;
  *total = gpu.capacity;
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* target, const void* source, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  CALL();
  host::Demand(stream, "all work is on our stream");
  const bool from_device = kind != cudaMemcpyHostToDevice;
  const bool to_device = kind != cudaMemcpyDeviceToHost;
  host::Demand(host::IsOnDevice(source, bytes) == from_device &&
                   host::IsOnDevice(target, bytes) == to_device,
               "a copy goes in the direction that it states");
  if (from_device && to_device) {
    host::CheckArrays({{source, bytes, 1}}, {{target, bytes, 1}});
    host::Count("copies_on_device");
  } else {
    host::Demand(!gpu.recording, "pageable memory is not copied during a recording");
    host::Count(to_device ? "bytes_to_device" : "bytes_to_host", bytes);
  }
  host::Enqueue([=] { std::memcpy(target, source, bytes); });
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t, cudaStreamCaptureMode) {
  CALL_OUTSIDE_RECORDING();
  gpu.recording = new host::Work;
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t, cudaGraph_t* graph) {
  host::Demand(gpu.recording, "a recording has begun");
  std::unique_ptr<host::Work> work(std::exchange(gpu.recording, nullptr));
  CALL();
  *graph = reinterpret_cast<cudaGraph_t>(work.release());
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete reinterpret_cast<host::Work*>(graph);
  CALL();
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph,
                                 unsigned long long) {
  CALL();
  *executable =
      reinterpret_cast<cudaGraphExec_t>(new host::Work(*reinterpret_cast<host::Work*>(graph)));
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  return cudaGraphDestroy(reinterpret_cast<cudaGraph_t>(executable));
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  CALL_OUTSIDE_RECORDING();
  host::Demand(stream, "all work is on our stream");
  for (const std::function<void()>& work : *reinterpret_cast<host::Work*>(executable))
    host::Enqueue(work);
  return cudaSuccess;
}
