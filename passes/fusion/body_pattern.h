// The body of a user's op as a pattern.
#pragma once

#include <map>
#include <optional>

#include "ir/body.h"
#include "ir/match/pattern.h"

namespace oarlock {

// All that a body may depend on.
struct OpForm {
  const Schema* schema;
  AttrList attrs;                                 // All that it has.
  std::vector<std::pair<Symbol, Type>> operands;  // With their slots, in the schema's order.
  bool opened = false;                            // Users' ops in the body give way to theirs.
};

absl::StatusOr<Expansion> BodyFor(const OpForm& form);

struct BodyPattern {
  Pattern roots;
  std::vector<Pattern> operands;
  std::map<uint32_t, Pattern> parts;                  // By the id of the body's op.
  std::vector<std::pair<Pattern, Tensor>> constants;  // The elements that these parts must have.
};

// With an evaluator it matches just this body. Without, it is an outline, which takes any
// attributes and constants. Nothing if the body ignores an operand, or gives one or a constant.
std::optional<BodyPattern> PatternOf(const Expansion& body, const Evaluator* evaluate);

// Equal for two bodies whose outlines would find the same forms.
std::string OutlineText(const OpForm& form, const Expansion& body);

}  // namespace oarlock
