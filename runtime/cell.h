// Values at run time.
#pragma once

#include <cstddef>
#include <memory>
#include <unordered_map>
#include <vector>

#include "ir/type.h"
#include "llvm/ADT/IntrusiveRefCntPtr.h"
#include "runtime/memory.h"
#include "runtime/pool.h"

namespace oarlock {

// One value. A fixed one has its type and address from the plan; a pooled one gets them when its op
// runs, and keeps its type after its memory has been let go.
struct Cell {
  using List = std::vector<Cell>;

  bool defined() const { return bool{type}; }
  // Of a dense tensor or of the rows of a SelectedRows.
  int64_t byte_size() const { return type.size() * static_cast<int64_t>(SizeOf(type.dtype())); }
  // Only an append makes such a value, and only some kernels can read it as it lies.
  bool has_gaps() const { return chunk && chunk->growth.runs > 1; }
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
// A dense tensor of its own, from a cell on the host.
Tensor CopyOf(const Cell& cell);

// Copies `count` runs of `bytes`, which lie a pitch apart on either side.
void CopyRuns(std::byte* target, int64_t target_pitch, const std::byte* source,
              int64_t source_pitch, int64_t count, int64_t bytes);
// To `target`, from a cell that has gaps.
void CloseGaps(const Cell& cell, std::byte* target);

}  // namespace oarlock
