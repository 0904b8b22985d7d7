// What a rule or an edit puts into a graph: an expression of _expr.py as plain data, so that it can
// be built without the GIL, and wholly or not at all.
#pragma once

#include <optional>
#include <vector>

#include "ir/match/pattern.h"
#include "python/native/store.h"

namespace oarlock::python {

class Recipe {
 public:
  // `steps` are _expr.Step, each after its operands. `store` resolves those that are values, and
  // `parts` those that are parts of a pattern.
  Recipe(nb::handle steps, const Store* store, std::span<const Pattern> parts = {});

  // The values of the graph that it reads, other than through a match.
  std::vector<Value*> Leaves() const;

  // Within Rewriter::Apply, and before its root. `like` is the value to be replaced, whose type a
  // bare number and an unknown op take. Null once it has declined.
  Value* Build(Rewriter& rewriter, Op& root, const Value& like, const Match* match = nullptr) const;
  // Builds it in place of the root's main result.
  bool Replace(Rewriter& rewriter, Op& root, const Match* match = nullptr) const;

 private:
  struct Step {
    enum Kind : uint8_t { kValue, kPart, kNumber, kArray, kWeight, kOp };

    Kind kind;
    Value* value = nullptr;
    std::optional<Pattern> part;
    Tensor tensor;
    std::vector<int64_t> sources;  // Of a weight's flags, or of a number's type.
    Symbol type;
    std::vector<std::pair<Symbol, std::vector<int64_t>>> slots;
    AttrList attrs;
  };
  class Cook;

  std::vector<Step> steps_;
};

// Declines unless the op's operands and attributes fit its shape rule. Gives the results' types.
bool FitsShapeRule(Rewriter& rewriter, const Op& op, std::vector<Type>& results);

}  // namespace oarlock::python
