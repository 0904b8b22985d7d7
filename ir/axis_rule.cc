#include "ir/axis_rule.h"

#include <algorithm>

#include "absl/strings/str_split.h"

namespace oarlock {

AxisRole AxisRule::RoleOf(std::string_view slot) const {
  const auto lists = [slot](std::string_view slots) {
    const auto names = absl::StrSplit(slots, ' ');
    return std::find(names.begin(), names.end(), slot) != names.end();
  };
  if (lists(carried)) return AxisRole::kCarried;
  if (lists(broadcast)) return AxisRole::kBroadcast;
  return lists(unmoved) ? AxisRole::kUnmoved : AxisRole::kUnknown;
}

}  // namespace oarlock
