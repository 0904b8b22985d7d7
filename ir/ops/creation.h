// Values that ops carry in their attributes.
#pragma once

#include "ir/op_view.h"

namespace oarlock::tensor_ops {

// The one element of fill_constant and its kin: `str_value` if there is one, otherwise `value`.
absl::StatusOr<Tensor> FillValue(const OpView& op, DType dtype);

// The elements of assign_value or set_value, flat: `values`, or an older list such as
// `fp32_values`.
absl::StatusOr<Tensor> ListedValues(const OpView& op, DType dtype);

}  // namespace oarlock::tensor_ops
