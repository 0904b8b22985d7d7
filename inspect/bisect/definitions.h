// Names the values of a program so that they can be found again after a rewrite, in another
// process.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "ir/graph.h"
#include "llvm/ADT/DenseMap.h"

namespace oarlock::bisect {

// For each dense result in the top block: its name, and which write that is, counted from the last.
using ValueKeys = llvm::DenseMap<const Value*, std::string>;
ValueKeys KeysOf(const Graph& graph);

// How one value is computed from its operands.
struct Definition {
  std::string key;
  std::string name;
  uint64_t hash = 0;  // Of its op's type, attributes, regions, weights and operands' names.
  std::string text;
  std::vector<std::string> operands;  // Keys.
  bool has_region = false;
  int op = 0;  // Its place in the program as it was given.
};

// Of the keyed values that are read, in the order of the program.
std::vector<Definition> DefinitionsOf(const Graph& graph, llvm::function_ref<int(const Op&)> place);

// Makes the values with these keys outputs, and gives the name of each output; empty if there is no
// such value.
std::vector<std::string> Observe(Graph& graph, std::span<const std::string> keys);

}  // namespace oarlock::bisect
