// All that liboarlock_cuda.so offers: memory, one stream, a compiler and library calls. It knows
// nothing of ops, and only plain data crosses to it.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/cuda/device/jobs.h"
#include "support/dtype.h"

namespace oarlock::cuda {

// Null if all went well. Otherwise text, which lasts until the thread's next call.
using Error = const char*;

// D = activation(alpha op(A) op(B) + C + bias) for each of a batch, in cuBLAS's terms: matrices are
// packed by columns, op(A) is m by k, and the bias has m elements. Half precision sums in f32.
// Its arrays are A, B, C, bias and D. D may be C, and overlaps no other.
struct GemmShape {
  DType dtype;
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
  bool sums_a;  // The array of the bias is a second result: the sum of each row of A.
  double alpha;
};

// Images and the filter are all channels-first or all channels-last. Their `data` is not used.
struct ConvShape {
  DType dtype;
  int rank;  // 2 or 3. With 2, the depth is left out.
  Convolve conv;
  int64_t padding_after[3];
};

// softmax(scale Q K' + mask) V, in half precision. Its arrays are Q, K, V, the mask and the result.
struct AttentionShape {
  // By batch, head, position and width. A mask has the keys for its width.
  struct Array {
    int64_t lengths[4];
    int64_t strides[4];
  };

  DType dtype;
  Array q;
  Array k;
  Array v;
  Array mask;
  Array out;
  bool masked;
  float scale;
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

// A compiled kernel. It has one parameter, and blocks of kBlock threads.
class Function {
 public:
  virtual ~Function() = default;
  virtual Error Launch(const void* parameter, uint32_t blocks) = 0;
};
inline constexpr char kEntryName[] = "oarlock_kernel";

// The files that a source may include.
struct Headers {
  int count;
  const char* const* names;
  const char* const* texts;
};

class Driver {
 public:
  virtual ~Driver() = default;

  // If the device is full, this sets `free_bytes` and leaves `memory` null.
  virtual Error Allocate(size_t bytes, void*& memory, size_t& free_bytes) = 0;
  virtual Error Free(void* memory) = 0;  // Waits for the stream.

  // This goes on the stream. Host memory must last until Wait.
  enum class Direction : uint8_t { kToDevice, kToHost, kOnDevice };
  virtual Error Copy(void* target, const void* source, size_t bytes, Direction direction) = 0;
  virtual Error Wait() = 0;

  // All that decides an image besides the source: the compiler and its options.
  virtual const char* Target() const = 0;
  // The image lasts until the next call.
  virtual Error Compile(const char* source, const Headers& headers, const char*& image,
                        size_t& bytes) = 0;

  // The caller owns what these give, and deletes it before the driver.
  virtual Error Load(const char* image, Function*& function) = 0;
  // No array is empty. The routine stays null if the library declines the problem.
  virtual Error Plan(const GemmShape& shape, Routine*& routine) = 0;
  virtual Error Plan(const ConvShape& shape, Routine*& routine) = 0;
  virtual Error Plan(const AttentionShape& shape, Routine*& routine) = 0;

  // In between, work is recorded as a CUDA Graph and does not run; nothing may wait or allocate.
  virtual Error BeginRecording() = 0;
  virtual Error EndRecording(Routine*& routine) = 0;
};

// `fingerprint` is that of the headers that the caller was built from, and must be the library's.
using OpenDriver = Error(const char* fingerprint, bool tf32, Driver*& driver);

}  // namespace oarlock::cuda

extern "C" [[gnu::visibility("default")]] oarlock::cuda::OpenDriver OarlockOpenCuda;
