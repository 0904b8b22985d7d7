// When the bytes of one buffer are last read.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "ir/graph.h"
#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/ADT/SmallVector.h"

namespace oarlock {

// A binary tree over the bytes, with nodes only where ranges end. Adding a read and finding one
// take logarithmic time however many parts the buffer has, and a buffer that is read whole is one
// node.
class LastReads {
 public:
  struct Read {
    int time = -1;
    const Use* use = nullptr;  // Null if there is none.
  };

  explicit LastReads(int64_t size) : nodes_({{0, size}}) {}

  // Of the bytes from `begin` up to `end`.
  void Add(int64_t begin, int64_t end, Read read) { Add(0, begin, end, read); }
  // The last read of any of these bytes.
  Read Find(int64_t begin, int64_t end) const { return Find(0, begin, end); }

  // Gives reads that together say all that is known.
  void ForEach(llvm::function_ref<void(int64_t begin, int64_t end, Read)> visit) const {
    for (const Node& node : nodes_) {
      if (node.of_all.use) visit(node.begin, node.end, node.of_all);
    }
  }

 private:
  struct Node {
    int64_t begin;
    int64_t end;
    Read of_all;        // The last read that was added for all of its bytes.
    Read of_any;        // The last of that, and of those in the nodes below.
    size_t halves = 0;  // The first of its two children, if it has any.
  };

  static Read Later(Read a, Read b) { return b.time > a.time ? b : a; }

  void Add(size_t index, int64_t begin, int64_t end, Read read) {
    const Node node = nodes_[index];
    if (std::max(begin, node.begin) >= std::min(end, node.end)) return;
    nodes_[index].of_any = Later(node.of_any, read);
    if (begin <= node.begin && node.end <= end) {
      nodes_[index].of_all = Later(node.of_all, read);
      return;
    }
    if (!node.halves) {
      // At a power of two, so that the tree goes no deeper than the alignment of the ranges.
      const auto half = static_cast<int64_t>(std::bit_floor<uint64_t>(node.end - node.begin - 1));
      nodes_[index].halves = nodes_.size();
      nodes_.append({{node.begin, node.begin + half}, {node.begin + half, node.end}});
    }
    for (const size_t side : {0, 1}) Add(nodes_[index].halves + side, begin, end, read);
  }

  Read Find(size_t index, int64_t begin, int64_t end) const {
    const Node& node = nodes_[index];
    if (std::max(begin, node.begin) >= std::min(end, node.end)) return {};
    if (!node.halves || (begin <= node.begin && node.end <= end)) return node.of_any;
    return Later(node.of_all,
                 Later(Find(node.halves, begin, end), Find(node.halves + 1, begin, end)));
  }

  llvm::SmallVector<Node, 1> nodes_;
};

}  // namespace oarlock
