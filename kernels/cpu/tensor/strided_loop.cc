#include "kernels/cpu/tensor/strided_loop.h"

#include <algorithm>
#include <array>

#include "kernels/cpu/tensor/simd.h"
#include "support/threads.h"

namespace oarlock::tensor_ops {
namespace {

// Axes of length 1 are dropped, and no tensor has 2^64 elements.
constexpr size_t kMaxAxes = 64;
// Enough for whole cache lines on both sides of a transposition.
constexpr int64_t kMinBandRows = 32;

}  // namespace

StridedLoop::StridedLoop(const Selection& source, const Selection& target, DType dtype)
    : element_bytes_(static_cast<int64_t>(SizeOf(dtype))),
      source_offset_(source.offset),
      target_offset_(target.offset) {
  if (source.size() == 0) return;
  std::vector<Axis> axes;
  for (size_t i = 0, j = 0; i < source.dims.size(); ++i) {
    if (source.dims[i] == 1) continue;
    while (j < target.dims.size() && target.dims[j] == 1) ++j;
    OARLOCK_CHECK(j < target.dims.size() && source.dims[i] == target.dims[j]);
    axes.push_back({source.dims[i], source.strides[i], target.strides[j++]});
  }
  // Write in the order of memory, and join axes that are one run on both sides.
  if (std::ranges::find(axes, 0, &Axis::target) == axes.end()) {
    std::ranges::sort(axes, std::greater(), [](const Axis& axis) { return std::abs(axis.target); });
  }
  for (const Axis& axis : axes) {
    if (!outer_.empty() && outer_.back().source == axis.source * axis.length &&
        outer_.back().target == axis.target * axis.length) {
      outer_.back() = {outer_.back().length * axis.length, axis.source, axis.target};
    } else {
      outer_.push_back(axis);
    }
  }
  if (!outer_.empty()) {
    columns_ = outer_.back();
    outer_.pop_back();
  }
  if (!outer_.empty()) {
    auto rows = std::ranges::find(outer_, 1, &Axis::source);
    if (rows == outer_.end()) --rows;
    rows_ = *rows;
    outer_.erase(rows);
  }
  const int64_t least = columns_.source == 1 ? 1 : kMinBandRows;
  band_rows_ = std::min(rows_.length, std::max(least, 4096 / columns_.length / 4 * 4));
  bands_ = (rows_.length + band_rows_ - 1) / band_rows_;
  for (const Axis& axis : outer_) bands_ *= axis.length;
}

template <typename Visit>
void StridedLoop::ForBands(int64_t begin, int64_t end, const std::byte* source, std::byte* target,
                           Visit visit) const {
  const int64_t bands_per_plane = (rows_.length + band_rows_ - 1) / band_rows_;
  std::array<int64_t, kMaxAxes> position;
  int64_t from = source_offset_;
  int64_t to = target_offset_;
  int64_t plane = begin / bands_per_plane;
  for (size_t i = outer_.size(); i-- > 0; plane /= outer_[i].length) {
    position[i] = plane % outer_[i].length;
    from += position[i] * outer_[i].source;
    to += position[i] * outer_[i].target;
  }
  int64_t row = begin % bands_per_plane * band_rows_;
  for (int64_t band = begin; band < end; ++band) {
    visit(source + (from + row * rows_.source) * element_bytes_,
          target + (to + row * rows_.target) * element_bytes_,
          std::min(band_rows_, rows_.length - row));
    row += band_rows_;
    if (row < rows_.length) continue;
    row = 0;
    for (size_t i = outer_.size(); i-- > 0;) {
      const int64_t move = position[i] + 1 < outer_[i].length ? 1 : -position[i];
      position[i] += move;
      from += move * outer_[i].source;
      to += move * outer_[i].target;
      if (move == 1) break;
    }
  }
}

template <size_t kSize>
void StridedLoop::CopyElements(const std::byte* source, std::byte* target, int64_t rows) const {
  constexpr auto kBytes = static_cast<int64_t>(kSize);
  const Axis columns = columns_;
  for (int64_t r = 0; r < rows; ++r) {
    const std::byte* from = source + r * rows_.source * kBytes;
    std::byte* to = target + r * rows_.target * kBytes;
    for (int64_t c = 0; c < columns.length; ++c) {
      std::memcpy(to + c * columns.target * kBytes, from + c * columns.source * kBytes, kSize);
    }
  }
}

void StridedLoop::CopyBand(const std::byte* source, std::byte* target, int64_t rows) const {
  const int64_t size = element_bytes_;
  if (columns_.target == 1 && (columns_.source == 0 || columns_.source == 1)) {
    for (int64_t r = 0; r < rows; ++r) {
      const std::byte* from = source + r * rows_.source * size;
      std::byte* to = target + r * rows_.target * size;
      if (columns_.source == 0) {
        FillElements(to, columns_.length, from, size);
      } else {
        CopyBytes(to, from, columns_.length * size);
      }
    }
    return;
  }
  if (size == 4 && columns_.target == 1 && rows_.source == 1) {
    return Transpose32(reinterpret_cast<const uint32_t*>(source), columns_.source,
                       reinterpret_cast<uint32_t*>(target), rows_.target, rows, columns_.length);
  }
  switch (size) {
    case 1:
      return CopyElements<1>(source, target, rows);
    case 2:
      return CopyElements<2>(source, target, rows);
    case 4:
      return CopyElements<4>(source, target, rows);
    case 8:
      return CopyElements<8>(source, target, rows);
    default:
      return CopyElements<16>(source, target, rows);
  }
}

void StridedLoop::Copy(const std::byte* source, std::byte* target) const {
  if (bands_ == 0) return;
  const int64_t grain = GrainFor(band_rows_ * columns_.length * element_bytes_);
  ParallelFor(bands_, grain, [&](int64_t begin, int64_t end, int) {
    ForBands(begin, end, source, target,
             [&](const std::byte* from, std::byte* to, int64_t rows) { CopyBand(from, to, rows); });
  });
}

void StridedLoop::Add(Adder add, const std::byte* source, std::byte* target) const {
  if (bands_ == 0) return;
  ForBands(0, bands_, source, target, [&](const std::byte* from, std::byte* to, int64_t rows) {
    for (int64_t r = 0; r < rows; ++r) {
      add(to + r * rows_.target * element_bytes_, columns_.target,
          from + r * rows_.source * element_bytes_, columns_.source, columns_.length);
    }
  });
}

}  // namespace oarlock::tensor_ops
