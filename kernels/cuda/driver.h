// All that liboarlock_cuda.so offers: memory, one stream, launchers and library calls. It knows
// nothing of ops, and only plain data crosses to it.
#pragma once

#include <cstddef>
#include <cstdint>

namespace oarlock::cuda {

// Null if all went well. Otherwise text, which lasts until the thread's next call.
using Error = const char*;

// D = activation(alpha op(A) op(B) + C + bias) for each of a batch, in cuBLAS's terms: matrices are
// packed by columns, op(A) is m by k, and the bias has m elements.
// Its arrays are A, B, C, bias and D. D may be C, and overlaps no other.
struct GemmShape {
  int64_t m;
  int64_t n;
  int64_t k;
  int64_t batch;
  bool transpose_a;
  bool transpose_b;
  bool repeat_a;  // The whole batch has one such matrix.
  bool repeat_b;
  bool has_c;
  bool has_bias;
  bool relu;
  float alpha;
};

// A window on packed channels-first images, with equal padding on both sides.
struct SlidingShape {
  int rank;  // 2 or 3.
  int batch;
  int input_channels;
  int output_channels;
  int groups;
  int input[3];
  int output[3];
  int kernel[3];
  int stride[3];
  int dilation[3];
  int padding[3];
};

// What is computed, and the arrays in their order. No result overlaps another array.
enum class ConvKind : uint8_t {
  kOutput,  // x, w; y
  kInput,   // dy, w; dx
  kFilter,  // x, dy; dw
};
// x; y. The gradient: x, y, dy; dx.
enum class PoolKind : uint8_t { kMax, kAverageOfImage, kAverageWithPadding };
enum class NormKind : uint8_t {
  kInference,  // x, scale, bias, mean, variance; y
  kTraining,   // x, scale, bias; y, mean, inverse deviation
  kGradient,   // x, scale, dy, mean, inverse deviation; dx, dscale, dbias
};

struct NormShape {
  int outer;
  int channels;
  int inner;
  double epsilon;
};

// Library calls, or a recording, that are ready to run.
class Routine {
 public:
  virtual ~Routine() = default;
  // Arrays are aligned to 16 bytes, and the workspace to kWorkspaceAlignment.
  virtual Error Run(void* const* arrays, void* workspace) = 0;

  size_t workspace_bytes = 0;
};
inline constexpr size_t kWorkspaceAlignment = 256;

class Driver {
 public:
  virtual ~Driver() = default;

  // If the device is full, this sets `free_bytes` and leaves `memory` null.
  virtual Error Allocate(size_t bytes, void*& memory, size_t& free_bytes) = 0;
  virtual Error Free(void* memory) = 0;  // Waits for the stream.

  // These go on the stream. Host memory must last until Wait.
  enum class Direction : uint8_t { kToDevice, kToHost, kOnDevice };
  virtual Error Copy(void* target, const void* source, size_t bytes, Direction direction) = 0;
  // By their numbers in functors/all.h. The count is not 0.
  virtual Error Map(int number, const void* functor, int64_t count) = 0;
  virtual Error Rows(int number, const void* functor, int64_t count, int64_t width) = 0;
  virtual Error Wait() = 0;

  // The caller owns the routine, and deletes it before the driver. No array is empty.
  virtual Error PlanGemm(const GemmShape& shape, Routine*& routine) = 0;
  virtual Error PlanConv(const SlidingShape& shape, ConvKind kind, Routine*& routine) = 0;
  virtual Error PlanPool(const SlidingShape& shape, PoolKind kind, bool gradient,
                         Routine*& routine) = 0;
  virtual Error PlanNorm(const NormShape& shape, NormKind kind, Routine*& routine) = 0;
  // A stable sort of 32-bit pairs by the low `bits` of the key: keys, values; keys, values.
  virtual Error PlanSort(int count, int bits, Routine*& routine) = 0;

  // In between, work is recorded as a CUDA Graph and does not run; nothing may wait or allocate.
  virtual Error BeginRecording() = 0;
  virtual Error EndRecording(Routine*& routine) = 0;
};

// `fingerprint` is that of the headers that the caller was built from, and must be the library's.
using OpenDriver = Error(const char* fingerprint, bool tf32, Driver*& driver);

}  // namespace oarlock::cuda

extern "C" [[gnu::visibility("default")]] oarlock::cuda::OpenDriver OarlockOpenCuda;
