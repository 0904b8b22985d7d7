// Products with a matrix that is laid out for the machine once and then used many times.
// oneDNN generates code for each shape, which takes longer than a small model runs.
#pragma once

#include <cstdint>

#include "kernels/cpu/dense/simd/tiles.h"
#include "llvm/ADT/STLFunctionalExtras.h"
#include "support/dtype.h"

namespace oarlock {

// Element (i, k) is data[row_offsets[i] + column_offsets[k]]. Without the tables, those are
// i * row_stride and k.
struct LeftMatrix {
  const float* data;
  int64_t row_stride = 0;
  const int64_t* row_offsets = nullptr;
  const int64_t* column_offsets = nullptr;
};

struct ProductOutput {
  float* data;
  int64_t row_stride;
  const float* addend = nullptr;  // Laid out as `data`, which it may be.
  Epilogue epilogue;
};

// How a packed matrix keeps its elements. Those of fewer bits become f32 a block at a time.
struct MatrixForm {
  // The best for so many columns, if the rows of the left matrix are made of runs of `run`
  // neighbouring elements.
  MatrixForm Fitted(int64_t run, int64_t columns) const;

  DType dtype = DType::kF32;
  // With i8: they stay so, and multiply words (simd/tiles.h). The depth then counts words, and
  // the left matrix needs its `column_offsets`.
  const IntegerKernels* words = nullptr;
  // With f32: columns that would leave most of a vector empty take so many terms at each step.
  int64_t terms = 1;
};

// The right operand of a product, [depth, columns], and a bias for its columns.
class PackedMatrix {
 public:
  static int64_t ByteSize(int64_t depth, int64_t columns, MatrixForm form = {});

  // Over ByteSize bytes at kAlignment that the caller owns.
  PackedMatrix(int64_t depth, int64_t columns, float* storage, bool has_bias = false,
               MatrixForm form = {});

  // Element (k, j) is source[k * row_stride + j * column_stride].
  void Pack(const float* source, int64_t row_stride, int64_t column_stride) {
    PackRows(0, depth_, source, row_stride, column_stride);
  }
  // The same for `count` rows, where `source` is the row `first`.
  void PackRows(int64_t first, int64_t count, const float* source, int64_t row_stride,
                int64_t column_stride) {
    PackBlock(first, count, 0, columns_, source, row_stride, column_stride);
  }
  // As Pack, from rows that lie `stride` elements apart at any address, or from such columns. The
  // pages of a mapped file do not pile up in memory.
  void PackStored(const std::byte* source, int64_t stride, bool transposed);
  void SetBias(const float* bias);  // Null for none.
  // For the other forms. Element (k, j) is source[row_offset(k) + j * column_stride], at any
  // address, or zero for a negative offset; with words, k counts their parts. An i8 stands for
  // itself times scales[j] * unit.
  void PackNarrow(const std::byte* source, llvm::function_ref<int64_t(int64_t)> row_offset,
                  int64_t column_stride, const float* scales, double unit);

  // out = epilogue(left * this + bias + addend), on several threads if it is large.
  // If the rows are several `lines` of one length, each thread takes the same part of every line.
  void Multiply(int64_t rows, const LeftMatrix& left, const ProductOutput& out,
                int64_t lines = 1) const;

 private:
  // `source` is the block's first element. The first column starts a panel.
  void PackBlock(int64_t first, int64_t count, int64_t first_column, int64_t columns,
                 const float* source, int64_t row_stride, int64_t column_stride);
  // The same run in each line.
  struct Rows {
    int64_t first;
    int64_t last;
    int64_t lines = 1;
    int64_t line_length = 0;
  };
  void MultiplyPart(const Rows& rows, int64_t first_panel, int64_t last_panel,
                    const LeftMatrix& left, const ProductOutput& out) const;
  const float* Widened(const std::byte* block, int64_t depth, int64_t column, float* buffer) const;
  int64_t PaddedWidth(int64_t first_column) const;

  int64_t depth_;
  int64_t columns_;
  int64_t padded_columns_;
  int64_t panel_width_;
  MatrixForm form_;
  int64_t element_bytes_;
  float* bias_;
  float* factors_;   // For i8.
  int32_t* starts_;  // For words.
  float* panels_;
  bool has_bias_;
};

}  // namespace oarlock
