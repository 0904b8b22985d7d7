// A program as nodes and edges alone, without what does not bear on its meaning: the names of
// temporaries, the order of slots, and how values get into regions.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "ir/graph.h"

namespace oarlock::diff {

struct Port {
  enum Kind : uint8_t {
    kValue,
    kKept,   // The old contents of an output.
    kHome,   // Comes from the persistable that the output of this slot and index writes.
    kBlock,  // Joins an op to each node of one of its regions.
  };

  Kind kind = kValue;
  Symbol slot;
  uint32_t index = 0;

  uint64_t Hash() const;
  std::string ToString() const;  // "X", "X[2]"
  friend bool operator==(const Port&, const Port&) = default;
  friend bool operator<(const Port& a, const Port& b);
};

struct Source {
  static constexpr int32_t kUndefined = -1;

  int32_t node = kUndefined;
  uint32_t output = 0;  // In Flow::outputs.
};

struct Input {
  Port port;
  Source source;
  const Value* value = nullptr;
};

struct Output {
  Port port;
  const Value* value = nullptr;
  bool is_last_write = false;  // Of a persistable.
  bool is_result = false;      // An output of the program that has no fetch op.
};

struct Node {
  enum Kind : uint8_t {
    kOp,
    kVariable,  // An input without a feed op, or a persistable.
    kLink,      // One value's way into or out of a region of `op`. Links have no order.
  };

  Kind kind = kOp;
  bool ordered = false;  // It has an effect, and so keeps its place among those that do.
  bool named = false;    // The names of its values are part of its meaning.
  Symbol type;
  const Op* op = nullptr;
  const Variable* variable = nullptr;
  uint32_t first_input = 0;
  uint32_t last_input = 0;
  uint32_t first_output = 0;
  uint32_t last_output = 0;
};

// How far the graph's edges can be trusted to show all that ops do to each other.
enum class Trust : uint8_t {
  kEffects,  // Ops with effects keep their order.
  kEdges,    // No op has an order: in PIR, where nothing says which ops have effects.
  kNothing,  // Every op keeps its order, and every value its name.
};

// Every node comes after its sources. Its inputs and outputs are sorted by port.
struct Flow {
  Flow(const Graph& program, Trust trust);

  std::span<const Input> InputsOf(const Node& node) const {
    return std::span(inputs).subspan(node.first_input, node.last_input - node.first_input);
  }
  std::span<const Output> OutputsOf(const Node& node) const {
    return std::span(outputs).subspan(node.first_output, node.last_output - node.first_output);
  }

  const Graph& graph;
  std::vector<Node> nodes;
  std::vector<Input> inputs;
  std::vector<Output> outputs;
  std::vector<uint32_t> writes;  // By variable id: how many values it is the home of.
};

// Walks two lists that are sorted by port. One of the two is null where a list lacks the port.
template <typename T, typename Visit>
void ZipByPort(std::span<const T> a, std::span<const T> b, Visit visit) {
  for (size_t i = 0, j = 0; i < a.size() || j < b.size();) {
    const bool both = i < a.size() && j < b.size() && a[i].port == b[j].port;
    const bool first = both || j == b.size() || (i < a.size() && a[i].port < b[j].port);
    const T* left = first ? &a[i++] : nullptr;
    visit(left, both || !first ? &b[j++] : nullptr);
  }
}

}  // namespace oarlock::diff
