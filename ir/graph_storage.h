// The memory and tables behind a graph, shared by graph.cc and builder.cc only.
#pragma once

#include <deque>
#include <memory>
#include <unordered_map>

#include "ir/builder.h"
#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/ADT/TinyPtrVector.h"
#include "llvm/Support/Allocator.h"

namespace oarlock {

// A set of variables keyed by name, at 8 bytes an entry.
struct Block::NameIndex {
  struct ByName : llvm::DenseMapInfo<Variable*> {
    static unsigned getHashValue(std::string_view name) {
      return std::hash<std::string_view>()(name);
    }
    static unsigned getHashValue(const Variable* variable) {
      return getHashValue(variable->name());
    }
    static bool isEqual(const Variable* a, const Variable* b) { return a == b; }
    static bool isEqual(std::string_view name, const Variable* variable) {
      return variable != getEmptyKey() && variable != getTombstoneKey() && variable->name() == name;
    }
  };
  llvm::SmallDenseSet<Variable*, 16, ByName> variables;  // Each fusion has a small block.
};

struct Graph::Storage {
  llvm::BumpPtrAllocator arena;  // Ops, values, variables and their names.
  std::vector<std::unique_ptr<Block>> blocks;
  std::deque<VariableDetails> details;
  std::unordered_multimap<uint64_t, Signature> signatures;  // By hash.
  std::unordered_multimap<uint64_t, AttrList> attr_lists;
  // The variables of the other blocks, so that no search has to visit every block.
  llvm::StringMap<llvm::TinyPtrVector<Variable*>> inner_variables;
  llvm::StringMap<uint32_t> next_suffix;  // By stem, for fresh names.
  llvm::DenseSet<const Block*> erased_blocks;
  std::vector<std::shared_ptr<const Schema>> user_ops;  // All that it has ever had.
  Builder::DerivedTypes derived_types;
  uint32_t last_symbol = 0;
  bool has_sharing = false;
};

}  // namespace oarlock
