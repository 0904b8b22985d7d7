#include "passes/memory/schedule/cut.h"

#include <algorithm>
#include <limits>
#include <random>

#include "catch2/catch_test_macros.hpp"

namespace oarlock::schedule {
namespace {

constexpr int kItems = 9;
constexpr double kImpossible = std::numeric_limits<double>::infinity();

// Each step makes the item of its own number.
double CostOfKeeping(const CutProblem& problem, const std::vector<bool>& kept, double price) {
  std::vector<bool> needed(kItems);
  double cost = 0;
  for (int i = kItems; i-- > 0;) {
    const CutProblem::Item& item = problem.items[i];
    if (!item.needed && !needed[i]) continue;
    if (kept[i]) {
      cost += price * item.bytes.value_or(kImpossible);
      continue;
    }
    if (item.step < 0) return kImpossible;
    cost += problem.steps[i].cost;
    for (const int read : problem.steps[i].reads) needed[read] = true;
  }
  return cost;
}

TEST_CASE("no other choice is cheaper than the cut") {
  for (unsigned seed = 0; seed < 300; ++seed) {
    std::mt19937 random(seed);
    const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
    CutProblem problem;
    for (int i = 0; i < kItems; ++i) {
      CutProblem::Item item = {1 + below(20), below(5) > 0 ? i : -1, below(3) == 0};
      if (!item.needed && below(4) == 0) item.bytes.reset();
      problem.items.push_back(item);
      problem.steps.push_back({static_cast<double>(below(30))});
      for (int n = i > 0 ? below(3) : 0; n > 0; --n) problem.steps[i].reads.push_back(below(i));
    }
    const double price = 1 + below(4);
    double least = kImpossible;
    for (unsigned bits = 0; bits < 1U << kItems; ++bits) {
      std::vector<bool> kept(kItems);
      for (int i = 0; i < kItems; ++i) kept[i] = (bits >> i & 1) != 0;
      least = std::min(least, CostOfKeeping(problem, kept, price));
    }
    REQUIRE(CostOfKeeping(problem, CheapestToKeep(problem, price), price) == least);
  }
}

}  // namespace
}  // namespace oarlock::schedule
