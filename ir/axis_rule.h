// How an op carries the axes of its operands to its results. A pass may put the op's axes in
// another order only if the rule covers every operand and result that the op has.
#pragma once

#include <string_view>

#include "ir/schema.h"

namespace oarlock {

enum class AxisRole : uint8_t { kUnknown, kCarried, kBroadcast, kUnmoved };

// Slots are separated by spaces. An op and its gradient share a rule: X@GRAD has the role of X.
struct AxisRule {
  // Slots whose axis i is the op's axis i, when they have the op's rank.
  std::string_view carried;
  // The same, but one of lower rank is aligned with the others by the attribute `axis`.
  std::string_view broadcast;
  // Slots that mean the same in any layout: a filter, a number for each channel, a target size.
  std::string_view unmoved;
  std::string_view format_attr;  // Says "NCHW" or "NHWC".
  std::string_view axes_attr;    // Holds the numbers of axes.
  OpPredicate when = nullptr;    // The rule holds only for these forms of the op.
  bool faster_channels_last = false;

  AxisRole RoleOf(std::string_view slot) const;
};

}  // namespace oarlock
