// What a Pattern points to. The same data describes what a rule matches and what it builds.
#pragma once

#include <optional>

#include "ir/match/pattern.h"

namespace oarlock {

class Rewriter;

struct Pattern::Node {
  enum Kind : uint8_t { kAny, kOp, kEither, kConstant, kScalar, kWeight };
  struct Condition {
    std::string wanted;
    std::function<bool(const Value&)> holds;
  };

  Kind kind = kAny;
  std::vector<Condition> conditions;

  std::vector<Symbol> types;
  std::vector<Pattern> operands;  // Or the choices, or those that give a weight its flags.
  std::vector<std::pair<Symbol, Pattern>> named_operands;
  AttrList attrs;
  std::vector<Symbol> free_attrs;
  bool any_attrs = false;
  bool any_inputs = false;
  bool shared = false;

  std::optional<double> value;
  double tolerance = 0;

  // Only in a result.
  bool own_attrs = false;  // The op may have attributes that its schema lacks.
  Value* given = nullptr;  // A value of the graph, for which a kAny stands.
  Tensor tensor;           // The elements of a constant or a weight; of a number, all its digits.
};

// The slot of each of `count` positional operands, and its index there; fewer if the schema has too
// few.
std::vector<std::pair<Symbol, size_t>> PositionalSlots(const Schema& schema, size_t count);

// Attributes that Paddle puts on many ops for its own tools and back ends, such as use_cudnn.
std::span<const std::string_view> PaddleHints();

// Within Rewriter::Apply: builds `result` before the root, or declines and returns null. Its parts
// that `match` has bound stand for their values. A number takes the element type of the operand
// beside it, or else of `like`, the value to be replaced. Raises for an unknown slot or attribute.
Value* BuildResult(const Pattern& result, Rewriter& rewriter, Op& root, const Value& like,
                   const Match* match = nullptr);
// The same, in place of the root's main result.
bool ReplaceByResult(const Pattern& result, Rewriter& rewriter, Op& root,
                     const Match* match = nullptr);

}  // namespace oarlock
