#include "runtime/pool.h"

#include <algorithm>

#include "llvm/Support/MathExtras.h"

namespace oarlock {

ChunkRef Chunk::Own(int64_t bytes) {
  auto chunk = std::make_unique<Chunk>();
  chunk->owner = AllocateBytes(bytes);
  chunk->data_ = chunk->owner.get();
  return chunk.release();
}

void Chunk::Release() {
  if (--references_ > 0) return;
  if (!pool_) return delete this;
  if (pool_->poison_) pool_->memory_.Poison(data_, pool_->on_device_, capacity_);
  pool_->Free({data_, data_ + capacity_});
  pool_->idle_.push_back(this);
}

ChunkRef Pool::Take(int64_t bytes) {
  const auto capacity =
      static_cast<int64_t>(llvm::alignTo(std::max<int64_t>(bytes, 1), kAlignment));
  const auto fits = [&](const Gap& gap) { return gap.end - gap.begin >= capacity; };
  auto gap = std::ranges::find_if(gaps_, fits);
  if (gap == gaps_.end()) {
    AddSlab(std::max({capacity, bytes_ / 2, int64_t{1} << 16}));
    gap = std::ranges::find_if(gaps_, fits);
  }
  Chunk* chunk = idle_.empty() ? &chunks_.emplace_back() : idle_.back();
  if (!idle_.empty()) idle_.pop_back();
  chunk->pool_ = this;
  chunk->data_ = gap->begin;
  chunk->capacity_ = capacity;
  if ((gap->begin += capacity) == gap->end) gaps_.erase(gap);
  if (poison_) memory_.Poison(chunk->data_, on_device_, capacity);
  return chunk;
}

void Pool::AddSlab(int64_t bytes) {
  bytes = static_cast<int64_t>(llvm::alignTo(bytes, kAlignment));
  // The spare byte keeps the gaps of two slabs from touching.
  std::byte* begin = slabs_.emplace_back(memory_.Reserve(bytes + 1, on_device_)).get();
  bytes_ += bytes;
  Free({begin, begin + bytes});
}

void Pool::Free(Gap gap) {
  auto next = std::ranges::upper_bound(gaps_, gap.begin, {}, &Gap::begin);
  const bool joins_next = next != gaps_.end() && next->begin == gap.end;
  if (next != gaps_.begin() && std::prev(next)->end == gap.begin) {
    std::prev(next)->end = joins_next ? next->end : gap.end;
    if (joins_next) gaps_.erase(next);
  } else if (joins_next) {
    next->begin = gap.begin;
  } else {
    gaps_.insert(next, gap);
  }
}

void Pool::Tidy() {
  if (slabs_.size() < 2 || idle_.size() < chunks_.size()) return;
  slabs_.clear();
  gaps_.clear();
  AddSlab(std::exchange(bytes_, 0));
}

}  // namespace oarlock
