// 3 x 3 convolution by Winograd's algorithm. A block of tiles is transformed, multiplied by one
// matrix for each of the 36 points, and transformed back, all within the cache. Tiles that this
// would spoil (winograd_guard.h) are summed directly.
#include <algorithm>
#include <array>
#include <numeric>
#include <optional>
#include <span>

#include "kernels/cpu/dense/packed_conv.h"
#include "kernels/cpu/dense/packed_matrix.h"
#include "kernels/cpu/dense/simd/winograd.h"
#include "kernels/cpu/dense/winograd_guard.h"
#include "support/threads.h"

namespace oarlock {
namespace {

using winograd::kInputs;
using winograd::kOutputs;
using winograd::kPoints;

// Enough to hide the reading of the weights, and few enough to stay in the second-level cache.
constexpr int64_t kMaxBlockTiles = 32;
constexpr int kTaps = 9;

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
        matrix_size_(PackedMatrix::ByteSize(inputs_, outputs_) / int64_t{sizeof(float)}),
        storage_(setup, conv.Layout("winograd"),
                 (kPoints * matrix_size_ + inputs_ + 1) * int64_t{sizeof(float)}, conv.filter, {}),
        direct_storage_(setup, conv.Layout("direct"),
                        PackedMatrix::ByteSize(kTaps * inputs_, outputs_), conv.filter, conv.bias) {
    const int64_t blocks = BlocksFor(std::ssize(tiles_));
    const int64_t block_tiles = std::min(kMaxBlockTiles, std::ssize(tiles_));
    input_stride_ = SpreadStride(block_tiles * inputs_);
    output_stride_ = SpreadStride(block_tiles * outputs_);
    const int64_t threads = std::min<int64_t>(ThreadCount(), blocks);
    scratch_ = Reserve<float>(setup, threads * kPoints * (input_stride_ + output_stride_));
    energies_ = Reserve<float>(setup, conv.window.batch * y_.input * x_.input);
  }

  absl::Status operator()(KernelArgs& args) {
    packed_ =
        storage_.Get(args, [&](float* memory) { Pack(args.In<float>(conv_.filter), memory); });
    const size_t even = SortTiles(args);
    InBlocks(args, std::span(tiles_).first(even), &Winograd::RunBlock);
    if (even == tiles_.size()) return absl::OkStatus();
    PrepareDirect(args);
    InBlocks(args, std::span(tiles_).subspan(even), &Winograd::RunDirectBlock);
    return absl::OkStatus();
  }

 private:
  using Tiles = std::span<const int64_t>;

  // Where a tile's first output is.
  struct Corner {
    int64_t image;
    int64_t y;
    int64_t x;
  };

  Corner CornerOf(int64_t tile) const {
    const int64_t row = tile / tile_columns_;
    return {row / tile_rows_, row % tile_rows_ * kOutputs, tile % tile_columns_ * kOutputs};
  }

  winograd::Tile InputTile(const Corner& at) const {
    return {at.y - y_.pad_before, at.x - x_.pad_before, y_.input, x_.input, inputs_, input_stride_};
  }

  // As many for each thread.
  static int64_t BlocksFor(int64_t tiles) {
    const int64_t blocks = (tiles + kMaxBlockTiles - 1) / kMaxBlockTiles;
    const int64_t threads = std::clamp<int64_t>(blocks, 1, ThreadCount());
    return (blocks + threads - 1) / threads * threads;
  }

  // The loops of `run` have threads of their own only if there is just one block.
  void InBlocks(KernelArgs& args, Tiles tiles,
                void (Winograd::*run)(KernelArgs&, Tiles, float*) const) const {
    const int64_t blocks = BlocksFor(std::ssize(tiles));
    ParallelFor(blocks, 1, [&](int64_t first, int64_t last, int thread) {
      float* scratch =
          args.workspace<float>(scratch_) + (input_stride_ + output_stride_) * kPoints * thread;
      for (int64_t block = first; block < last; ++block) {
        const int64_t begin = block * std::ssize(tiles) / blocks;
        const int64_t end = (block + 1) * std::ssize(tiles) / blocks;
        (this->*run)(args, tiles.subspan(begin, end - begin), scratch);
      }
    });
  }

  // Puts the even tiles first, and counts them.
  size_t SortTiles(KernelArgs& args) {
    std::iota(tiles_.begin(), tiles_.end(), 0);
    const float* channel_weights = packed_ + kPoints * matrix_size_;
    if (channel_weights[inputs_] == 0) return 0;
    float* energies = args.workspace<float>(energies_);
    const int64_t pixels = y_.input * x_.input;
    ParallelFor(
        conv_.window.batch * pixels, GrainFor(inputs_), [&](int64_t first, int64_t last, int) {
          winograd::TransformsOfMachine().energies(args.In<float>(conv_.input) + first * inputs_,
                                                   last - first, inputs_, channel_weights,
                                                   energies + first);
        });
    const auto uneven = std::ranges::partition(tiles_, [&](int64_t tile) {
      const Corner at = CornerOf(tile);
      return IsEven(InputTile(at), energies + at.image * pixels);
    });
    return tiles_.size() - uneven.size();
  }

  PackedMatrix Weights(float* packed, int64_t point) const {
    return {inputs_, outputs_, packed + point * matrix_size_};
  }

  // A matrix for each point, the weights of the channels, and 1 if the filter suits the algorithm.
  void Pack(const float* filter, float* packed) const {
    const std::vector<float> channel_weights = winograd::ChannelWeights(filter, outputs_, inputs_);
    float* tail = packed + kPoints * matrix_size_;
    std::ranges::copy(channel_weights, tail);
    tail[inputs_] = channel_weights.empty() ? 0 : 1;
    if (channel_weights.empty()) return;
    std::vector<float> lines(kPoints * outputs_);  // One row of each matrix.
    for (int64_t i = 0; i < inputs_; ++i) {
      for (int64_t o = 0; o < outputs_; ++o) {
        const float* g = filter + (o * inputs_ + i) * 9;
        const std::array rows = {AtPoints(g[0], g[1], g[2]), AtPoints(g[3], g[4], g[5]),
                                 AtPoints(g[6], g[7], g[8])};
        for (int x = 0; x < kInputs; ++x) {
          const std::array column = AtPoints(rows[0][x], rows[1][x], rows[2][x]);
          for (int y = 0; y < kInputs; ++y) {
            lines[o * kPoints + y * kInputs + x] = static_cast<float>(column[y]);
          }
        }
      }
      for (int point = 0; point < kPoints; ++point) {
        Weights(packed, point).PackRows(i, 1, lines.data() + point, 0, kPoints);
      }
    }
  }

  void PrepareDirect(KernelArgs& args) {
    float* packed = direct_storage_.Get(args, [&](float* memory) {
      PackedMatrix matrix(kTaps * inputs_, outputs_, memory);
      matrix.SetBias(args.In<float>(conv_.bias));
      for (int tap = 0; tap < kTaps; ++tap) {
        matrix.PackRows(tap * inputs_, inputs_, args.In<float>(conv_.filter) + tap, kTaps,
                        inputs_ * kTaps);
      }
    });
    if (direct_weights_) return;
    direct_weights_.emplace(kTaps * inputs_, outputs_, packed, bool{conv_.bias});
    for (int tap = 0; tap < kTaps; ++tap) {
      for (int64_t c = 0; c < inputs_; ++c)
        taps_.push_back((tap / 3 * kInputs + tap % 3) * inputs_ + c);
    }
  }

  void RunBlock(KernelArgs& args, Tiles tiles, float* points) const {
    const winograd::Transforms& transforms = winograd::TransformsOfMachine();
    float* products = points + kPoints * input_stride_;
    const auto for_each_tile = [&](const auto& body) {
      ParallelFor(std::ssize(tiles), 4, [&](int64_t first, int64_t last, int) {
        for (int64_t i = first; i < last; ++i) body(i, CornerOf(tiles[i]));
      });
    };
    for_each_tile([&](int64_t i, const Corner& at) {
      transforms.input(InputTile(at),
                       args.In<float>(conv_.input) + at.image * y_.input * x_.input * inputs_,
                       points + i * inputs_);
    });
    ParallelFor(kPoints, 1, [&](int64_t first, int64_t last, int) {
      for (int64_t point = first; point < last; ++point) {
        Weights(packed_, point)
            .Multiply(std::ssize(tiles), {points + point * input_stride_, inputs_},
                      {products + point * output_stride_, outputs_});
      }
    });
    for_each_tile([&](int64_t i, const Corner& at) {
      const int64_t start = at.image * y_.output * x_.output * outputs_;
      transforms.output({at.y, at.x, y_.output, x_.output, outputs_, output_stride_},
                        products + i * outputs_, args.In<float>(conv_.bias),
                        conv_.residual ? args.In<float>(conv_.residual) + start : nullptr,
                        conv_.epilogue, args.Out<float>(conv_.output) + start);
    });
  }

  // Gathers the tiles' inputs and residuals, so that one product serves the whole block.
  void RunDirectBlock(KernelArgs& args, Tiles tiles, float* patches) const {
    constexpr int64_t kMaxRows = kMaxBlockTiles * kOutputs * kOutputs;
    std::array<int64_t, kMaxRows> windows;  // In `patches`.
    std::array<int64_t, kMaxRows> places;   // In the output.
    int64_t rows = 0;
    for (int64_t i = 0; i < std::ssize(tiles); ++i) {
      const Corner at = CornerOf(tiles[i]);
      for (int64_t point = 0; point < kPoints; ++point) {
        const int64_t down = point / kInputs;
        const int64_t across = point % kInputs;
        const int64_t patch = (i * kPoints + point) * inputs_;
        const int64_t y = at.y + down - y_.pad_before;
        const int64_t x = at.x + across - x_.pad_before;
        if (y >= 0 && y < y_.input && x >= 0 && x < x_.input) {
          const int64_t pixel = (at.image * y_.input + y) * x_.input + x;
          std::copy_n(args.In<float>(conv_.input) + pixel * inputs_, inputs_, patches + patch);
        } else {
          std::fill_n(patches + patch, inputs_, 0.0F);
        }
        if (down < std::min<int64_t>(kOutputs, y_.output - at.y) &&
            across < std::min<int64_t>(kOutputs, x_.output - at.x)) {
          windows[rows] = patch;
          places[rows++] =
              ((at.image * y_.output + at.y + down) * x_.output + at.x + across) * outputs_;
        }
      }
    }
    float* sums = patches + kPoints * input_stride_;
    for (int64_t row = 0; conv_.residual && row < rows; ++row)
      std::copy_n(args.In<float>(conv_.residual) + places[row], outputs_, sums + row * outputs_);
    direct_weights_->Multiply(rows, {patches, 0, windows.data(), taps_.data()},
                              {sums, outputs_, conv_.residual ? sums : nullptr, conv_.epilogue});
    for (int64_t row = 0; row < rows; ++row)
      std::copy_n(sums + row * outputs_, outputs_, args.Out<float>(conv_.output) + places[row]);
  }

  PackedConv conv_;
  WindowAxis y_;
  WindowAxis x_;
  int64_t inputs_;
  int64_t outputs_;
  int64_t tile_rows_;
  int64_t tile_columns_;
  std::vector<int64_t> tiles_;  // Their numbers.
  int64_t input_stride_ = 0;    // Between points, in the workspace.
  int64_t output_stride_ = 0;
  int64_t scratch_ = 0;
  int64_t energies_ = 0;
  int64_t matrix_size_;
  PackedStorage storage_;
  float* packed_ = nullptr;
  // Filled when the first uneven tile is met.
  PackedStorage direct_storage_;
  std::optional<PackedMatrix> direct_weights_;
  std::vector<int64_t> taps_;
};

}  // namespace

Kernel WinogradConv(KernelSetup& setup, const PackedConv& conv) { return Winograd(setup, conv); }

}  // namespace oarlock
