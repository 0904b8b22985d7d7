#include "desc/lod.h"

#include <algorithm>

namespace oarlock {

absl::Status CheckLod(const Tensor& tensor) {
  int64_t items = tensor.dims().empty() ? 1 : tensor.dims()[0];
  for (size_t level = tensor.lod.size(); level-- > 0;) {
    const std::vector<int64_t>& offsets = tensor.lod[level];
    OARLOCK_REQUIRE(!offsets.empty() && offsets.front() == 0 && offsets.back() == items &&
                        std::ranges::is_sorted(offsets),
                    "level ", level,
                    " of the LoD must be offsets (not lengths) that rise from 0 to ", items);
    items = std::ssize(offsets) - 1;
  }
  return absl::OkStatus();
}

}  // namespace oarlock
