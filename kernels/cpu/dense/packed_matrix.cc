#include "kernels/cpu/dense/packed_matrix.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>

#include "kernels/cpu/tensor/simd.h"
#include "support/tensor.h"
#include "support/threads.h"

namespace oarlock {
namespace {

// So much of a panel stays in the second-level cache while the next part is fetched.
constexpr int64_t kMaxDepth = 768;
// Rows that pass over all panels together: few if the weights stay in the cache anyway, so that
// the rows do too, and otherwise many, so that the weights are read seldom.
constexpr int64_t kFewRows = 48;
constexpr int64_t kManyRows = 288;
constexpr int64_t kRowElements = 16 << 10;  // Of those rows and their results.
constexpr int64_t kCachedBytes = 192 << 10;
constexpr int64_t kWidenedElements = 4096;   // They stay in the first-level cache.
constexpr int64_t kWorkPerThread = 1 << 16;  // Multiplications.

constexpr auto kCounting = [] {
  std::array<int64_t, kMaxDepth> numbers{};
  for (int64_t i = 0; i < kMaxDepth; ++i) numbers[i] = i;
  return numbers;
}();

int64_t DivideUp(int64_t a, int64_t b) { return (a + b - 1) / b; }

// The size of the fewest equal parts that are at most `limit`.
int64_t EvenPart(int64_t size, int64_t limit) {
  return size <= limit ? std::max<int64_t>(size, 1) : DivideUp(size, DivideUp(size, limit));
}

int64_t Padded(int64_t columns) { return DivideUp(columns, Tiles().lanes) * Tiles().lanes; }

int64_t PanelWidth(int64_t padded_columns, MatrixForm form) {
  const int64_t vectors = padded_columns / Tiles().lanes;
  int64_t width = EvenPart(vectors, form.words ? form.words->max_vectors : Tiles().max_vectors);
  // A last panel of one vector is slow, which tells if there are few.
  if (width == 3 && vectors % 6 == 4 && vectors <= 16) width = 2;
  return width * Tiles().lanes;
}

// For each row and padded column.
int64_t ElementBytes(MatrixForm form) {
  return form.words ? form.words->word_size : static_cast<int64_t>(SizeOf(form.dtype)) / form.terms;
}

// The bias, and for i8 the factors and the starts.
int64_t VectorsAhead(MatrixForm form) { return form.dtype == DType::kI8 ? 3 : 1; }

// Lays out rows, `group` at a time, in a panel of this width.
template <typename T>
void Interleave(const std::byte* source, std::span<const int64_t> rows, int64_t column_stride,
                int64_t columns, int64_t width, int64_t group, T* panel) {
  for (int64_t k = 0; k < std::ssize(rows); ++k) {
    T* to = panel + k / group * width * group + k % group;
    const int64_t used = rows[k] < 0 ? 0 : columns;
    for (int64_t j = 0; j < used; ++j)
      std::memcpy(to + j * group, source + (rows[k] + j * column_stride) * sizeof(T), sizeof(T));
    for (int64_t j = used; j < width; ++j) to[j * group] = 0;
  }
}

}  // namespace

MatrixForm MatrixForm::Fitted(int64_t run, int64_t columns) const {
  for (const int64_t count : {4, 2}) {
    if (dtype == DType::kF32 && run % count == 0 && columns * count <= Tiles().lanes)
      return {.terms = count};
  }
  return *this;
}

int64_t PackedMatrix::ByteSize(int64_t depth, int64_t columns, MatrixForm form) {
  const int64_t bytes = depth * ElementBytes(form) + VectorsAhead(form) * int64_t{sizeof(float)};
  return DivideUp(bytes, sizeof(float)) * Padded(columns) * int64_t{sizeof(float)};
}

PackedMatrix::PackedMatrix(int64_t depth, int64_t columns, float* storage, bool has_bias,
                           MatrixForm form)
    : depth_(depth),
      columns_(columns),
      padded_columns_(Padded(columns)),
      panel_width_(PanelWidth(padded_columns_, form)),
      form_(form),
      element_bytes_(ElementBytes(form)),
      bias_(storage),
      factors_(storage + padded_columns_),
      starts_(form.dtype == DType::kI8 ? reinterpret_cast<int32_t*>(factors_ + padded_columns_)
                                       : nullptr),
      panels_(storage + VectorsAhead(form) * padded_columns_),
      has_bias_(has_bias) {}

int64_t PackedMatrix::PaddedWidth(int64_t first_column) const {
  return std::min(panel_width_, padded_columns_ - first_column);
}

void PackedMatrix::PackStored(const std::byte* source, int64_t stride, bool transposed) {
  if (depth_ == 0 || columns_ == 0) return;
  constexpr int64_t kPieceElements = 3 << 17;
  const int64_t lines = transposed ? columns_ : depth_;
  const int64_t unit = transposed ? panel_width_ : 1;
  const int64_t step = DivideUp(DivideUp(kPieceElements, stride), unit) * unit;
  for (int64_t first = 0; first < lines; first += step) {
    const int64_t count = std::min(step, lines - first);
    const std::shared_ptr<const std::byte> start(std::shared_ptr<void>(),
                                                 source + first * stride * sizeof(float));
    Tensor piece = Tensor(DType::kF32, std::array{count, stride}, start).Copy();
    if (transposed) {
      PackBlock(0, depth_, first, count, piece.mutable_data<float>(), 1, stride);
    } else {
      PackRows(first, count, piece.mutable_data<float>(), stride, 1);
    }
  }
}

void PackedMatrix::PackBlock(int64_t first, int64_t count, int64_t first_column, int64_t columns,
                             const float* source, int64_t row_stride, int64_t column_stride) {
  if (const int64_t terms = form_.terms; terms > 1) {
    for (int64_t k = first; k < first + count; ++k, source += row_stride) {
      float* to = panels_ + k / terms * padded_columns_ + k % terms;
      for (int64_t j = 0; j * terms < padded_columns_; ++j)
        to[j * terms] = j < columns_ ? source[j * column_stride] : 0;
    }
    return;
  }
  // A wide matrix is read a few whole rows at a time, and a transposed one by its own rows.
  const int64_t step = column_stride == 1 ? 16 : count;
  for (int64_t block = 0; block < count; block += step) {
    const int64_t rows = std::min(step, count - block);
    for (int64_t column = first_column; column < first_column + columns; column += panel_width_) {
      const int64_t width = PaddedWidth(column);
      const int64_t used = std::min(width, columns_ - column);
      const float* from = source + block * row_stride + (column - first_column) * column_stride;
      float* to = panels_ + column * depth_ + (first + block) * width;
      if (used < width) std::fill_n(to, rows * width, 0.0F);
      if (column_stride == 1) {
        for (int64_t k = 0; k < rows; ++k) std::copy_n(from + k * row_stride, used, to + k * width);
      } else if (row_stride == 1) {
        tensor_ops::Transpose32(reinterpret_cast<const uint32_t*>(from), column_stride,
                                reinterpret_cast<uint32_t*>(to), width, rows, used);
      } else {
        for (int64_t j = 0; j < used; ++j) {
          for (int64_t k = 0; k < rows; ++k)
            to[k * width + j] = from[k * row_stride + j * column_stride];
        }
      }
    }
  }
}

void PackedMatrix::SetBias(const float* bias) {
  if (bias) std::fill(std::copy_n(bias, columns_, bias_), factors_, 0.0F);
}

void PackedMatrix::PackNarrow(const std::byte* source,
                              llvm::function_ref<int64_t(int64_t)> row_offset,
                              int64_t column_stride, const float* scales, double unit) {
  const int64_t group = form_.words ? element_bytes_ : 1;
  std::vector<int64_t> rows(depth_ * group);
  for (int64_t k = 0; k < std::ssize(rows); ++k) rows[k] = row_offset(k);
  for (int64_t column = 0; column < columns_; column += panel_width_) {
    const int64_t width = PaddedWidth(column);
    const int64_t used = std::min(width, columns_ - column);
    const std::byte* from = source + column * column_stride * SizeOf(form_.dtype);
    auto* panel = reinterpret_cast<int8_t*>(panels_) + column * depth_ * element_bytes_;
    if (IsHalf(form_.dtype)) {
      Interleave(from, rows, column_stride, used, width, 1, reinterpret_cast<uint16_t*>(panel));
      continue;
    }
    Interleave(from, rows, column_stride, used, width, group, panel);
    for (int64_t j = 0; j < width; ++j) {
      factors_[column + j] = j < used ? static_cast<float>(scales[column + j] * unit) : 0;
      starts_[column + j] = 0;
    }
    // The start takes back what raising the left integers adds.
    const int32_t offset = form_.words ? form_.words->offset : 0;
    for (int64_t k = 0; offset != 0 && k < depth_; ++k) {
      for (int64_t j = 0; j < width; ++j, panel += group)
        starts_[column + j] -= offset * std::accumulate(panel, panel + group, 0);
    }
  }
}

const float* PackedMatrix::Widened(const std::byte* block, int64_t depth, int64_t column,
                                   float* buffer) const {
  const int64_t width = PaddedWidth(column);
  if (IsHalf(form_.dtype)) {
    ConvertElements(form_.dtype, block, DType::kF32, buffer, depth * width);
  } else {
    Tiles().dequantize(reinterpret_cast<const int8_t*>(block), factors_ + column, depth, width,
                       buffer);
  }
  return buffer;
}

void PackedMatrix::MultiplyPart(const Rows& rows, int64_t first_panel, int64_t last_panel,
                                const LeftMatrix& left, const ProductOutput& out) const {
  const auto multiply = form_.words ? form_.words->multiply : Tiles().multiply[form_.terms / 2];
  const bool widens = form_.dtype != DType::kF32 && !form_.words;
  const bool cached = depth_ * padded_columns_ * element_bytes_ <= kCachedBytes;
  // Short rows come in greater numbers, or the calls would take as long as the products.
  const int64_t few_rows = std::clamp<int64_t>(
      kRowElements / (depth_ + padded_columns_) / kFewRows * kFewRows, kFewRows, kManyRows);
  const int64_t length = rows.last - rows.first;
  const bool streams = !cached || widens;
  const int64_t row_step = streams ? EvenPart(length, kManyRows) : few_rows;
  // A block of a panel serves so many lines while it is in the cache.
  const int64_t line_step = streams ? EvenPart(rows.lines, kManyRows / row_step) : 1;
  alignas(kAlignment) std::array<float, kWidenedElements> widened;
  // Integers are summed to the end, so that they round once.
  const int64_t max_depth = form_.words ? depth_
                            : widens    ? std::min(kWidenedElements / panel_width_, kMaxDepth)
                                        : kMaxDepth;
  const int64_t depth_step = EvenPart(depth_ / form_.terms, max_depth / form_.terms) * form_.terms;
  std::array<int64_t, kManyRows> strided_rows;
  if (!left.row_offsets) {
    const int64_t count = std::min(row_step, length);
    for (int64_t i = 0; i < count; ++i) strided_rows[i] = i * left.row_stride;
  }

  // For `count` rows from `start` on, in each of `lines` lines.
  const auto multiply_rows = [&](int64_t start, int64_t count, int64_t lines) {
    for (int64_t panel = first_panel; panel < last_panel; ++panel) {
      const int64_t column = panel * panel_width_;
      const int64_t width = PaddedWidth(column);
      for (int64_t k = 0; k == 0 || k < depth_; k += depth_step) {
        const int64_t depth = std::min(depth_step, depth_ - k);
        const bool fetches = depth > 0 && (!cached || start == rows.first);
        const std::byte* block = reinterpret_cast<const std::byte*>(panels_) +
                                 (column * depth_ + k * width) * element_bytes_;
        const int64_t bytes = depth * width * element_bytes_;
        const void* weights = widens ? Widened(block, depth, column, widened.data())
                                     : static_cast<const void*>(block);
        for (int64_t line = 0; line < lines; ++line) {
          const int64_t row = start + line * rows.line_length;
          const float* data = left.row_offsets ? left.data : left.data + row * left.row_stride;
          const int64_t corner = row * out.row_stride + column;
          const float* addend = out.addend ? out.addend + corner : nullptr;
          multiply(
              {.left = left.column_offsets ? data : data + k,
               .row_offsets = left.row_offsets ? left.row_offsets + row : strided_rows.data(),
               .column_offsets = left.column_offsets ? left.column_offsets + k : kCounting.data(),
               .rows = count,
               .depth = depth,
               .columns = std::min(width, columns_ - column),
               .panel = weights,
               .bias = has_bias_ && k == 0 ? bias_ + column : nullptr,
               .addend = k == 0 ? addend : out.data + corner,
               .out = out.data + corner,
               .out_stride = out.row_stride,
               .epilogue = k + depth == depth_ ? out.epilogue : Epilogue(),
               .prefetch = block + bytes,
               .prefetch_bytes = fetches && line == 0 ? bytes : 0,
               .starts = form_.words ? starts_ + column : nullptr,
               .factors = factors_ + column});
        }
      }
    }
  };
  for (int64_t line = 0; line < rows.lines; line += line_step) {
    for (int64_t row = rows.first; row < rows.last; row += row_step) {
      multiply_rows(line * rows.line_length + row, std::min(row_step, rows.last - row),
                    std::min(line_step, rows.lines - line));
    }
  }
}

void PackedMatrix::Multiply(int64_t rows, const LeftMatrix& left, const ProductOutput& out,
                            int64_t lines) const {
  if (rows == 0 || columns_ == 0) return;
  const int64_t panels = DivideUp(columns_, panel_width_);
  // A row's share is at least that of a few, since those with little reuse wait for memory.
  const int64_t work = std::max<int64_t>(rows, 4) * (depth_ + 1) * padded_columns_;
  if (work < 2 * kWorkPerThread) return MultiplyPart({0, rows}, 0, panels, left, out);
  // Each thread reads all of one operand, so that had better be the smaller. But the next op shares
  // the result by rows, so a share of the columns must then move between the cores.
  const int threads = ThreadCount();
  const bool few_rows = rows < 4 * threads && rows < columns_;
  const bool balanced = panels % threads == 0 || panels >= 8 * threads;
  if (few_rows || (balanced && (threads - 1) * depth_ * (columns_ - rows) > rows * columns_)) {
    ParallelFor(panels, panels * kWorkPerThread / work, [&](int64_t first, int64_t last, int) {
      MultiplyPart({0, rows}, first, last, left, out);
    });
  } else {
    const int64_t length = rows / lines;
    ParallelFor(length, length * kWorkPerThread / work, [&](int64_t first, int64_t last, int) {
      MultiplyPart({first, last, lines, length}, 0, panels, left, out);
    });
  }
}

}  // namespace oarlock
