// Weighs the values that are kept for later against the work of computing them again.
#pragma once

#include <optional>
#include <vector>

#include "ir/graph.h"

namespace oarlock::schedule {

// The time that an op takes, in bytes moved.
double CostOf(const Op& op);

struct CutProblem {
  struct Item {
    std::optional<double> bytes;  // Nothing if it cannot be kept.
    int step = -1;                // The one that can make it again, if any.
    bool needed = false;          // The late part reads it.
  };
  struct Step {
    double cost = 0;
    std::vector<int> reads;  // Items.
  };

  std::vector<Item> items;
  std::vector<Step> steps;
};

// By item: whether to keep it, so that the cost of the repeated steps plus `price` for each byte
// that is kept is least. Each needed item must be one that can be kept.
std::vector<bool> CheapestToKeep(const CutProblem& problem, double price);

// The prices that are worth trying: from one at which nothing is repeated, to one at which
// a product is.
inline constexpr double kLeastPrice = 0.25;
inline constexpr double kGreatestPrice = 8192;

}  // namespace oarlock::schedule
