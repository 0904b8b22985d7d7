// Values that ops carry in their attributes.
#pragma once

#include <type_traits>

#include "ir/op_view.h"

namespace oarlock {
class OpTerms;
class Term;
struct Schema;
}  // namespace oarlock

namespace oarlock::tensor_ops {

// The one element of fill_constant and its kin: `str_value` if there is one, otherwise `value`.
absl::StatusOr<Tensor> FillValue(const OpView& op, DType dtype);

// The elements of assign_value or set_value, flat: `values`, or an older list such as
// `fp32_values`.
absl::StatusOr<Tensor> ListedValues(const OpView& op, DType dtype);
Term ListedTerm(const OpTerms& op, DType dtype);  // The same, in the attribute `shape`.
Schema& WithListedValues(Schema& schema);         // Declares those of the lists that it lacks.

// Element `i` of `range`. Adding up the steps would add up their rounding errors too.
template <typename T>
T RangeElement(T start, T step, int64_t i) {
  using Wide = std::conditional_t<std::is_integral_v<T>, int64_t, double>;
  return static_cast<T>(start + static_cast<Wide>(i) * step);
}

}  // namespace oarlock::tensor_ops
