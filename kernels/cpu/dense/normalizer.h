// What batch, group and instance normalisation have in common: statistics over groups of channels,
// and then a scale and a shift for each channel.
#pragma once

#include "kernels/cpu/dense/simd/channels.h"
#include "kernels/kernel.h"

namespace oarlock {

// Of the operand X, by the op's layout attribute.
ChannelLayout ChannelLayoutOf(const OpView& op);

// A view of one run's workspace. Statistics are stored for each channel, equal within a group.
template <typename T>
class Normalizer {
 public:
  static int64_t ScratchSize(int64_t channels) { return 7 * channels; }  // Elements.

  Normalizer(const ChannelLayout& layout, int64_t group_size, T* scratch);

  // Sets mean() and variance() from the data.
  void Measure(const T* x);
  // Sets inverse_deviation() from variance().
  void Invert(T epsilon);
  // `scale`, `bias` and `residual` may be null.
  void Normalize(const T* x, const T* scale, const T* bias, const T* residual, bool relu, T* y);
  // Adds to `dscale` and `dbias`. Unless the statistics are `fixed`, they depend on x. `scale` and
  // any result may be null.
  void Differentiate(const T* x, const T* scale, const T* dy, ReluGate<T> gate, bool fixed, T* dx,
                     T* dscale, T* dbias);

  T* mean() const { return Array(0); }
  T* variance() const { return Array(1); }
  T* inverse_deviation() const { return Array(2); }

 private:
  T* Array(int index) const { return scratch_ + index * layout_.channels; }
  void Correlate(Centered<T> a, Centered<T> b, const ReluGate<T>& gate, T* sums, T* products) const;
  void Apply(const ChannelAffine<T>& map) const;
  // Turns sums over channels into means over their groups.
  void AverageGroups(T* sums) const;

  ChannelLayout layout_;
  int64_t group_size_;
  T* scratch_;
};

extern template class Normalizer<float>;
extern template class Normalizer<double>;

}  // namespace oarlock
