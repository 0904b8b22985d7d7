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
  struct Name {
    explicit Name(std::string_view text) : text(text), hash(std::hash<std::string_view>()(text)) {}
    std::string_view text;
    size_t hash;
  };
  // With its hash, so that neither a search nor growth has to visit other variables.
  struct Entry {
    Entry(Variable* variable, size_t hash) : variable(variable), hash(hash) {}
    explicit Entry(Variable* variable) : Entry(variable, Name(variable->name()).hash) {}
    Variable* variable;
    size_t hash;
  };
  struct ByName {
    using Pointer = llvm::DenseMapInfo<Variable*>;
    static Entry getEmptyKey() { return {Pointer::getEmptyKey(), 0}; }
    static Entry getTombstoneKey() { return {Pointer::getTombstoneKey(), 0}; }
    static unsigned getHashValue(const auto& key) { return key.hash; }
    static bool isEqual(const Entry& a, const Entry& b) { return a.variable == b.variable; }
    static bool isEqual(const Name& name, const Entry& entry) {
      return name.hash == entry.hash && !isEqual(entry, getEmptyKey()) &&
             !isEqual(entry, getTombstoneKey()) && entry.variable->name() == name.text;
    }
  };
  llvm::SmallDenseSet<Entry, 8, ByName> variables;  // Each fusion has a small block.
};

// A walk over a large graph would spend its time on TLB misses.
struct Slabs : llvm::AllocatorBase<Slabs> {
  static void* Allocate(size_t bytes, size_t) { return AllocateAligned(bytes); }
  static void Deallocate(const void* slab, size_t bytes, size_t) { FreeAligned(slab, bytes); }
};
using Arena = llvm::BumpPtrAllocatorImpl<Slabs, 4096, 4096, /*GrowthDelay=*/8>;

struct Graph::Storage {
  // Each kind lies together, so that a walk over it reads little else.
  Arena ops;
  Arena variables;
  Arena arena;  // Values, uses and names.
  std::vector<std::unique_ptr<Block>> blocks;
  std::deque<VariableDetails> details;
  std::unordered_multimap<uint64_t, Signature> signatures;  // By hash.
  std::unordered_multimap<uint64_t, AttrList> attr_lists;
  // The variables of the other blocks, so that no search has to visit every block.
  llvm::StringMap<llvm::TinyPtrVector<Variable*>> inner_variables;
  llvm::StringMap<uint32_t> next_suffix;  // By stem, for fresh names.
  std::vector<Op*> feeds_and_fetches;
  llvm::DenseSet<const Block*> erased_blocks;
  std::vector<std::shared_ptr<const Schema>> user_ops;  // All that it has ever had.
  Builder::DerivedTypes derived_types;
  uint32_t last_symbol = 0;
  bool has_sharing = false;
};

}  // namespace oarlock
