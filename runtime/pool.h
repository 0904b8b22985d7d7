// Memory for the values that have no place in the plan.
#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "llvm/ADT/IntrusiveRefCntPtr.h"
#include "runtime/memory.h"

namespace oarlock {

class Chunk;
class Pool;
using ChunkRef = llvm::IntrusiveRefCntPtr<Chunk>;

// Of a tensor that grows along an axis. It has a run of bytes for each index of the axes before
// that one, and each run has room to grow, which leaves gaps between them.
struct Growth {
  int axis = 0;
  int64_t runs = 0;    // 0 if it does not grow.
  int64_t pitch = 0;   // From the start of one run to that of the next.
  int64_t filled = 0;  // The bytes of each run that some value holds.
};

class Chunk {
 public:
  // Host memory that is no pool's, so it may outlive the run.
  static ChunkRef Own(int64_t bytes);

  std::byte* data() const { return data_; }
  bool unique() const { return references_ == 1; }
  void Retain() { ++references_; }
  void Release();

  std::shared_ptr<std::byte> owner;  // Null if it is a pool's, or has been given away.
  Growth growth;

 private:
  friend Pool;
  Pool* pool_ = nullptr;
  std::byte* data_ = nullptr;
  int64_t capacity_ = 0;
  int64_t references_ = 0;
};

// An arena whose offsets are chosen as the step runs: the first gap that fits. It is as large as
// the largest step has needed, whatever sizes came before. It must outlive its chunks' users.
class Pool {
 public:
  Pool(Memory memory, bool on_device, bool poison)
      : memory_(memory), on_device_(on_device), poison_(poison) {}

  ChunkRef Take(int64_t bytes);
  // After a step that had to add memory, makes one piece of it all.
  void Tidy();

 private:
  friend Chunk;
  struct Gap {
    std::byte* begin;
    std::byte* end;
  };

  void AddSlab(int64_t bytes);
  void Free(Gap gap);

  Memory memory_;
  bool on_device_;
  bool poison_;
  std::vector<std::shared_ptr<std::byte>> slabs_;
  int64_t bytes_ = 0;      // Of all slabs.
  std::vector<Gap> gaps_;  // By address.
  std::deque<Chunk> chunks_;
  std::vector<Chunk*> idle_;
};

}  // namespace oarlock
