// One NumPy array. Types that NumPy lacks are written as Paddle hands them over: bf16 as uint16,
// 8-bit floats as uint8.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "support/status.h"
#include "support/tensor.h"

namespace oarlock {

// Takes either byte order, and C or Fortran order. The tensor points into `bytes` where it can.
absl::StatusOr<Tensor> ParseNpy(const std::shared_ptr<const std::byte>& bytes, size_t size);

// Of elements that lie with the first axis fastest.
Tensor FromFortranOrder(const Tensor& tensor);

// What comes before the elements in a .npy file.
absl::StatusOr<std::string> NpyHeader(const Tensor& tensor);

}  // namespace oarlock
