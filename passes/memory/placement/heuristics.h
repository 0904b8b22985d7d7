// Placements made in one go. An `order` lists every buffer, the most urgent first; a heuristic that
// takes a budget gives nothing once that is spent.
#pragma once

#include <optional>
#include <span>

#include "passes/memory/placement/problem.h"

namespace oarlock::placement {

// Goes through time as an allocator would, taking the smallest hole that fits. O(n log n).
Offsets PlaceBySweep(const Problem& problem);

// Builds from the bottom: the lowest stretch of the skyline takes the most urgent buffer that lies
// within it. This stacks nested lifetimes, such as a training step's, without a hole.
std::optional<Offsets> PlaceOnSkyline(const Problem& problem, std::span<const int> order,
                                      Budget& budget);

// Gives each buffer in turn the lowest offset that is free. Linear in the pairs that overlap.
std::optional<Offsets> PlaceFirstFit(const Problem& problem, std::span<const int> order,
                                     Budget& budget);

}  // namespace oarlock::placement
