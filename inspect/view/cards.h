// What is written on the card of an op or of a group.
#pragma once

#include <string>
#include <string_view>

#include "inspect/view/groups.h"
#include "inspect/view/sheet.h"

namespace oarlock::view {

// Valid UTF-8 without control characters, with its middle left out if it is longer than `most`.
std::string Label(std::string_view name, size_t most = 30);

// From the schema: "io", "control", "unknown", "update", "product", "movement", "constant",
// "pointwise" or "other".
std::string_view FamilyOf(const Op& op);
// "parameter", "frozen" or "state"; empty unless it is persistable.
std::string_view WeightStyle(const Variable& variable);
Card::Line WeightLine(const Variable& variable);

// With its results only, so the op may be an erased one.
Card ResultsCard(const Op& op);
Card NodeCard(const Outline& outline, int node);
Card GroupCard(const Outline& outline, const Group& group);

}  // namespace oarlock::view
