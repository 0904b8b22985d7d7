// Decides whether the old and the new value of one draw differ by more than rounding.
#pragma once

#include "verify/check/cone.h"
#include "verify/check/samples.h"

namespace oarlock::check {

// It serves one cone, and learns from the first samples how large its values are.
class Judge {
 public:
  // No error up to `negligible` counts.
  Judge(const Cone& cone, double negligible, uint64_t seed)
      : cone_(cone), negligible_(negligible), seed_(seed) {}

  // `computed` has the leaves, and all that the old value was computed from.
  Deviation Compare(const Sample& sample, const Cone::Tensors& computed, const Tensor& before,
                    const Tensor& after);

  // The old ops turn a NaN or an infinity into a number, as relu does, and the new ones hand it on.
  bool hands_on_nan() const { return hands_on_nan_; }

 private:
  void Learn(const Sample& sample, const Cone::Tensors& computed, const Tensor& before);
  std::vector<double> Exemptions(const Sample& sample, const Cone::Tensors& leaves,
                                 const Tensor& before, const Tensor& after);

  const Cone& cone_;
  const double negligible_;
  uint64_t seed_;
  bool hands_on_nan_ = false;
  bool overflows_ = false;  // The old ops do so even for moderate operands.
  std::string_view sample_;
  double typical_ = 0;   // The size of the old value in that sample,
  double ordinary_ = 0;  // and in kOrdinary.
};

}  // namespace oarlock::check
