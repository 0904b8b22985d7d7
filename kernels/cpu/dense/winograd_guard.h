// Decides where Winograd's algorithm is as good as the direct sum. Its rounding errors follow the
// largest terms of a whole tile, where those of the direct sum follow each output's own terms. The
// two agree if the pixels of the tile are of like size and the filter weighs them all.
#pragma once

#include <cstdint>
#include <vector>

#include "kernels/cpu/dense/simd/winograd.h"

namespace oarlock::winograd {

// How much each input channel counts, at most 1, in a filter [outputs, inputs, 3, 3]. Empty if the
// filter is unfit: it is not finite, is made for exact sums, or an output ignores a channel or a
// tap.
std::vector<float> ChannelWeights(const float* filter, int64_t outputs, int64_t inputs);

// Whether the tile's pixels are finite and of like size. `energies` holds Transforms::energies for
// each pixel of the tile's image.
bool IsEven(const Tile& tile, const float* energies);

}  // namespace oarlock::winograd
