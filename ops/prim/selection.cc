#include "ops/prim/selection.h"

namespace oarlock::tensor_ops {

Selection Selection::Whole(const Dims& dims) {
  Selection selection{dims, Dims(dims.size())};
  // The other dimensions of an empty tensor may have a product that overflows.
  int64_t stride = Product(dims) > 0 ? 1 : 0;
  for (size_t axis = dims.size(); axis-- > 0;) {
    selection.strides[axis] = stride;
    stride *= dims[axis];
  }
  return selection;
}

Selection Selection::Broadcast(const Dims& dims, const Dims& target) {
  const Selection source = Whole(dims);
  Selection selection{target, Dims(target.size())};
  for (size_t i = 1; i <= dims.size() && i <= target.size(); ++i) {
    const size_t axis = dims.size() - i;
    if (dims[axis] != 1) selection.strides[target.size() - i] = source.strides[axis];
  }
  return selection;
}

Selection Selection::Permuted(const std::vector<int64_t>& order) const {
  Selection selection{.offset = offset};
  for (int64_t axis : order) {
    selection.dims.push_back(dims[axis]);
    selection.strides.push_back(strides[axis]);
  }
  return selection;
}

void Selection::Narrow(int axis, int64_t start, int64_t count, int64_t step) {
  if (count > 0) offset += start * strides[axis];
  if (count > 1) strides[axis] *= step;
  dims[axis] = count;
}

std::optional<int64_t> Selection::RunOffset(DType dtype) const {
  if (size() == 0) return 0;
  int64_t run = 1;
  for (size_t axis = dims.size(); axis-- > 0;) {
    if (dims[axis] != 1 && strides[axis] != run) return std::nullopt;
    run *= dims[axis];
  }
  return offset * static_cast<int64_t>(SizeOf(dtype));
}

std::vector<int64_t> RunOffsets(const std::vector<Selection>& selections, DType dtype) {
  std::vector<int64_t> offsets;
  for (const Selection& selection : selections) {
    const std::optional<int64_t> offset = selection.RunOffset(dtype);
    if (!offset) return {};
    offsets.push_back(*offset);
  }
  return offsets;
}

}  // namespace oarlock::tensor_ops
