// cuDNN's descriptors, as the stand-in keeps them.
#pragma once

#include <cudnn.h>

#include <cstring>
#include <map>
#include <vector>

#include "tests/cuda/host/device.h"

namespace oarlock::host_cuda {

struct Descriptor {
  template <typename T>
  std::vector<T> All(cudnnBackendAttributeName_t name) const {
    const auto found = attributes.find(name);
    if (found == attributes.end()) return {};
    std::vector<T> values(found->second.size() / sizeof(T));
    std::memcpy(static_cast<void*>(values.data()), found->second.data(), found->second.size());
    return values;
  }
  template <typename T = const Descriptor*>
  T One(cudnnBackendAttributeName_t name) const {
    const std::vector<T> values = All<T>(name);
    Demand(values.size() == 1, "an attribute that cuDNN needs is set");
    return values[0];
  }

  cudnnBackendDescriptorType_t type;
  cudnnBackendDescriptor_t real = nullptr;  // For those that cuDNN can check without a GPU.
  std::map<cudnnBackendAttributeName_t, std::vector<std::byte>> attributes;
  int engine = -1;
};

// Puts the graph's operations on the stream, for arrays by the ids of their tensors. Returns
// whether they are f32.
bool EnqueueOperations(const Descriptor& graph, const std::map<int64_t, void*>& arrays,
                       const Array& workspace);

}  // namespace oarlock::host_cuda
