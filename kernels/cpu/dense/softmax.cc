// softmax, log_softmax and their gradients.
#include <algorithm>

#include "kernels/cpu/dense/common.h"
#include "kernels/cpu/dense/simd/lines.h"
#include "support/threads.h"

namespace oarlock {
namespace {

constexpr int64_t kShortRow = 16;

// Rows of a few classes are turned, so that each has a lane and not a whole vector.
template <typename T>
void SoftmaxOfShortRows(const T* x, T* y, int64_t rows, int64_t size, bool logarithm) {
  constexpr int64_t kBlock = 64;
  T turned[kShortRow * kBlock];
  for (; rows > 0; rows -= kBlock, x += kBlock * size, y += kBlock * size) {
    const int64_t count = std::min(rows, kBlock);
    const int64_t width = (count + 15) / 16 * 16;  // Whole vectors.
    if (count < width) std::fill_n(turned, size * width, 0);
    for (int64_t i = 0; i < size; ++i) {
      for (int64_t row = 0; row < count; ++row) turned[i * width + row] = x[row * size + i];
    }
    Lines<T>().softmax(turned, turned, size, width, logarithm);
    for (int64_t i = 0; i < size; ++i) {
      for (int64_t row = 0; row < count; ++row) y[row * size + i] = turned[i * width + row];
    }
  }
}

template <typename T>
absl::StatusOr<Kernel> PrepareSoftmax(KernelSetup& setup) {
  const Operand grad = setup.In("Out@GRAD");
  const Operand x = setup.In(grad ? "Out" : "X");
  const Result out = setup.Out(grad ? "X@GRAD" : "Out");
  const bool logarithm = setup.type().starts_with("log");
  // A 0-D operand gives 1 or 0 whatever it holds.
  if (x.type.rank() == 0 && out && !grad && !logarithm) {
    return Kernel([=](KernelArgs& args) {
      *args.Out<T>(out) = 1;
      return absl::OkStatus();
    });
  }
  if (!out || x.type.size() == 0 || x.type.rank() == 0) return ZeroResults({out});
  OARLOCK_ASSIGN_OR_RETURN(const int axis, NormalizeAxis(setup.Int("axis"), x.type.rank()));
  const int64_t size = x.type.dim(axis);
  const int64_t inner = Product(x.type.dims(), axis + 1, x.type.rank());
  const int64_t block = size * inner;
  return Kernel([=, &lines = Lines<T>()](KernelArgs& args) {
    ParallelFor(x.type.size() / block, GrainFor(block), [&](int64_t first, int64_t last, int) {
      if (!grad && inner == 1 && size <= kShortRow) {
        return SoftmaxOfShortRows(args.In<T>(x) + first * size, args.Out<T>(out) + first * size,
                                  last - first, size, logarithm);
      }
      for (int64_t i = first * block; i < last * block; i += block) {
        if (grad) {
          lines.softmax_grad(args.In<T>(x) + i, args.In<T>(grad) + i, args.Out<T>(out) + i, size,
                             inner, logarithm);
        } else {
          lines.softmax(args.In<T>(x) + i, args.Out<T>(out) + i, size, inner, logarithm);
        }
      }
    });
    return absl::OkStatus();
  });
}

}  // namespace

OARLOCK_KERNELS {
  for (const char* type : {"softmax", "softmax_grad", "log_softmax", "log_softmax_grad"}) {
    RegisterKernel(
        Device::kCpu, type,
        ByFloatType({"X", "Out", "Out@GRAD"}, PrepareSoftmax<float>, PrepareSoftmax<double>));
  }
}

}  // namespace oarlock
