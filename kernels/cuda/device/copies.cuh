// The jobs that move bytes and do no arithmetic.
#pragma once

namespace oarlock::cuda {

// Calls `visit` with a value of a type of `unit` bytes.
template <typename Visit>
void WithUnit(int unit, Visit visit) {
  if (unit == 16) return visit(Lanes<uint32_t>{});
  if (unit == 8) return visit(uint64_t{});
  if (unit == 4) return visit(uint32_t{});
  return unit == 2 ? visit(uint16_t{}) : visit(uint8_t{});
}

inline void Do(const Fill& job, int64_t item) {
  uint8_t* at = static_cast<uint8_t*>(job.target) + 16 * item;
  const int count = Least(16, job.bytes - 16 * item);
  if (count == 16 && uint64_t(at) % 16 == 0) {
    *reinterpret_cast<Lanes<uint32_t>*>(at) = {
        {job.pattern[0], job.pattern[1], job.pattern[2], job.pattern[3]}};
    return;
  }
  for (int i = 0; i < count; ++i) at[i] = job.pattern[i / 4] >> i % 4 * 8;
}

// The two addresses at position `index` of the axes from `first` on.
struct Cursor {
  Cursor(const CopyAxes& move, int64_t index, int first)
      : from(static_cast<const uint8_t*>(move.source)), to(static_cast<uint8_t*>(move.target)) {
#pragma unroll 1
    for (int i = first; i < move.rank; ++i) {
      const int64_t digit = i + 1 == move.rank ? index : TakeDigit(index, move.axes[i].length);
      from += digit * move.axes[i].source;
      to += digit * move.axes[i].target;
    }
  }

  const uint8_t* from;
  uint8_t* to;
};

inline void Do(const Copy& job, int64_t item) {
  const Cursor at(job.move, item, 0);
  WithUnit(job.unit, [&]<typename Unit>(Unit) {
    *reinterpret_cast<Unit*>(at.to) = *reinterpret_cast<const Unit*>(at.from);
  });
}

template <typename T>
void Do(const Transpose& job, int64_t item) {
  const CopyAxes::Axis& columns = job.move.axes[0];
  const CopyAxes::Axis& rows = job.move.axes[1];
  int64_t tile = item / job.kTileItems;
  const int64_t column =
      TakeDigit(tile, DivideUp(columns.length, job.kTileColumns)) * job.kTileColumns +
      item % 8 * kLanes;
  const int64_t row =
      TakeDigit(tile, DivideUp(rows.length, job.kTileRows)) * job.kTileRows + item / 8 % 4 * kLanes;
  if (column >= columns.length || row >= rows.length) return;
  const Cursor at(job.move, tile, 2);
  Lanes<T> square[kLanes] = {};
#pragma unroll
  for (int i = 0; i < kLanes; ++i) {
    const auto* from = reinterpret_cast<const T*>(at.from + (column + i) * columns.source);
    if (column + i < columns.length) square[i] = LoadSome(from + row, rows.length - row);
  }
#pragma unroll
  for (int i = 0; i < kLanes; ++i) {
    const Lanes<T> turned = {{square[0][i], square[1][i], square[2][i], square[3][i]}};
    auto* to = reinterpret_cast<T*>(at.to + (row + i) * rows.target);
    if (row + i < rows.length) StoreSome(turned, to + column, columns.length - column);
  }
}

}  // namespace oarlock::cuda
