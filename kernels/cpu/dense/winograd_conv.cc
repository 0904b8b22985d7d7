// 3 x 3 convolution by Winograd's algorithm. A block of tiles is transformed, multiplied by one
// matrix for each of the 36 points, and transformed back, all within the cache.
#include <algorithm>
#include <array>

#include "kernels/cpu/dense/packed_conv.h"
#include "kernels/cpu/dense/packed_matrix.h"
#include "kernels/cpu/dense/simd/winograd.h"
#include "kernels/cpu/threads.h"

namespace oarlock {
namespace {

using winograd::kInputs;
using winograd::kOutputs;
using winograd::kPoints;

// Enough to hide the reading of the weights, and few enough to stay in the second-level cache.
constexpr int64_t kMaxBlockTiles = 32;

// The filter's polynomial at each point, over the denominator of Lagrange's formula.
std::array<double, kInputs> AtPoints(double g0, double g1, double g2) {
  const auto at = [&](double point, double other) {
    return (g0 + point * (g1 + point * g2)) *
           (0.5 / (point * point * (point * point - other * other)));
  };
  constexpr double kNear = winograd::kNear;
  constexpr double kFar = winograd::kFar;
  return {g0 * (1 / (kNear * kNear * kFar * kFar)),
          at(kNear, kFar),
          at(-kNear, kFar),
          at(kFar, kNear),
          at(-kFar, kNear),
          g2};
}

class Winograd {
 public:
  Winograd(KernelSetup& setup, const PackedConv& conv)
      : conv_(conv),
        y_(conv.window.axes[1]),
        x_(conv.window.axes[2]),
        inputs_(conv.window.input_channels),
        outputs_(conv.window.output_channels),
        tile_rows_((y_.output + kOutputs - 1) / kOutputs),
        tile_columns_((x_.output + kOutputs - 1) / kOutputs),
        tiles_(conv.window.batch * tile_rows_ * tile_columns_),
        blocks_((tiles_ + kMaxBlockTiles - 1) / kMaxBlockTiles),
        storage_(kPoints * PackedMatrix::ByteSize(inputs_, outputs_), conv.filter, {}) {
    const int64_t threads = std::min<int64_t>(ThreadCount(), blocks_);
    blocks_ = (blocks_ + threads - 1) / threads * threads;
    const int64_t block_tiles = (tiles_ + blocks_ - 1) / blocks_;
    // An odd number of cache lines, so that the points do not compete for one set of the cache.
    const auto spread = [](int64_t size) { return ((size + 15) / 16 | 1) * 16; };
    input_stride_ = spread(block_tiles * inputs_);
    output_stride_ = spread(block_tiles * outputs_);
    scratch_ = Reserve<float>(setup, threads * kPoints * (input_stride_ + output_stride_));
  }

  absl::Status operator()(KernelArgs& args) {
    if (storage_.NeedsFilling()) Pack(args.In<float>(conv_.filter));
    ParallelFor(blocks_, 1, [&](int64_t first, int64_t last, int thread) {
      float* points =
          args.workspace<float>(scratch_) + (input_stride_ + output_stride_) * kPoints * thread;
      for (int64_t block = first; block < last; ++block) {
        const int64_t begin = block * tiles_ / blocks_;
        RunBlock(args, begin, (block + 1) * tiles_ / blocks_ - begin, points);
      }
    });
    return absl::OkStatus();
  }

 private:
  void Pack(const float* filter) {
    const int64_t size = PackedMatrix::ByteSize(inputs_, outputs_) / int64_t{sizeof(float)};
    weights_.clear();
    for (int point = 0; point < kPoints; ++point) {
      weights_.emplace_back(inputs_, outputs_, storage_.data() + point * size);
    }
    rows_.resize(kPoints * outputs_);
    for (int64_t i = 0; i < inputs_; ++i) {
      for (int64_t o = 0; o < outputs_; ++o) {
        const float* g = filter + (o * inputs_ + i) * 9;
        const std::array rows = {AtPoints(g[0], g[1], g[2]), AtPoints(g[3], g[4], g[5]),
                                 AtPoints(g[6], g[7], g[8])};
        for (int x = 0; x < kInputs; ++x) {
          const std::array column = AtPoints(rows[0][x], rows[1][x], rows[2][x]);
          for (int y = 0; y < kInputs; ++y) {
            rows_[o * kPoints + y * kInputs + x] = static_cast<float>(column[y]);
          }
        }
      }
      for (int point = 0; point < kPoints; ++point) {
        weights_[point].PackRows(i, 1, rows_.data() + point, 0, kPoints);
      }
    }
  }

  // The loops here have threads of their own only if there is just one block.
  void RunBlock(KernelArgs& args, int64_t first_tile, int64_t tiles, float* points) const {
    const winograd::Transforms& transforms = winograd::TransformsOfMachine();
    float* products = points + kPoints * input_stride_;
    const auto for_each_tile = [&](const auto& body) {
      ParallelFor(tiles, 4, [&](int64_t first, int64_t last, int) {
        for (int64_t i = first; i < last; ++i) {
          const int64_t row = (first_tile + i) / tile_columns_;
          body(i, row / tile_rows_, row % tile_rows_ * kOutputs,
               (first_tile + i) % tile_columns_ * kOutputs);
        }
      });
    };
    for_each_tile([&](int64_t i, int64_t image, int64_t y, int64_t x) {
      transforms.input(
          {y - y_.pad_before, x - x_.pad_before, y_.input, x_.input, inputs_, input_stride_},
          args.In<float>(conv_.input) + image * y_.input * x_.input * inputs_,
          points + i * inputs_);
    });
    ParallelFor(kPoints, 1, [&](int64_t first, int64_t last, int) {
      for (int64_t point = first; point < last; ++point) {
        weights_[point].Multiply(tiles, {points + point * input_stride_, inputs_},
                                 {products + point * output_stride_, outputs_});
      }
    });
    for_each_tile([&](int64_t i, int64_t image, int64_t y, int64_t x) {
      const int64_t start = image * y_.output * x_.output * outputs_;
      transforms.output({y, x, y_.output, x_.output, outputs_, output_stride_},
                        products + i * outputs_, args.In<float>(conv_.bias),
                        conv_.residual ? args.In<float>(conv_.residual) + start : nullptr,
                        conv_.epilogue, args.Out<float>(conv_.output) + start);
    });
  }

  PackedConv conv_;
  WindowAxis y_;
  WindowAxis x_;
  int64_t inputs_;
  int64_t outputs_;
  int64_t tile_rows_;
  int64_t tile_columns_;
  int64_t tiles_;
  int64_t blocks_;
  int64_t input_stride_ = 0;  // Between points, in the workspace.
  int64_t output_stride_ = 0;
  int64_t scratch_ = 0;
  PackedStorage storage_;
  std::vector<PackedMatrix> weights_;
  std::vector<float> rows_;  // One row of each matrix, while they are packed.
};

}  // namespace

Kernel WinogradConv(KernelSetup& setup, const PackedConv& conv) { return Winograd(setup, conv); }

}  // namespace oarlock
