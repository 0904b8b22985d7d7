// What a Pattern points to.
#pragma once

#include <optional>

#include "ir/match/pattern.h"

namespace oarlock {

struct Pattern::Node {
  enum Kind : uint8_t { kAny, kOp, kEither, kConstant, kScalar };
  struct Condition {
    std::string wanted;
    std::function<bool(const Value&)> holds;
  };

  Kind kind = kAny;
  std::vector<Condition> conditions;

  std::vector<Symbol> types;
  std::vector<Pattern> operands;  // Or the choices.
  std::vector<std::pair<Symbol, Pattern>> named_operands;
  AttrList attrs;
  std::vector<Symbol> free_attrs;
  bool any_attrs = false;
  bool any_inputs = false;
  bool shared = false;

  std::optional<double> value;
  double tolerance = 0;
};

// The slot of each of `count` positional operands, and its index there; fewer if the schema has too
// few.
std::vector<std::pair<Symbol, size_t>> PositionalSlots(const Schema& schema, size_t count);

}  // namespace oarlock
