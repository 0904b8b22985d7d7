// The values that the parser has met, by variable and version. Each block has its own.
#pragma once

#include <tuple>
#include <vector>

#include "ir/graph.h"
#include "llvm/ADT/DenseMap.h"

namespace oarlock::text {

class ValueTable {
 public:
  Value* Find(const Block& block, const Variable& home, uint32_t version) const {
    const Entry entry = LatestEntry(block, home);
    if (!entry.value || entry.version == version) return entry.value;
    return earlier_.lookup({block.index(), home.id(), version});
  }
  Value* Latest(const Block& block, const Variable& home) const {
    return LatestEntry(block, home).value;
  }
  uint32_t NextVersion(const Block& block, const Variable& home) const {
    return LatestEntry(block, home).version + 1;
  }

  void Add(Value& value, uint32_t version) {
    const uint32_t id = value.home()->id();
    const int block = value.block().index();
    if (id >= latest_.size()) latest_.resize(id + 1);
    Entry& latest = latest_[id];
    if (latest.block != block) {
      if (block != 0) hidden_.emplace_back(id, latest);
    } else if (!value.op() && block == 0) {
      // An argument that is first read after its variable has been written.
      earlier_[{block, id, version}] = &value;
      return;
    } else {
      earlier_[{block, id, latest.version}] = latest.value;
    }
    latest = {&value, version, block};
  }

  // Leave brings back the outer values that a block has hidden since Enter.
  size_t Enter() const { return hidden_.size(); }
  void Leave(size_t mark) {
    for (; hidden_.size() > mark; hidden_.pop_back())
      latest_[hidden_.back().first] = hidden_.back().second;
  }

 private:
  struct Entry {
    Value* value = nullptr;
    uint32_t version = 0;
    int block = -1;
  };

  Entry LatestEntry(const Block& block, const Variable& home) const {
    const bool found = home.id() < latest_.size() && latest_[home.id()].block == block.index();
    return found ? latest_[home.id()] : Entry();
  }

  // Most variables have one value, so that most look-ups need no hashing.
  std::vector<Entry> latest_;
  llvm::DenseMap<std::tuple<int, uint32_t, uint32_t>, Value*> earlier_;
  std::vector<std::pair<uint32_t, Entry>> hidden_;
};

}  // namespace oarlock::text
