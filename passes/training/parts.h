// Finds the backward parts of a program, whoever wrote them. There is one for each time that it was
// differentiated.
#pragma once

#include <string>
#include <vector>

#include "ir/graph.h"

namespace oarlock {

struct BackwardPart {
  // A whole gradient that leaves the part, or that nothing reads.
  struct Gradient {
    Value* value;
    Value* of;
  };

  std::vector<Value*> losses;
  std::vector<Value*> seeds;  // The gradient of each loss.
  std::vector<Op*> ops;       // Of the top block: those that hand the seeds on.
  std::vector<Gradient> gradients;
};

struct BackwardParts {
  std::vector<BackwardPart> parts;
  std::string obstacle;  // Why they cannot be told from the rest of the program; or empty.
  // An op or a choice in them that does not follow from the forward part and its flags, and so
  // would be lost if they were built again; or empty.
  std::string oddity;
};

BackwardParts FindBackwardParts(const Graph& graph);

// The op that `gradient` is the gradient op of, by its type, operands and attributes. `likely` is
// tried first, and may be null. Null if there is none.
const Op* FindForwardOp(const Op& gradient, const Op* likely);

// The variable whose gradient the name says that this is, or null.
Variable* NamedTarget(const Value& gradient);

// A message for each gradient op whose forward op has given way to another. Unless `strict`, that
// has to be of another type.
std::vector<std::string> StaleGradients(const Graph& graph, bool strict);

}  // namespace oarlock
