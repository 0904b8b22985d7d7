#include "kernels/cpu/dense/winograd_guard.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "ops/fused/packed.h"

namespace oarlock::winograd {
namespace {

constexpr int kTaps = 9;
// A share of the usual weight below which an output counts as ignoring a channel, or a tap.
constexpr double kLeastOfChannel = 1.0 / 256;
constexpr double kLeastOfTap = 1.0 / 64;
// With weights below this, and pixels whose energy is finite, no step can overflow.
constexpr double kLargestWeight = 1e9;
constexpr double kLeastChannelWeight = 1e-6;
// Of the energies in a tile, which are squares.
constexpr float kWidestRatio = 8 * 8;
constexpr float kLeastEnergy = 1e-30F;

}  // namespace

std::vector<float> ChannelWeights(const float* filter, int64_t outputs, int64_t inputs) {
  std::vector<double> shares(
      inputs);  // Of each channel in an output's weight, summed over outputs.
  std::vector<double> least(inputs, 1);
  std::vector<float> sums(inputs);
  int64_t live = 0;
  for (int64_t o = 0; o < outputs; ++o) {
    const float* own = filter + o * inputs * kTaps;
    std::array<float, kTaps> taps = {};
    for (int64_t c = 0; c < inputs; ++c) {
      float sum = 0;
      for (int tap = 0; tap < kTaps; ++tap) {
        const float size = std::abs(own[c * kTaps + tap]);
        taps[tap] += size;
        sum += size;
      }
      sums[c] = sum;
    }
    double total = 0;
    for (const float tap : taps) total += tap;
    if (total == 0) continue;  // Zero either way.
    if (!(total < kLargestWeight) || std::all_of(own, own + inputs * kTaps, HasFewBits)) return {};
    if (std::ranges::min(taps) < kLeastOfTap * total / kTaps) return {};
    ++live;
    for (int64_t c = 0; c < inputs; ++c) {
      shares[c] += sums[c] / total;
      least[c] = std::min(least[c], sums[c] / total);
    }
  }
  if (live == 0) return {};
  const double largest = std::ranges::max(shares);
  std::vector<float> weights(inputs);
  for (int64_t c = 0; c < inputs; ++c) {
    const double weight = shares[c] / largest;
    if (weight > kLeastChannelWeight && least[c] < kLeastOfChannel * shares[c] / live) return {};
    weights[c] = static_cast<float>(std::max(weight, kLeastChannelWeight));
  }
  return weights;
}

bool IsEven(const Tile& tile, const float* energies) {
  float least = std::numeric_limits<float>::infinity();
  float most = 0;
  for (int64_t y = std::max<int64_t>(tile.y, 0); y < std::min(tile.y + kInputs, tile.height); ++y) {
    for (int64_t x = std::max<int64_t>(tile.x, 0); x < std::min(tile.x + kInputs, tile.width);
         ++x) {
      const float energy = energies[y * tile.width + x];
      if (!std::isfinite(energy)) return false;
      least = std::min(least, energy);
      most = std::max(most, energy);
    }
  }
  return most > kLeastEnergy && most / kWidestRatio <= least;
}

}  // namespace oarlock::winograd
