#include "kernels/reference/elements.h"

namespace oarlock::reference {

void RegisterPrimitive(std::string_view name,
                       std::function<absl::StatusOr<Kernel>(KernelSetup&, Result)> prepare) {
  RegisterKernel(Device::kReference, absl::StrCat("prim.", name),
                 [prepare = std::move(prepare)](KernelSetup& setup) -> absl::StatusOr<Kernel> {
                   const Result out = setup.Out("Out");
                   if (out && out.type.size() != 0) return prepare(setup, out);
                   return Kernel([](KernelArgs&) { return absl::OkStatus(); });
                 });
}

Dims StridesOf(const Dims& dims) {
  Dims strides(dims.size(), 1);
  for (int64_t axis = std::ssize(dims) - 1; axis > 0; --axis)
    strides[axis - 1] = strides[axis] * dims[axis];
  return strides;
}

std::vector<int64_t> Offsets(const Dims& dims, const Dims& strides, int64_t first) {
  if (Product(dims) == 0) return {};
  std::vector<int64_t> offsets = {first};
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    std::vector<int64_t> longer;
    longer.reserve(offsets.size() * dims[axis]);
    for (int64_t offset : offsets) {
      for (int64_t i = 0; i < dims[axis]; ++i) longer.push_back(offset + i * strides[axis]);
    }
    offsets = std::move(longer);
  }
  return offsets;
}

Lines::Lines(const Dims& dims, int64_t axis)
    : length(dims[axis]), stride(Product(dims, axis + 1, std::ssize(dims))) {
  count = Product(dims, 0, axis) * stride;
}

}  // namespace oarlock::reference
