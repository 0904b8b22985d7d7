#include "runtime/cell.h"

#include <algorithm>
#include <bit>

#include "llvm/Support/MathExtras.h"

namespace oarlock {

void Chunk::Release() {
  if (--references_ > 0) return;
  if (pool_->poison_)
    pool_->memory_.Poison(data(), pool_->on_device_, static_cast<int64_t>(capacity_));
  pool_->free_[capacity_].push_back(this);
}

ChunkRef Pool::Take(int64_t bytes) {
  const size_t size = std::max(static_cast<size_t>(bytes), kAlignment);
  const size_t capacity = llvm::alignTo(size, std::bit_floor(size) / 4);
  std::vector<Chunk*>& free = free_[capacity];
  if (!free.empty()) {
    Chunk* chunk = free.back();
    free.pop_back();
    return chunk;
  }
  auto chunk = std::make_unique<Chunk>();
  chunk->pool_ = this;
  chunk->memory_ = memory_.Reserve(static_cast<int64_t>(capacity), on_device_);
  chunk->capacity_ = capacity;
  if (poison_) memory_.Poison(chunk->data(), on_device_, static_cast<int64_t>(capacity));
  return chunks_.emplace_back(std::move(chunk)).get();
}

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

}  // namespace oarlock
