#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <string>
#include <tuple>

namespace oarlock {

// Constant weights in the layouts that kernels want. The kernels for all sizes of a program share
// one cache, so each weight is laid out once. It must not outlive the weights, which it knows by
// their addresses.
class WeightCache {
 public:
  // Null until the caller sets it. `layout` must tell all that the bytes depend on, but for the
  // elements of the three weights.
  std::shared_ptr<std::byte>& At(std::string layout, const void* weight, const void* bias = nullptr,
                                 const void* scales = nullptr) {
    return entries_[{weight, bias, scales, std::move(layout)}];
  }

 private:
  std::map<std::tuple<const void*, const void*, const void*, std::string>,
           std::shared_ptr<std::byte>>
      entries_;
};

}  // namespace oarlock
