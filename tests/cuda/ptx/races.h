// Finds two threads that touch the same memory, one of them to write it, with nothing to order
// them.
//
// In a block, only a barrier orders threads. One block comes before another if, after a barrier and
// a fence, it has changed a word atomically that the other has changed later, before a fence and a
// barrier of its own. Accesses of fewer than four bytes are compared only with each other.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <unordered_map>

namespace oarlock::ptx {

class RaceDetector {
 public:
  void StartBlock(uint32_t block);
  void PassBarrier() { ++barriers_; }
  void Fence(int thread);
  void Atomic(int thread, uint64_t address);
  void Access(int thread, uint64_t address, int bytes, bool writes);

 private:
  static constexpr int kSeveral = 0x7ff;  // In place of a thread.
  static constexpr int kPageBits = 10;

  // Who made an access, and when. All zeros for nobody.
  struct Stamp {
    uint64_t block : 32;  // From 1.
    uint64_t barriers : 21;
    uint64_t thread : 11;
  };
  struct Cell {
    Stamp writer;
    Stamp reader;  // One that a later write is least likely to be ordered after.
  };
  using Page = std::array<Cell, 1 << kPageBits>;
  // An atomic change, and how many barriers its block had passed.
  struct Signal {
    uint64_t address;
    uint64_t barriers;
  };

  bool IsOrdered(Stamp earlier, int thread) const;
  Cell& CellOf(uint64_t key);

  uint32_t block_ = 0;
  uint64_t barriers_ = 0;
  int fenced_ = -1;  // The thread that has made a fence, with no barrier since.
  uint64_t fenced_at_ = 0;
  std::unordered_map<uint32_t, Signal> released_;  // By block.
  Signal changed_{};
  Signal acquired_{};
  std::unordered_map<uint64_t, std::unique_ptr<Page>> pages_;
  uint64_t last_key_ = 0;
  Page* last_page_ = nullptr;
};

}  // namespace oarlock::ptx
