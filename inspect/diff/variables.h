// What two variables may differ in, apart from their names and types.
#pragma once

#include <vector>

#include "inspect/diff/diff.h"

namespace oarlock::diff {

// Flags, sequence levels, attributes and unmodelled fields.
void CompareDeclarations(const Variable& a, const Variable& b,
                         std::vector<Difference::Change>& changes);
// Bit for bit. Either may be absent.
void CompareWeights(const Tensor& a, const Tensor& b, std::vector<Difference::Change>& changes);

// "%w : f32[2] persistable is_parameter"
Difference::Side DescribeVariable(const Variable& variable);
// As in the text form: "%x", or quoted.
std::string Spell(std::string_view name);

}  // namespace oarlock::diff
