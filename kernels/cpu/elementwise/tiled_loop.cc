#include "kernels/cpu/elementwise/tiled_loop.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "support/threads.h"

namespace oarlock::elementwise {
namespace {

using enum ChainStep::Kind;

constexpr int64_t kTotalBytes = 8;

template <typename T>
T IdentityOf(Fold fold) {
  using Limits = std::numeric_limits<T>;
  if (fold == Fold::kMax) return Limits::has_infinity ? -Limits::infinity() : Limits::min();
  if (fold == Fold::kMin) return Limits::has_infinity ? Limits::infinity() : Limits::max();
  return fold == Fold::kProduct ? 1 : 0;
}

// Applies a formula to short rows, several at a time, with copies of each row that is broadcast.
// Otherwise most vectors are partial, and in place each must wait for the store before it.
// False if the sources do not allow that.
bool ApplyToShortRows(const Formula& formula, std::array<Source, kMaxArity> sources, float* out,
                      int64_t rows, int64_t columns) {
  constexpr int64_t kRoom = 1024;
  constexpr int64_t kLine = kAlignment / sizeof(float);
  if (columns % kLine == 0) return false;
  const int64_t unit = kLine / std::gcd(columns, kLine);  // So many rows fill whole vectors.
  const int64_t joined = std::min(kRoom / columns, rows / 4) / unit * unit;
  const auto is_repeated = [](const Source& source) { return source.varies && !source.row_stride; };
  const std::span used(sources.data(), formula.arity);
  if (joined == 0 || std::ranges::any_of(used, [&](const Source& source) {
        return !is_repeated(source) && source.row_stride != (source.varies ? columns : 0);
      }))
    return false;
  alignas(kAlignment) float copies[kMaxArity][kRoom];
  for (int i = 0; i < formula.arity; ++i) {
    Source& source = sources[i];
    source.row_stride *= joined;
    if (!is_repeated(source)) continue;
    for (int64_t row = 0; row < joined; ++row)
      std::copy_n(static_cast<const float*>(source.data), columns, copies[i] + row * columns);
    source.data = copies[i];
  }
  const int64_t whole = rows / joined;
  formula.loop(sources.data(), out, whole, joined * columns);
  for (Source& source : used)
    source.data = static_cast<const float*>(source.data) + whole * source.row_stride;
  formula.loop(sources.data(), out + whole * joined * columns, 1, rows % joined * columns);
  return true;
}

}  // namespace

struct TiledLoop::Tile {
  int64_t OffsetIn(const Instruction& step) const {
    int64_t offset = 0;
    for (size_t axis = 0; axis < step.strides.size(); ++axis) {
      offset += start[axis] * step.strides[axis];
    }
    return offset;
  }
  std::byte* AddressIn(const Instruction& step) const {
    return step.address + OffsetIn(step) * step.element_bytes;
  }

  std::array<int64_t, kMaxRank> start;
  int64_t rows;
  int64_t columns;
  std::byte* scratch;
};

inline void TiledLoop::Read(const Instruction& step, const Tile& tile, Cell& cell) const {
  const std::byte* in = tile.AddressIn(step);
  const int64_t row_stride = step.strides[axes.size() - 2];
  cell.source = {in, row_stride, step.by_column};
  if (step.place.dtype == dtype) return;
  // What a tile takes of a tensor is always one run of elements.
  const int64_t count = (step.by_row ? tile.rows : 1) * (step.by_column ? tile.columns : 1);
  void* out = step.uniform ? static_cast<void*>(&cell.scalar) : tile.scratch + step.scratch;
  Convert(step.place.dtype, in, dtype, out, count);
  cell.source.data = out;
}

inline void TiledLoop::Apply(const Instruction& step, const Tile& tile, const Cell* values,
                             Cell& cell) const {
  const int64_t rows = step.by_row ? tile.rows : 1;
  const int64_t columns = step.by_column ? tile.columns : 1;
  void* out = step.direct    ? tile.AddressIn(instructions[step.write])
              : step.uniform ? static_cast<void*>(&cell.scalar)
                             : tile.scratch + step.scratch;
  cell.source = {out, step.by_row ? columns : 0, step.by_column};

  std::array<Source, kMaxArity> sources;
  bool one_run = true;
  for (int i = 0; i < step.arity; ++i) {
    const Source& source = sources[i] = values[step.arguments[i]].source;
    one_run &= source.row_stride == (source.varies ? columns : 0);
  }
  if (step.copies && sources[0].data == out) return;
  if (!step.by_column) {  // One value per row: take the rows for columns.
    for (int i = 0; i < step.arity; ++i) sources[i].varies = sources[i].row_stride != 0;
    one_run = true;
  }
  if (!one_run && dtype == DType::kF32 &&
      ApplyToShortRows(*step.formula, sources, static_cast<float*>(out), rows, columns))
    return;
  step.formula->loop(sources.data(), out, one_run ? 1 : rows, one_run ? rows * columns : columns);
}

void TiledLoop::RunPart(int part, const KernelArgs& args) {
  alignas(kAlignment) std::byte scratch[kScratchBytes];
  Cell* values = &cells[part * instructions.size()];
  const int rank = static_cast<int>(axes.size());
  const auto extent = [&](int axis) {
    return axis == rank - 1 ? tile_columns : axis == rank - 2 ? tile_rows : 1;
  };

  const int64_t first = part == 0 ? 0 : batches * part / parts * batch_tiles;
  const int64_t last = (parts == 1 ? batches : batches * (part + 1) / parts) * batch_tiles;
  Tile tile;
  tile.scratch = scratch;
  std::fill_n(tile.start.begin(), rank, 0);
  for (int64_t axis = rank - 1, rest = first; rest > 0; --axis) {
    const int64_t count = (axes[axis] + extent(axis) - 1) / extent(axis);
    tile.start[axis] = rest % count * extent(axis);
    rest /= count;
  }

  for (int64_t number = first; number < last; ++number) {
    tile.rows = std::min(tile_rows, axes[rank - 2] - tile.start[rank - 2]);
    tile.columns = std::min(tile_columns, axes[rank - 1] - tile.start[rank - 1]);
    Cell* cell = values - 1;
    for (const Instruction& step : instructions) {
      ++cell;
      if (step.uniform && number != first) continue;
      const void* argument = values[step.arguments[0]].source.data;
      switch (step.kind) {
        case kConstant:
          cell->source = {&step.constant, 0, false};
          break;
        case kRead:
          Read(step, tile, *cell);
          break;
        case kApply:
          Apply(step, tile, values, *cell);
          break;
        case kWrite:
          if (instructions[step.arguments[0]].direct) break;
          Convert(dtype, argument, step.place.dtype, tile.AddressIn(step),
                  tile.rows * tile.columns);
          break;
        case kReduce: {
          const int64_t offset =
              (total_copies > 1 ? part * step.place.size : 0) + tile.OffsetIn(step);
          const Totals totals = {args.workspace(step.totals + offset * kTotalBytes),
                                 step.strides[rank - 2], step.by_column};
          step.fold_loop(argument, totals, tile.rows, tile.columns);
        }
      }
    }
    for (int axis = rank - 1; axis >= 0; --axis) {
      if ((tile.start[axis] += extent(axis)) < axes[axis]) break;
      tile.start[axis] = 0;
    }
  }
}

void TiledLoop::StartTotals(const Instruction& step, const KernelArgs& args) const {
  const int64_t count = step.place.size * total_copies;
  if (dtype == DType::kI64) {
    std::fill_n(args.workspace<int64_t>(step.totals), count, IdentityOf<int64_t>(step.fold));
  } else {
    std::fill_n(args.workspace<double>(step.totals), count, IdentityOf<double>(step.fold));
  }
}

void TiledLoop::FinishTotals(const Instruction& step, const KernelArgs& args) const {
  const DType wide = dtype == DType::kI64 ? DType::kI64 : DType::kF64;
  const int64_t count = step.place.size;
  std::byte* totals = args.workspace(step.totals);
  FindFold(wide, step.fold)(totals + count * kTotalBytes, {totals, 0, true}, total_copies - 1,
                            count);
  for (int64_t i = 0; i < count && step.divisor != 1; ++i) {
    if (wide == DType::kF64) {
      args.workspace<double>(step.totals)[i] /= step.divisor;
    } else if (step.divisor != 0) {
      args.workspace<int64_t>(step.totals)[i] /= static_cast<int64_t>(step.divisor);
    }
  }
  Convert(wide, totals, step.place.dtype, step.address, count);
}

absl::Status TiledLoop::operator()(KernelArgs& args) {
  for (Instruction& step : instructions) {
    if (step.place) step.address = step.place.Address(args);
    if (step.kind == kReduce) StartTotals(step, args);
  }
  for (Instruction& step : instructions) {
    if (step.write < 0) continue;
    const std::byte* target = instructions[step.write].address;
    const auto is_target = [&](int read) { return instructions[read].address == target; };
    const bool unchanged = step.copies && is_target(step.arguments[0]);
    step.direct = unchanged || std::ranges::none_of(step.later_reads, is_target);
  }
  if (parts == 1) {
    RunPart(0, args);
  } else {
    ParallelFor(parts, 1, [&](int64_t begin, int64_t end, int) {
      for (int64_t part = begin; part < end; ++part) RunPart(static_cast<int>(part), args);
    });
  }
  for (const Instruction& step : instructions) {
    if (step.kind == kReduce) FinishTotals(step, args);
  }
  return absl::OkStatus();
}

}  // namespace oarlock::elementwise
