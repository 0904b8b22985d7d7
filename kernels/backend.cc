#include "kernels/backend.h"

#include <algorithm>

namespace oarlock {

// Each is defined in its own folder.
extern const Backend kCpuBackend;
extern const Backend kCudaBackend;
extern const Backend kReferenceBackend;

std::span<const Backend* const> AllBackends() {
  static constexpr const Backend* kAll[] = {&kCpuBackend, &kCudaBackend, &kReferenceBackend};
  return kAll;
}

const Backend& BackendOf(Device device) {
  return **std::ranges::find(AllBackends(), device, &Backend::device);
}

const Backend* FindBackend(std::string_view name) {
  const auto found = std::ranges::find(AllBackends(), name, &Backend::name);
  return found == AllBackends().end() ? nullptr : *found;
}

const Backend& ReferenceBackend() { return kReferenceBackend; }

}  // namespace oarlock
