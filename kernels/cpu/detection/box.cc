#include "kernels/cpu/detection/box.h"

#include <cmath>

namespace oarlock::tensor_ops {

Box Box::Decoded(const Box& prior, const float* variances, float extra, float max_logarithm) const {
  const float width = prior.Width(extra);
  const float height = prior.Height(extra);
  return Around(variances[0] * left * width + (prior.left + width / 2),
                variances[1] * top * height + (prior.top + height / 2),
                std::exp(std::min(variances[2] * right, max_logarithm)) * width,
                std::exp(std::min(variances[3] * bottom, max_logarithm)) * height, extra);
}

float Overlap(const Box& a, const Box& b, float extra) {
  if (b.left > a.right || b.right < a.left || b.top > a.bottom || b.bottom < a.top) return 0;
  const Box shared = {std::max(a.left, b.left), std::max(a.top, b.top), std::min(a.right, b.right),
                      std::min(a.bottom, b.bottom)};
  const float area = shared.Width(extra) * shared.Height(extra);
  return area / (a.Area(extra) + b.Area(extra) - area);
}

void KeepBest(std::vector<Candidate>& candidates, int64_t count) {
  // NaN goes last, since a sort needs a strict order.
  std::ranges::stable_sort(candidates, [](const Candidate& a, const Candidate& b) {
    return a.score > b.score || (std::isnan(b.score) && !std::isnan(a.score));
  });
  if (count >= 0 && count < std::ssize(candidates)) candidates.resize(count);
}

void Suppress(std::vector<Candidate>& candidates, float threshold, float eta, float extra) {
  auto kept = candidates.begin();
  for (const Candidate& candidate : candidates) {
    const auto apart = [&](const Candidate& other) {
      return Overlap(candidate.box, other.box, extra) <= threshold;
    };
    if (!std::all_of(candidates.begin(), kept, apart)) continue;
    *kept++ = candidate;
    if (eta < 1 && threshold > 0.5) threshold *= eta;
  }
  candidates.erase(kept, candidates.end());
}

}  // namespace oarlock::tensor_ops
