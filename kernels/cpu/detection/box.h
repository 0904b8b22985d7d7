// Boxes, and choosing among those that overlap.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace oarlock::tensor_ops {

// Four numbers of a tensor. `extra` is 1 where the far edges name pixels inside the box, else 0.
struct Box {
  static Box Around(float x, float y, float width, float height, float extra = 0) {
    return {x - width / 2, y - height / 2, x + width / 2 - extra, y + height / 2 - extra};
  }

  float Width(float extra) const { return right - left + extra; }
  float Height(float extra) const { return bottom - top + extra; }
  float Area(float extra) const {
    return right < left || bottom < top ? 0 : Width(extra) * Height(extra);
  }
  Box Clipped(float last_x, float last_y) const {
    const auto clip = [](float value, float last) { return std::max(std::min(value, last), 0.0F); };
    return {clip(left, last_x), clip(top, last_y), clip(right, last_x), clip(bottom, last_y)};
  }
  // Reads this box as shifts of the centre and logarithms of the size, relative to `prior`.
  Box Decoded(const Box& prior, const float* variances, float extra, float max_logarithm) const;

  float left;
  float top;
  float right;
  float bottom;
};

// Intersection over union.
float Overlap(const Box& a, const Box& b, float extra);

struct Candidate {
  Box box;
  float score = 0;
  int64_t index = 0;
  int64_t label = 0;
};

// Orders by falling score, with equal ones as they were, and keeps `count` unless it is negative.
void KeepBest(std::vector<Candidate>& candidates, int64_t count);

// Drops each that overlaps an earlier survivor by more than `threshold`. While that is above 0.5,
// each survivor multiplies it by `eta`.
void Suppress(std::vector<Candidate>& candidates, float threshold, float eta, float extra);

}  // namespace oarlock::tensor_ops
