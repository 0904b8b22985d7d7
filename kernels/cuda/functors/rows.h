// Functors on whole rows. Every member of a team, which is a thread, a warp or a block, makes the
// same calls to it:
//
//   team.Reduce(count, identity, combine, term)   combines term(i) for i below count, for all
//   team.ForEach(count, body)                     calls body(i) for i below count
//   team.leads()                                  is true for one member
//
// One member has the same `i` in each call, so it may overwrite what it alone has read.
#pragma once

#include "kernels/cuda/functors/base.h"

namespace oarlock::cuda {

// The team of one, for rows that are short or that lie side by side.
struct Solo {
  template <typename T, typename Combine, typename Term>
  OARLOCK_HD T Reduce(int64_t count, T total, const Combine& combine, const Term& term) const {
    for (int64_t i = 0; i < count; ++i) total = combine(total, term(i));
    return total;
  }
  template <typename Body>
  OARLOCK_HD void ForEach(int64_t count, const Body& body) const {
    for (int64_t i = 0; i < count; ++i) body(i);
  }
  OARLOCK_HD bool leads() const { return true; }
};

// The rows of a tensor [outer, length, inner] run along its middle axis.
struct RowShape {
  OARLOCK_HD int64_t Start(int64_t row) const {
    const int64_t within = TakeDigit(row, inner);
    return row * length * inner + within;
  }
  // How many members a team can keep busy with coalesced accesses.
  int64_t width() const { return inner == 1 ? DivideUp(length, kLanes) : 1; }

  int64_t length;
  int64_t inner;
};

// One row of floats. Without data, all of them are `absent`.
struct Row {
  OARLOCK_HD Quad<float> Get(int64_t first, int count) const {
    return data ? Load(data + first * stride, stride, count) : Splat(absent);
  }

  const float* data;
  int64_t stride = 1;
  float absent = 0;
};

struct Plus {
  OARLOCK_HD float operator()(float a, float b) const { return a + b; }
};
struct Larger {
  OARLOCK_HD float operator()(float a, float b) const { return a < b ? b : a; }
};

// Lets a functor speak of single elements, while memory moves in quads.
template <typename Team>
struct RowLoops {
  template <typename Combine, typename Term, typename... Rows>
  OARLOCK_HD float Fold(float identity, Combine combine, const Term& term, Rows... rows) const {
    return team.Reduce(DivideUp(length, kLanes), identity, combine, [&](int64_t quad) {
      const int count = LanesAt(quad * kLanes, length);
      const Quad<float> terms = Each(term, rows.Get(quad * kLanes, count)...);
      float total = terms[0];
      OARLOCK_UNROLL
      for (int i = 1; i < kLanes; ++i) total = i < count ? combine(total, terms[i]) : total;
      return total;
    });
  }

  template <typename Term, typename... Rows>
  OARLOCK_HD float Sum(const Term& term, Rows... rows) const {
    return Fold(0, Plus(), term, rows...);
  }

  template <typename Term, typename... Rows>
  OARLOCK_HD void Write(float* out, int64_t stride, const Term& term, Rows... rows) const {
    team.ForEach(DivideUp(length, kLanes), [&](int64_t quad) {
      const int64_t first = quad * kLanes;
      const int count = LanesAt(first, length);
      Store(Each(term, rows.Get(first, count)...), out + first * stride, stride, count);
    });
  }

  template <typename Term, typename... Quads>
  static OARLOCK_HD Quad<float> Each(const Term& term, const Quads&... x) {
    return {{term(x[0]...), term(x[1]...), term(x[2]...), term(x[3]...)}};
  }

  const Team& team;
  int64_t length;
};

struct Softmax {
  template <typename Team>
  OARLOCK_HD void operator()(int64_t row, const Team& team) const {
    const RowLoops<Team> loops{team, shape.length};
    const int64_t start = shape.Start(row);
    const Row in{x + start, shape.inner};
    const float top = loops.Fold(-INFINITY, Larger(), [](float v) { return v; }, in);
    const float sum = loops.Sum([&](float v) { return expf(v - top); }, in);
    const float factor = logarithm ? logf(sum) : 1 / sum;
    loops.Write(
        y + start, shape.inner,
        [&](float v) { return logarithm ? v - top - factor : expf(v - top) * factor; }, in);
  }

  const float* x;
  float* y;
  RowShape shape;
  bool logarithm;
};

struct SoftmaxGradient {
  template <typename Team>
  OARLOCK_HD void operator()(int64_t row, const Team& team) const {
    const RowLoops<Team> loops{team, shape.length};
    const int64_t start = shape.Start(row);
    const Row out{y + start, shape.inner};
    const Row grad{dy + start, shape.inner};
    const float sum = loops.Sum([&](float v, float g) { return logarithm ? g : g * v; }, out, grad);
    loops.Write(
        dx + start, shape.inner,
        [&](float v, float g) { return logarithm ? g - expf(v) * sum : (g - sum) * v; }, out, grad);
  }

  const float* y;
  const float* dy;
  float* dx;
  RowShape shape;
  bool logarithm;
};

struct LayerNorm {
  template <typename Team>
  OARLOCK_HD void operator()(int64_t row, const Team& team) const {
    const RowLoops<Team> loops{team, length};
    const Row in{x + row * length};
    const auto count = static_cast<float>(length);
    const float mean = loops.Sum([](float v) { return v; }, in) / count;
    const float variance = loops.Sum([&](float v) { return (v - mean) * (v - mean); }, in) / count;
    const float factor = 1 / sqrtf(variance + epsilon);
    loops.Write(
        y + row * length, 1, [&](float v, float s, float b) { return (v - mean) * factor * s + b; },
        in, Row{scale, 1, 1}, Row{bias});
    if (means && team.leads()) means[row] = mean;
    if (variances && team.leads()) variances[row] = variance;
  }

  const float* x;
  const float* scale;
  const float* bias;
  float* y;
  float* means;
  float* variances;
  int64_t length;
  float epsilon;
};

// Only that of x; those of the scale and the bias are reductions over the rows.
struct LayerNormGradient {
  template <typename Team>
  OARLOCK_HD void operator()(int64_t row, const Team& team) const {
    const RowLoops<Team> loops{team, length};
    const Row in{x + row * length};
    const Row grad{dy + row * length};
    const Row scales{scale, 1, 1};
    const auto count = static_cast<float>(length);
    const float mean = means[row];
    const float factor = 1 / sqrtf(variances[row] + epsilon);
    const auto along = [&](float v, float g, float s) { return (v - mean) * factor * g * s; };
    const float slope = loops.Sum(along, in, grad, scales) / count;
    const float level = loops.Sum([](float g, float s) { return g * s; }, grad, scales) / count;
    const auto gradient = [&](float v, float g, float s) {
      return (g * s - level - (v - mean) * factor * slope) * factor;
    };
    loops.Write(dx + row * length, 1, gradient, in, grad, scales);
  }

  const float* x;
  const float* scale;
  const float* means;
  const float* variances;
  const float* dy;
  float* dx;
  int64_t length;
  float epsilon;
};

// arg_max and arg_min. The first of equal extremes counts, and NaN never does.
template <typename T>
struct Search {
  struct Found {
    T value;
    int64_t index;
  };
  struct Better {
    OARLOCK_HD bool Beats(T a, T b) const { return largest ? a > b : a < b; }
    OARLOCK_HD Found operator()(const Found& a, const Found& b) const {
      return Beats(b.value, a.value) || (b.value == a.value && b.index < a.index) ? b : a;
    }
    bool largest;
  };

  template <typename Team>
  OARLOCK_HD void operator()(int64_t row, const Team& team) const {
    using Limits = std::numeric_limits<T>;
    const Better better{largest};
    const Found none{largest ? Limits::lowest() : Limits::max(), 0};
    const T* in = x + shape.Start(row);
    const Found best = team.Reduce(shape.length, none, better, [&](int64_t i) {
      const T value = in[i * shape.inner];
      return better.Beats(value, none.value) ? Found{value, i} : none;
    });
    if (!team.leads()) return;
    if (wide) {
      static_cast<int64_t*>(out)[row] = best.index;
    } else {
      static_cast<int32_t*>(out)[row] = static_cast<int32_t>(best.index);
    }
  }

  const T* x;
  void* out;
  RowShape shape;
  bool largest;
  bool wide;
};

// cumsum and cumprod, which round as they go. A map functor, with an item for each row.
template <typename T>
struct Scan {
  OARLOCK_HD void operator()(int64_t row) const {
    const int64_t start = shape.Start(row);
    T total = product ? 1 : 0;
    for (int64_t i = 0; i < shape.length; ++i) {
      const int64_t at = start + (reverse ? shape.length - 1 - i : i) * shape.inner;
      const T before = total;
      total = product ? total * x[at] : total + x[at];
      y[at] = exclusive ? before : total;
    }
  }

  const T* x;
  T* y;
  RowShape shape;
  bool product;
  bool reverse;
  bool exclusive;
};

}  // namespace oarlock::cuda
