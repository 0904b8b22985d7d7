#pragma once

#include <vector>

#include "ir/op_view.h"

namespace oarlock {

// Where coalesce_tensor puts its members, in elements of `dtype`.
struct CoalescedLayout {
  DType dtype;
  std::vector<Type> members;
  std::vector<int64_t> offsets;  // Empty if a member's size is unknown.
  int64_t size = kDynamic;
};

absl::StatusOr<CoalescedLayout> LayOutCoalesced(const OpView& op);

}  // namespace oarlock
