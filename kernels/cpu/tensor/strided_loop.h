// Copies or adds the elements of one selection to those of another.
#pragma once

#include <vector>

#include "kernels/cpu/tensor/common.h"
#include "ops/prim/selection.h"

namespace oarlock::tensor_ops {

class StridedLoop {
 public:
  // The two have the same dimensions, apart from those of length 1.
  StridedLoop(const Selection& source, const Selection& target, DType dtype);

  static StridedLoop Reading(const Selection& source, DType dtype) {
    return {source, Selection::Whole(source.dims), dtype};
  }
  static StridedLoop Writing(const Selection& target, DType dtype) {
    return {Selection::Whole(target.dims), target, dtype};
  }

  // The pointers are those of the whole tensors. Skips a run that is already in place.
  void Copy(const std::byte* source, std::byte* target) const;
  // For a target that repeats elements, as in the gradient of a broadcast.
  void Add(Adder add, const std::byte* source, std::byte* target) const;

 private:
  struct Axis {
    int64_t length = 1;
    int64_t source = 0;  // Strides, in elements.
    int64_t target = 0;
  };

  // Calls `visit(source, target, rows)` for the bands from `begin` up to `end`. A band is up to
  // `band_rows_` rows at one position along the outer axes.
  template <typename Visit>
  void ForBands(int64_t begin, int64_t end, const std::byte* source, std::byte* target,
                Visit visit) const;
  void CopyBand(const std::byte* source, std::byte* target, int64_t rows) const;
  template <size_t kSize>
  void CopyElements(const std::byte* source, std::byte* target, int64_t rows) const;

  int64_t element_bytes_;
  int64_t source_offset_;
  int64_t target_offset_;
  std::vector<Axis> outer_;
  Axis rows_;
  Axis columns_{1, 1, 1};
  int64_t band_rows_ = 1;
  int64_t bands_ = 0;
};

}  // namespace oarlock::tensor_ops
