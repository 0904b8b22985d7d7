// Functors that move bytes and do no arithmetic.
#pragma once

#include "kernels/cuda/functors/base.h"

namespace oarlock::cuda {

// `unit` is 1, 2, 4, 8 or 16 bytes, and both addresses are multiples of it.
OARLOCK_HD void MoveUnit(std::byte* target, const std::byte* source, int unit) {
  if (unit == 16) {
    *reinterpret_cast<Quad<uint32_t>*>(target) = *reinterpret_cast<const Quad<uint32_t>*>(source);
  } else if (unit == 8) {
    *reinterpret_cast<uint64_t*>(target) = *reinterpret_cast<const uint64_t*>(source);
  } else if (unit == 4) {
    *reinterpret_cast<uint32_t*>(target) = *reinterpret_cast<const uint32_t*>(source);
  } else if (unit == 2) {
    *reinterpret_cast<uint16_t*>(target) = *reinterpret_cast<const uint16_t*>(source);
  } else {
    *target = *source;
  }
}

OARLOCK_HD void ClearUnit(std::byte* target, int unit) {
  for (int i = 0; i < unit; ++i) target[i] = std::byte{0};
}

// The largest unit that divides all the addresses and sizes that were or-ed into `bits`.
inline int UnitOf(uint64_t bits) { return static_cast<int>((bits | 16) & -(bits | 16)); }

// An item is 16 bytes.
struct Fill {
  OARLOCK_HD void operator()(int64_t item) const {
    std::byte* at = target + 16 * item;
    const int count = static_cast<int>(Least(16, bytes - 16 * item));
    if (count == 16 && reinterpret_cast<uintptr_t>(at) % 16 == 0) {
      *reinterpret_cast<Quad<uint32_t>*>(at) = pattern;
      return;
    }
    for (int i = 0; i < count; ++i) at[i] = static_cast<std::byte>(pattern[i / 4] >> i % 4 * 8);
  }

  Quad<uint32_t> pattern;
  std::byte* target;
  int64_t bytes;
};

// Strides are in bytes, and the innermost axis comes first.
struct CopyAxes {
  static constexpr int kMaxRank = 12;
  struct Axis {
    int64_t length;
    int64_t source;
    int64_t target;
  };

  // Moves the two pointers to position `index` of the axes from `first` on.
  OARLOCK_HD void Advance(int64_t index, int first, const std::byte*& from, std::byte*& to) const {
    for (int i = first; i < rank; ++i) {
      const int64_t digit = i + 1 == rank ? index : TakeDigit(index, axes[i].length);
      from += digit * axes[i].source;
      to += digit * axes[i].target;
    }
  }

  const std::byte* source;
  std::byte* target;
  int rank;
  Axis axes[kMaxRank];
};

// An item is one unit.
struct Copy : CopyAxes {
  OARLOCK_HD void operator()(int64_t item) const {
    const std::byte* from = source;
    std::byte* to = target;
    Advance(item, 0, from, to);
    MoveUnit(to, from, unit);
  }

  int unit;
};

// For elements of four bytes that lie in a row along axis 0 in the target, and along axis 1 in the
// source. An item turns a square of four by four in its registers, and a warp has 8 by 4 squares,
// so both sides move whole sectors.
struct Transpose : CopyAxes {
  OARLOCK_HD int64_t tiles(int axis) const { return DivideUp(axes[axis].length, axis ? 16 : 32); }

  OARLOCK_HD void operator()(int64_t item) const {
    int64_t tile = item / 32;
    const int64_t column = TakeDigit(tile, tiles(0)) * 32 + item % 8 * kLanes;
    const int64_t row = TakeDigit(tile, tiles(1)) * 16 + item / 8 % 4 * kLanes;
    if (column >= axes[0].length || row >= axes[1].length) return;
    const int columns = LanesAt(column, axes[0].length);
    const int rows = LanesAt(row, axes[1].length);
    const std::byte* from = source + column * axes[0].source + row * 4;
    std::byte* to = target + column * 4 + row * axes[1].target;
    Advance(tile, 2, from, to);
    Quad<uint32_t> square[kLanes] = {};
    OARLOCK_UNROLL
    for (int i = 0; i < kLanes; ++i) {
      if (i < columns)
        square[i] = Load(reinterpret_cast<const uint32_t*>(from + i * axes[0].source), 1, rows);
    }
    OARLOCK_UNROLL
    for (int i = 0; i < kLanes; ++i) {
      const Quad<uint32_t> turned = {{square[0][i], square[1][i], square[2][i], square[3][i]}};
      if (i < rows) Store(turned, reinterpret_cast<uint32_t*>(to + i * axes[1].target), 1, columns);
    }
  }
};

// tril and triu. An item is one element.
struct Triangle {
  OARLOCK_HD void operator()(int64_t item) const {
    int64_t rest = item;
    const int64_t column = TakeDigit(rest, width);
    const int64_t above = column - TakeDigit(rest, height);
    if (lower ? above <= diagonal : above >= diagonal) {
      MoveUnit(target + item * unit, source + item * unit, unit);
    } else {
      ClearUnit(target + item * unit, unit);
    }
  }

  const std::byte* source;
  std::byte* target;
  int64_t height;
  int64_t width;
  int64_t diagonal;
  int unit;
  bool lower;
};

}  // namespace oarlock::cuda
