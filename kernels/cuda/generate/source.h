// Writes a group as CUDA C++. Every size and every number is an argument, so one source serves all
// sizes, and nothing in it comes from the model but the choice of formulas and element types.
#pragma once

#include <string>

#include "kernels/cuda/generate/tiles.h"

namespace oarlock::cuda {

struct Source {
  // Defines the type `Job` and `Run(job, block)`. A job has a Tiling, the address of each place,
  // and then `numbers`.
  std::string code;
  std::vector<Place> places;
  std::vector<std::byte> numbers;

  int partials = 0;  // The totals that each row of a part publishes.
  // A store of what is loaded, by positions in `places`. It is skipped if the two are one address.
  std::vector<std::pair<int, int>> copies;
};

absl::StatusOr<Source> WriteSource(const Group& group, const Tiles& tiles);

}  // namespace oarlock::cuda
