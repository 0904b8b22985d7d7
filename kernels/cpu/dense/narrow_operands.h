// What packed_conv2d and packed_fc share when their weight has a half type or is i8.
#pragma once

#include "kernels/cpu/dense/packed_matrix.h"
#include "kernels/cpu/dense/simd/tiles.h"
#include "kernels/kernel.h"

namespace oarlock {

class NarrowOperands {
 public:
  // `depth` is the number of terms in a sum. Raises for an op that has to go through its body.
  NarrowOperands(const KernelSetup& setup, const Operand& weight, int64_t depth);

  MatrixForm form() const { return form_; }
  bool narrow() const { return form_.dtype != DType::kF32; }
  const Operand& scales() const { return scales_; }
  std::string Layout() const;  // Completes that of a PackedStorage.

  // So many floats of the input are this many elements of the left matrix.
  int64_t Elements(int64_t count) const { return (count + word_size() - 1) / word_size(); }
  int64_t word_size() const { return form_.words ? form_.words->word_size : 1; }
  float Zero() const;  // As such an element.
  // Makes those elements of `runs` runs of `count` floats. False for a NaN, or a sign that it
  // cannot hold.
  bool Stage(const float* source, int64_t runs, int64_t count, float* target) const;

  // As PackedMatrix::PackNarrow, for the columns from `first` on.
  void Pack(const KernelArgs& args, PackedMatrix& matrix, int64_t first, int64_t column_stride,
            llvm::function_ref<int64_t(int64_t)> row_offset) const;
  // Runs the op where Stage fails.
  absl::Status RunBody(KernelArgs& args) const { return body_(args); }

 private:
  Operand weight_;
  Operand scales_;
  Rounding rounding_ = {};
  MatrixForm form_;
  Kernel body_;
};

}  // namespace oarlock
