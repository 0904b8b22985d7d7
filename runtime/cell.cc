#include "runtime/cell.h"

#include <algorithm>
#include <bit>

#include "llvm/Support/MathExtras.h"

namespace oarlock {

void Cell::LetGo() {
  data = nullptr;
  chunk = nullptr;
  list = nullptr;
}

Type TypeOf(const Tensor& tensor) {
  return tensor ? Type(tensor.rows ? TypeKind::kSelectedRows : TypeKind::kDense, tensor.dtype(),
                       tensor.dims())
                : Type();
}

Cell ViewOf(const Tensor& tensor) {
  return {.data = const_cast<std::byte*>(tensor.data()),
          .type = TypeOf(tensor),
          .lod = tensor.lod.empty() ? nullptr : std::make_shared<Lod>(tensor.lod),
          .rows = tensor.rows};
}

Tensor ViewOf(const Cell& cell) {
  Tensor tensor(cell.type.dtype(), cell.type.dims(),
                std::shared_ptr<const std::byte>(std::shared_ptr<void>(), cell.data));
  if (cell.lod) tensor.lod = *cell.lod;
  tensor.rows = cell.rows;
  return tensor;
}

Tensor CopyOf(const Cell& cell) {
  if (!cell.has_gaps()) return ViewOf(cell).Copy();
  Tensor copy(cell.type.dtype(), cell.type.dims());
  CloseGaps(cell, copy.mutable_data());
  return copy;
}

void CopyRuns(std::byte* target, int64_t target_pitch, const std::byte* source,
              int64_t source_pitch, int64_t count, int64_t bytes) {
  for (int64_t i = 0; i < count; ++i)
    std::copy_n(source + i * source_pitch, bytes, target + i * target_pitch);
}

void CloseGaps(const Cell& cell, std::byte* target) {
  const Growth& growth = cell.chunk->growth;
  const int64_t bytes = cell.byte_size() / growth.runs;
  CopyRuns(target, bytes, cell.data, growth.pitch, growth.runs, bytes);
}

}  // namespace oarlock
