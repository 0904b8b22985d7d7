// Paddle 3's programs. docs/pir.md describes how they appear in the graph.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "ir/graph.h"
#include "support/status.h"

namespace oarlock {

class Rewriter;

inline bool IsPir(const Graph& graph) { return graph.info().dialect == ProgramInfo::kPir; }

// One to one: exporting what was imported gives the bytes that Paddle wrote.
absl::StatusOr<std::unique_ptr<Graph>> ImportPirJson(std::string_view text);
absl::StatusOr<std::string> ExportPirJson(const Graph& graph);

// What the caller feeds and gets, in the order that lowering gives them. A fetched output is the
// result of its fetch op, which has the name that it goes by.
std::vector<Value*> PirInputs(const Graph& graph);
std::vector<Value*> PirOutputs(const Graph& graph);
// The name under which an output is returned; for any other value, that of its variable.
std::string_view PirName(const Value& value);

// The pass lower-pir: rewrites a program into ProgramDesc ops, as Paddle 2.6 would save it. The
// error lists all the ops that cannot be converted, and the graph is then of no use.
absl::Status LowerPir(Rewriter& rewriter);
// The same, on a copy that shares the weights.
absl::StatusOr<std::unique_ptr<Graph>> LowerPir(const Graph& graph);
// For describing a program: such a copy, in which the ops that cannot be converted stay.
absl::StatusOr<std::unique_ptr<Graph>> LowerPirPartly(const Graph& graph);

}  // namespace oarlock
