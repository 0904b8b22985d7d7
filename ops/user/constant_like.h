#pragma once

#include <string_view>

namespace oarlock {

// The op for a number in a user's body: one element of its operand's type. With it, a body can be
// written down once for all element types.
inline constexpr std::string_view kConstantLike = "constant_like";

}  // namespace oarlock
