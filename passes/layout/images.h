// What the tuning passes ask of a graph of images.
#pragma once

#include <array>
#include <span>

#include "ir/graph.h"

namespace oarlock::tuning {

using Permutation = std::array<int64_t, 4>;
inline constexpr Permutation kToChannelsLast = {0, 2, 3, 1};
inline constexpr Permutation kToChannelsFirst = {0, 3, 1, 2};

// A dense tensor of rank 4.
bool IsImage(const Value* value);
// The operand of the transposition by `axes` that makes this value; null if none does.
Value* TransposedFrom(const Value& value, std::span<const int64_t> axes);

}  // namespace oarlock::tuning
