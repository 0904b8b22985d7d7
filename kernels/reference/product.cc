// dot, conv and fft, each as the sum that defines it.
#include <algorithm>
#include <numbers>

#include "kernels/reference/elements.h"

namespace oarlock::reference {
namespace {

// out[m, n] = a[m, k] b[k, n], where the rows of `out` lie `stride` apart. `--check` runs whole
// networks through this, so it works on tiles that stay in registers.
template <typename T>
[[gnu::always_inline]] inline void MultiplyTiles(const T* a, const T* b, T* out, int64_t m,
                                                 int64_t k, int64_t n, int64_t stride) {
  constexpr int64_t kRows = 4;
  constexpr int64_t kColumns = 8;
  std::vector<T> strip(k * kColumns);
  for (int64_t column = 0; column < n; column += kColumns) {
    const int64_t width = std::min(kColumns, n - column);
    for (int64_t p = 0; p < k; ++p) std::copy_n(b + p * n + column, width, &strip[p * kColumns]);
    for (int64_t row = 0; row < m; row += kRows) {
      const T* rows[kRows];
      for (int64_t i = 0; i < kRows; ++i) rows[i] = a + std::min(row + i, m - 1) * k;
      T sums[kRows][kColumns] = {};
      for (int64_t p = 0; p < k; ++p) {
#pragma unroll
        for (int64_t i = 0; i < kRows; ++i) {
#pragma unroll
          for (int64_t j = 0; j < kColumns; ++j) sums[i][j] += rows[i][p] * strip[p * kColumns + j];
        }
      }
      for (int64_t i = 0; i < std::min(kRows, m - row); ++i)
        std::copy_n(sums[i], width, out + (row + i) * stride + column);
    }
  }
}

[[gnu::target("avx2")]] void MultiplyWithAvx2(const double* a, const double* b, double* out,
                                              int64_t m, int64_t k, int64_t n, int64_t stride) {
  MultiplyTiles(a, b, out, m, k, n, stride);
}

template <typename T>
void Multiply(const T* a, const T* b, T* out, int64_t m, int64_t k, int64_t n, int64_t stride) {
  if constexpr (std::is_same_v<T, double>) {
    if (__builtin_cpu_supports("avx2")) return MultiplyWithAvx2(a, b, out, m, k, n, stride);
  }
  MultiplyTiles(a, b, out, m, k, n, stride);
}

absl::StatusOr<Kernel> PrepareDot(KernelSetup& setup, Result out) {
  const Operand x = setup.In("X");
  const Operand y = setup.In("Y");
  const int64_t m = x.type.dim(-2);
  const int64_t k = x.type.dim(-1);
  const int64_t n = y.type.dim(-1);
  return InWidest(out.type.dtype(), [&]<typename T>(T) {
    return Kernel([=](KernelArgs& args) {
      const Loaded<T> a(args, x);
      const Loaded<T> b(args, y);
      return Store<T>(args, out, [&](T* result) {
        for (int64_t i = 0; i < out.type.size() / (m * n); ++i)
          Multiply(a.data() + i * m * k, b.data() + i * k * n, result + i * m * n, m, k, n, n);
      });
    });
  });
}

// For each image and group, the filter times a matrix with a column for each window.
absl::StatusOr<Kernel> PrepareConv(KernelSetup& setup, Result out) {
  const Operand x = setup.In("X");
  const Operand filter = setup.In("Filter");
  const int64_t groups = setup.Int("groups");
  const Dims strides = StridesOf(x.type.dims());
  Dims tap_strides = {strides[1]};
  Dims window_strides;
  for (int axis = 2; axis < x.type.rank(); ++axis) {
    tap_strides.push_back(strides[axis] * setup.Ints("dilations")[axis - 2]);
    window_strides.push_back(strides[axis] * setup.Ints("strides")[axis - 2]);
  }
  return InWidest(out.type.dtype(), [&]<typename T>(T) {
    return Kernel([=](KernelArgs& args) {
      const Loaded<T> images(args, x);
      const Loaded<T> weights(args, filter);
      const auto from = [](Type type, int axis) {
        return Dims(type.dims().begin() + axis, type.dims().end());
      };
      const std::vector<int64_t> taps = Offsets(from(filter.type, 1), tap_strides);
      const std::vector<int64_t> windows = Offsets(from(out.type, 2), window_strides);
      const int64_t m = out.type.dim(1) / groups;
      const int64_t k = std::ssize(taps);
      const int64_t n = std::ssize(windows);
      constexpr int64_t kWindowsAtOnce = 64;
      std::vector<T> matrix(k * std::min(n, kWindowsAtOnce));
      return Store<T>(args, out, [&](T* result) {
        for (int64_t part = 0; part < x.type.dim(0) * groups; ++part) {
          const T* image = images.data() + part * filter.type.dim(1) * strides[1];
          for (int64_t first = 0; first < n; first += kWindowsAtOnce) {
            const int64_t count = std::min(kWindowsAtOnce, n - first);
            for (int64_t p = 0; p < k; ++p) {
              for (int64_t j = 0; j < count; ++j)
                matrix[p * count + j] = image[taps[p] + windows[first + j]];
            }
            Multiply(weights.data() + part % groups * m * k, matrix.data(),
                     result + part * m * n + first, m, k, count, n);
          }
        }
      });
    });
  });
}

absl::StatusOr<Kernel> PrepareFft(KernelSetup& setup, Result out) {
  const Operand x = setup.In("X");
  const Lines lines(x.type.dims(), setup.Int("axis"));
  const double turn = (setup.Bool("inverse") ? 2 : -2) * std::numbers::pi / lines.length;
  return Kernel([=](KernelArgs& args) {
    const Loaded<Complex> elements(args, x);
    std::vector<Complex> roots;
    for (int64_t i = 0; i < lines.length; ++i) roots.push_back(std::polar(1.0, turn * i));
    return Store<Complex>(args, out, [&](Complex* result) {
      for (int64_t line = 0; line < lines.count; ++line) {
        const int64_t start = lines.Start(line);
        for (int64_t k = 0; k < lines.length; ++k) {
          Complex sum;
          for (int64_t i = 0; i < lines.length; ++i)
            sum += elements[start + i * lines.stride] * roots[i * k % lines.length];
          result[start + k * lines.stride] = sum;
        }
      }
    });
  });
}

}  // namespace

OARLOCK_KERNELS {
  RegisterPrimitive("dot", PrepareDot);
  RegisterPrimitive("conv", PrepareConv);
  RegisterPrimitive("fft", PrepareFft);
}

}  // namespace oarlock::reference
