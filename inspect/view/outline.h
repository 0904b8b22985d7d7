// A graph as it is drawn: its ops in one list, with edges that go straight into regions.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "ir/graph.h"
#include "ir/program.h"

namespace oarlock::view {

enum class Phase : uint8_t { kForward, kBackward, kUpdate };

struct Outline {
  struct Edge {
    int from;
    int to;
    const Use* use;
  };
  struct Node {
    const Op* op = nullptr;  // Null for an input that has no feed op.
    const Value* input = nullptr;
    const Op* planned = nullptr;  // The same op where it has its in-place decisions.
    Phase phase = Phase::kForward;
    std::vector<Edge> in;
    std::vector<Edge> out;
    double error = -1;  // These two are negative where they are not known (errors.h).
    double own_error = -1;
  };

  explicit Outline(const Graph& program);

  int size() const { return static_cast<int>(nodes.size()); }
  // The value itself, or the outer one behind a captured or saved argument.
  const Value& Origin(const Value& value) const { return *origins[value.id()]; }
  // The node that gives it, or -1. A region's op gives its arguments, and its yield the results.
  int Producer(const Value& value) const { return producers[Origin(value).id()]; }
  // Null unless the operand shares memory with a result.
  const Sharing* SharingAt(const Edge& edge) const;
  // Takes over the in-place decisions, if the other has the same ops.
  bool Adopt(const Outline& planned);
  // Those that write or read the variable; the error suggests a near name.
  absl::StatusOr<std::vector<int>> NodesAt(std::string_view variable) const;

  const Graph& graph;
  const OpNamer name;
  std::vector<Node> nodes;            // In the order of the program, a region after its op.
  std::vector<int> node_of;           // By op id; -1 for one that is not drawn.
  std::vector<const Value*> origins;  // By value id.
  std::vector<int> producers;         // By value id.
  bool has_errors = false;
};

}  // namespace oarlock::view
