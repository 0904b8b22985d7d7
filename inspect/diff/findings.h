// Two matched programs, and the changes that have been found so far.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "inspect/diff/diff.h"
#include "inspect/diff/matching.h"
#include "ir/program.h"
#include "llvm/ADT/MapVector.h"

namespace oarlock::diff {

using Change = Difference::Change;
using Changes = std::vector<Change>;

struct Program {
  Program(const Graph& graph, Trust trust) : flow(graph, trust), name(graph) {}

  // The node whose entry in the report speaks for this one: for a link, its op's.
  int32_t Speaker(int32_t node) const;
  // With `origin`, enough to tell two values of one name apart.
  std::string Describe(const Input* input, bool origin = false) const;
  std::string Describe(int32_t op) const { return name(*flow.nodes[op].op); }

  const Flow flow;
  const OpNamer name;
  std::map<int32_t, Changes> changes;  // By node. In B, only of those that were added.
};

struct Findings {
  Findings(const Graph& first, const Graph& second, Trust trust)
      : a(first, trust), b(second, trust), matching(Match(a.flow, b.flow)) {}

  void Add(const Variable& in_a, const Variable& in_b, const Changes& changes);
  // The changes, and the nodes that have no partner.
  ProgramDiff List() const;

  Program a;
  Program b;
  const Matching matching;
  llvm::MapVector<std::pair<const Variable*, const Variable*>, Changes> variables;
};

}  // namespace oarlock::diff
