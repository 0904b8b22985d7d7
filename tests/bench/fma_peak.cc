// Prints how many GFLOP/s one core reaches with nothing but fused multiply-adds of f32.
#include <algorithm>
#include <cstdio>
#include <ctime>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tests/bench/fma_peak.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h.
#include "hwy/highway.h"
#include "hwy/nanobenchmark.h"

HWY_BEFORE_NAMESPACE();
namespace oarlock::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

double MeasureOnce() {
  constexpr int kChains = 12;  // Enough to hide the latency, and to fit in 16 registers.
  constexpr int kSteps = 1 << 23;
  const hn::ScalableTag<float> d;
  const auto factor = hn::Set(d, 0.5F * static_cast<float>(hwy::Unpredictable1()));
  hn::Vec<decltype(d)> sums[kChains];
  for (int i = 0; i < kChains; ++i) sums[i] = hn::Iota(d, i);
  const std::clock_t start = std::clock();
  for (int step = 0; step < kSteps; ++step) {
#pragma GCC unroll 12
    for (auto& sum : sums) sum = hn::MulAdd(sum, factor, factor);
  }
  for (const auto& sum : sums) hwy::PreventElision(hn::ReduceSum(d, sum));
  const double seconds = static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
  return 2.0 * kChains * kSteps * static_cast<double>(hn::Lanes(d)) / seconds / 1e9;
}

}  // namespace oarlock::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace oarlock {

HWY_EXPORT(MeasureOnce);

double MeasurePeak() {
  double best = 0;
  for (int i = 0; i < 30; ++i) best = std::max(best, HWY_DYNAMIC_DISPATCH(MeasureOnce)());
  return best;
}

}  // namespace oarlock

int main() { std::printf("%.1f\n", oarlock::MeasurePeak()); }
#endif
