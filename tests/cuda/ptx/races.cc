#include "tests/cuda/ptx/races.h"

#include "absl/strings/str_cat.h"
#include "tests/cuda/ptx/kernel.h"

namespace oarlock::ptx {

void RaceDetector::StartBlock(uint32_t block) {
  block_ = block + 1;
  barriers_ = 0;
  fenced_ = -1;
  changed_ = acquired_ = {};
}

void RaceDetector::Fence(int thread) {
  fenced_ = thread;
  fenced_at_ = barriers_;
  acquired_ = {changed_.address, barriers_};
}

void RaceDetector::Atomic(int thread, uint64_t address) {
  changed_ = {address, barriers_};
  if (fenced_ == thread && fenced_at_ == barriers_) released_[block_] = changed_;
}

bool RaceDetector::IsOrdered(Stamp earlier, int thread) const {
  if (earlier.block == 0) return true;
  if (earlier.block == block_) return earlier.barriers < barriers_ || earlier.thread == thread;
  if (acquired_.address == 0 || acquired_.barriers == barriers_) return false;
  const auto signal = released_.find(earlier.block);
  return signal != released_.end() && signal->second.address == acquired_.address &&
         earlier.barriers < signal->second.barriers;
}

RaceDetector::Cell& RaceDetector::CellOf(uint64_t key) {
  if (!last_page_ || key >> kPageBits != last_key_) {
    std::unique_ptr<Page>& page = pages_[last_key_ = key >> kPageBits];
    if (!page) page = std::make_unique<Page>();
    last_page_ = page.get();
  }
  return (*last_page_)[key % (1 << kPageBits)];
}

void RaceDetector::Access(int thread, uint64_t address, int bytes, bool writes) {
  const bool shared = address >> kSpaceShift != 0;
  const Stamp now{block_, barriers_, static_cast<uint64_t>(thread)};
  const uint64_t first = bytes < 4 ? address | 1ULL << 63 : address / 4;
  for (uint64_t key = first; key < first + (bytes < 4 ? bytes : bytes / 4); ++key) {
    Cell& cell = CellOf(key);
    // Each block has shared memory of its own.
    if (shared && cell.writer.block != block_) {
      if (!writes) Stop("a race: shared memory is read before it is written");
      cell = {};
    }
    const bool after_reads = IsOrdered(cell.reader, thread);
    if (!IsOrdered(cell.writer, thread) || (writes && !after_reads)) {
      Stop(absl::StrCat("a race in ", shared ? "shared" : "global", " memory, of thread ", thread,
                        " of block ", block_ - 1));
    }
    if (writes) {
      cell = {now, {}};
    } else if (after_reads) {
      cell.reader = now;
    } else if (cell.reader.block == block_) {
      cell.reader.thread = kSeveral;
    }
  }
}

}  // namespace oarlock::ptx
