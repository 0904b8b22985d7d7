#include "kernels/cpu/dense/normalizer.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "kernels/cpu/dense/common.h"
#include "ops/paddle/normalization.h"
#include "support/threads.h"

namespace oarlock {
namespace {

// Threads share the channels in blocks of a cache line or two.
void ForChannelRanges(const ChannelLayout& layout,
                      llvm::function_ref<void(int64_t, int64_t)> body) {
  const int64_t block = layout.inner == 1 ? 16 : 1;
  ParallelFor((layout.channels + block - 1) / block, GrainFor(layout.outer * layout.inner * block),
              [&](int64_t first, int64_t last, int) {
                body(first * block, std::min(last * block, layout.channels));
              });
}

}  // namespace

ChannelLayout ChannelLayoutOf(const OpView& op) {
  const Type x = op.Input("X");
  const int axis = ChannelAxis(op, x);
  return {Product(x.dims(), 0, axis), x.dim(axis), Product(x.dims(), axis + 1, x.rank())};
}

template <typename T>
Normalizer<T>::Normalizer(const ChannelLayout& layout, int64_t group_size, T* scratch)
    : layout_(layout), group_size_(group_size), scratch_(scratch) {}

template <typename T>
void Normalizer<T>::Correlate(Centered<T> a, Centered<T> b, const ReluGate<T>& gate, T* sums,
                              T* products) const {
  ForChannelRanges(layout_, [&](int64_t first, int64_t last) {
    Channels<T>().correlate(layout_, first, last, a, b, gate, sums, products);
  });
}

template <typename T>
void Normalizer<T>::Apply(const ChannelAffine<T>& map) const {
  const int64_t line = layout_.inner == 1 ? layout_.channels : layout_.inner;
  ParallelFor(layout_.size() / line, GrainFor(line), [&](int64_t first, int64_t last, int) {
    Channels<T>().affine(layout_, first, last, map);
  });
}

template <typename T>
void Normalizer<T>::AverageGroups(T* sums) const {
  const auto count = static_cast<T>(layout_.outer * layout_.inner * group_size_);
  for (T* group = sums; group < sums + layout_.channels; group += group_size_) {
    std::fill_n(group, group_size_, std::accumulate(group, group + group_size_, T{0}) / count);
  }
}

template <typename T>
void Normalizer<T>::Measure(const T* x) {
  ForChannelRanges(layout_, [&](int64_t first, int64_t last) {
    Channels<T>().sum(layout_, first, last, x, mean());
  });
  AverageGroups(mean());
  Correlate({x, mean()}, {x, mean()}, {}, Array(3), variance());
  AverageGroups(variance());
}

template <typename T>
void Normalizer<T>::Invert(T epsilon) {
  for (int64_t c = 0; c < layout_.channels; ++c) {
    inverse_deviation()[c] = 1 / std::sqrt(variance()[c] + epsilon);
  }
}

template <typename T>
void Normalizer<T>::Normalize(const T* x, const T* scale, const T* bias, const T* residual,
                              bool relu, T* y) {
  T* factor = Array(3);
  T* shift = Array(4);
  for (int64_t c = 0; c < layout_.channels; ++c) {
    factor[c] = inverse_deviation()[c] * (scale ? scale[c] : 1);
    shift[c] = bias ? bias[c] : 0;
  }
  if (y) Apply({{x, mean()}, factor, shift, y, {}, nullptr, residual, relu});
}

template <typename T>
void Normalizer<T>::Differentiate(const T* x, const T* scale, const T* dy, ReluGate<T> gate,
                                  bool fixed, T* dx, T* dscale, T* dbias) {
  const T* inverse = inverse_deviation();
  T* zeros = Array(3);
  T* factor = Array(4);
  T* shift = Array(5);
  T* slope = Array(6);
  std::fill_n(zeros, layout_.channels, T{0});
  if (!gate.gated) gate.gated = dx;
  Correlate({dy, zeros}, {x, mean()}, gate, shift, slope);
  if (gate.output) dy = gate.gated;
  // dx = (g - mean(g) - n * mean(g * n)) / deviation, where g = dy * scale and n is normalised x.
  for (int64_t c = 0; c < layout_.channels; ++c) {
    if (dbias) dbias[c] += shift[c];
    if (dscale) dscale[c] += slope[c] * inverse[c];
    factor[c] = inverse[c] * (scale ? scale[c] : 1);
    shift[c] *= -factor[c];
    slope[c] *= -factor[c] * inverse[c] * inverse[c];
  }
  if (!dx) return;
  if (fixed) return Apply({{dy, zeros}, factor, zeros, dx});
  AverageGroups(shift);
  AverageGroups(slope);
  Apply({{dy, zeros}, factor, shift, dx, {x, mean()}, slope});
}

template class Normalizer<float>;
template class Normalizer<double>;

}  // namespace oarlock
