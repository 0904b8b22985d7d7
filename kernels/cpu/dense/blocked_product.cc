#include "kernels/cpu/dense/blocked_product.h"

#include <algorithm>

#include "kernels/cpu/dense/common.h"
#include "kernels/cpu/dense/packed_matrix.h"
#include "kernels/cpu/tensor/simd.h"
#include "llvm/Support/MathExtras.h"
#include "support/threads.h"

namespace oarlock {

Routine BlockedProduct(const MatrixProduct& p) {
  constexpr int64_t kColumns = 96;
  constexpr int64_t kDepth = 768;
  // A transposed `x` is turned so many rows at a time. Read in place, each step would miss.
  const int64_t band = p.transpose_x ? std::min<int64_t>(p.m, 1536) : p.m;
  const int64_t depth_step = llvm::divideCeilSigned(p.k, llvm::divideCeilSigned(p.k, kDepth));
  const int64_t block_bytes = PackedMatrix::ByteSize(kDepth, kColumns);
  const int64_t blocks_bytes = ThreadCount() * block_bytes;
  const int64_t y_row = p.transpose_y ? 1 : p.n;
  const int64_t y_column = p.transpose_y ? p.k : 1;
  const auto run = [=](const std::byte* x_bytes, const std::byte* y_bytes, std::byte* out_bytes,
                       std::byte* scratch) {
    const auto* y = reinterpret_cast<const float*>(y_bytes);
    for (int64_t row = 0; row < p.m; row += band) {
      const int64_t rows = std::min(band, p.m - row);
      for (int64_t k = 0; k < p.k; k += depth_step) {
        const int64_t depth = std::min(depth_step, p.k - k);
        LeftMatrix left = {reinterpret_cast<const float*>(x_bytes) + k, p.k};
        if (p.transpose_x) {
          const auto* from = reinterpret_cast<const uint32_t*>(x_bytes) + k * p.m + row;
          auto* to = reinterpret_cast<uint32_t*>(scratch + blocks_bytes);
          ParallelFor(rows, GrainFor(depth), [&](int64_t first, int64_t last, int) {
            tensor_ops::Transpose32(from + first, p.m, to + first * depth, depth, last - first,
                                    depth);
          });
          left = {reinterpret_cast<const float*>(to), depth};
        }
        const auto multiply = [&](int64_t first, int64_t last, int thread) {
          auto* storage = reinterpret_cast<float*>(scratch + thread * block_bytes);
          for (int64_t column = first * kColumns; column < last * kColumns; column += kColumns) {
            PackedMatrix block(depth, std::min(kColumns, p.n - column), storage);
            block.Pack(y + k * y_row + column * y_column, y_row, y_column);
            float* out = reinterpret_cast<float*>(out_bytes) + row * p.n + column;
            block.Multiply(rows, left, {out, p.n, k > 0 ? out : nullptr});
          }
        };
        ParallelFor((p.n + kColumns - 1) / kColumns, 1, multiply);
      }
    }
    return absl::OkStatus();
  };
  return {run, blocks_bytes + (p.transpose_x ? band * kDepth * int64_t{sizeof(float)} : 0)};
}

}  // namespace oarlock
