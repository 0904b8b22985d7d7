// The names under which the parts of a PIR op appear in the graph, and how to read them there.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "ir/graph.h"

namespace oarlock::pir {

inline constexpr std::string_view kOperands = "I";
inline constexpr std::string_view kResults = "O";
inline constexpr std::string_view kParameter = "builtin.parameter";
inline constexpr std::string_view kData = "pd_op.data";
inline constexpr std::string_view kCombine = "builtin.combine";  // Makes a list of tensors.
inline constexpr std::string_view kRegionYield = "cf.yield";

// Entries of an op's OA that the flags of its results do not say are attributes with this prefix.
inline constexpr std::string_view kResultAttrPrefix = "OA.";
// The names in OA, if they are not sorted.
inline constexpr std::string_view kResultAttrOrder = "json.order";
// Keys of the op that are not modelled, if they are not the usual ones.
inline constexpr std::string_view kOtherKeys = "json.rest";

// A list of tensors. Paddle's number for a tuple serves.
inline constexpr auto kVector = static_cast<TypeKind>(18);

// "relu" for pd_op.relu and for pd_op.relu_; empty for an op of another dialect.
std::string_view BaseName(const Op& op);
// The name that a fetch, set_parameter or shadow_output op gives its operand, or else nothing.
std::string_view BoundName(const Op& op);
// It defines a parameter or an input.
bool IsSource(const Op& op);
// The operand that an op in place, such as pd_op.relu_, overwrites; or else null.
const Value* OverwrittenOperand(const Op& op);
// The value itself, or the one outside that its region has captured. May be null.
const Value* Uncaptured(const Value* value);

// The attribute, decoded even if the graph holds it as JSON. Element types are their names.
std::optional<AttrValue> ReadAttr(const Op& op, std::string_view name);

// Of a variable of kind kVector.
std::vector<Type> MemberTypes(const Variable& variable);

// From "float32". kUnknown for any other name, such as that of the undefined type.
DType ParsePirDType(std::string_view name);

}  // namespace oarlock::pir
