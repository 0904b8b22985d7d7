// Values at run time, and the pool for those that have no place in the plan.
#pragma once

#include <cstddef>
#include <memory>
#include <unordered_map>
#include <vector>

#include "ir/type.h"
#include "llvm/ADT/IntrusiveRefCntPtr.h"
#include "runtime/memory.h"

namespace oarlock {

class Pool;

class Chunk {
 public:
  std::byte* data() const { return memory_.get(); }
  bool unique() const { return references_ == 1; }

  void Retain() { ++references_; }
  void Release();

 private:
  friend Pool;
  Pool* pool_ = nullptr;
  std::shared_ptr<std::byte> memory_;
  size_t capacity_ = 0;
  int64_t references_ = 0;
};

using ChunkRef = llvm::IntrusiveRefCntPtr<Chunk>;

// Keeps freed chunks by size, so that a step which repeats allocates nothing. Sizes are rounded up
// by at most a quarter, so that a tensor which grows needs few. It must outlive its chunks' users.
class Pool {
 public:
  Pool(Memory memory, bool on_device, bool poison)
      : memory_(memory), on_device_(on_device), poison_(poison) {}

  ChunkRef Take(int64_t bytes);

 private:
  friend Chunk;
  Memory memory_;
  bool on_device_;
  bool poison_;
  std::vector<std::unique_ptr<Chunk>> chunks_;
  std::unordered_map<size_t, std::vector<Chunk*>> free_;
};

// One value. A fixed one has its type and address from the plan; a pooled one gets them when its op
// runs, and keeps its type after its memory has been let go.
struct Cell {
  using List = std::vector<Cell>;

  bool defined() const { return bool{type}; }
  // Of a dense tensor or of the rows of a SelectedRows.
  int64_t byte_size() const { return type.size() * static_cast<int64_t>(SizeOf(type.dtype())); }
  void LetGo();

  std::byte* data = nullptr;
  Type type;
  ChunkRef chunk = nullptr;  // Null if the memory is not the pool's.
  std::shared_ptr<const Lod> lod;
  std::shared_ptr<const Rows> rows;
  // An array's elements. For scopes, a cell per iteration, whose own list is what that saved.
  // Shared lists are never changed.
  std::shared_ptr<List> list;
  bool on_device = false;
};

Type TypeOf(const Tensor& tensor);
// Over the tensor's memory, which must be aligned and must outlive the cell.
Cell ViewOf(const Tensor& tensor);
// Over the cell's memory, with no ownership.
Tensor ViewOf(const Cell& cell);

}  // namespace oarlock
