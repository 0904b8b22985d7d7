// Tells rounding from error. The old computation is repeated with its numbers shaken by a few
// hundred units in the last place; what that does to an element, rounding may do too. So each
// element is judged by its own operands, and no wider type or second kernel is needed.
#pragma once

#include <vector>

#include "llvm/ADT/STLFunctionalExtras.h"
#include "verify/deviation.h"

namespace oarlock::check {

// A right rewrite needs a second or third shaking only for the elements that the first left still.
inline constexpr int kMostShakings = 12;

class Shaker {
 public:
  // Equal seeds move each element in the same direction. `strength` 1 is the full amount for
  // results of type `dtype`.
  Shaker(DType dtype, uint64_t seed, double strength);

  // Floats move by a part of themselves, and also by up to `absolute`. Others stay.
  Tensor Shake(const Tensor& tensor, double absolute = 0);

 private:
  double rounding_;
  double amount_;
  uint64_t state_;
};

// Raises each element of `slack` to how far shaking has moved it. It is infinite where the element
// begins or ceases to be finite, and everywhere if the type changes.
//
// At a tie the least change makes a result jump, which is no rounding. `half` leaves that out: it
// is shaken half as much in the same direction, and so has jumped alike.
void Widen(std::vector<double>& slack, const Tensor& still, const Tensor& shaken,
           const Tensor& half = {});

// A tensor that is neither real nor complex stays as it is.
Tensor MapFloats(const Tensor& tensor, llvm::function_ref<double(double)> change);

}  // namespace oarlock::check
