#include "passes/layout/images.h"

#include <algorithm>

namespace oarlock::tuning {

bool IsImage(const Value* value) {
  return value && value->type().dense() && value->type().rank() == 4;
}

Value* TransposedFrom(const Value& value, std::span<const int64_t> axes) {
  const Op* op = value.op();
  if (!op || !(op->Is("transpose") || op->Is("transpose2")) || op->Output("Out") != &value) {
    return nullptr;
  }
  return std::ranges::equal(op->attrs().Ints("axis"), axes) ? op->Input("X") : nullptr;
}

}  // namespace oarlock::tuning
