// What a Pattern points to. The same data describes what a rule matches and what it builds.
#pragma once

#include <optional>

#include "ir/match/pattern.h"
#include "support/source_line.h"

namespace oarlock {

struct Pattern::Node {
  enum Kind : uint8_t { kAny, kOp, kEither, kConstant, kScalar, kWeight, kResult, kAll };
  struct Condition {
    std::string wanted;
    std::function<bool(const Value&)> holds;
    // What it asks for, if it is one of Rank, Shape and Element.
    std::optional<Dims> dims;
    std::optional<DType> dtype;
  };

  Kind kind = kAny;
  std::vector<Condition> conditions;

  std::vector<Symbol> types;
  std::shared_ptr<const Schema> user_op;  // If the op is a user's.
  // Or the choices, the roots, the op of a result, or the values that give a weight its flags.
  std::vector<Pattern> operands;
  std::vector<std::pair<Symbol, Pattern>> named_operands;
  AttrList attrs;
  std::vector<Symbol> free_attrs;
  bool any_attrs = false;
  bool any_inputs = false;
  bool shared = false;

  std::optional<double> value;
  double tolerance = 0;

  // Which result of its op a kResult is.
  Symbol slot;
  int index = 0;

  // Only in a result.
  std::vector<std::pair<Symbol, int>> wanted_results;
  std::string name;  // Of a weight.
  SourceLine line{std::string()};
  bool own_attrs = false;  // The op may have attributes that its schema lacks.
  Value* given = nullptr;  // A value of the graph, for which a kAny stands.
  Tensor tensor;           // The elements of a constant or a weight; of a number, all its digits.
};

// The slot of each of `count` positional operands, and its index there; fewer if the schema has too
// few.
std::vector<std::pair<Symbol, size_t>> PositionalSlots(const Schema& schema, size_t count);

// Attributes that Paddle puts on many ops for its own tools and back ends, such as use_cudnn.
std::span<const std::string_view> PaddleHints();

// The node and all below it, each once.
std::vector<const Pattern::Node*> NodesOf(const Pattern::Node& root);

}  // namespace oarlock
