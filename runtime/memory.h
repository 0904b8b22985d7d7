// Bytes on the host or on the device.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "kernels/kernel.h"
#include "support/tensor.h"

namespace oarlock {

// The same tensor, with its elements somewhere else.
Tensor Over(const Tensor& tensor, std::shared_ptr<const std::byte> elements);

class Memory {
 public:
  // Without a stream there is no device.
  explicit Memory(Stream* stream) : stream(stream) {}

  std::shared_ptr<std::byte> Reserve(int64_t bytes, bool on_device) const;
  void Copy(void* target, bool target_on_device, const void* source, bool source_on_device,
            int64_t bytes) const;
  // The same tensor if it is on that side already.
  Tensor Bring(const Tensor& tensor, bool from_device, bool to_device) const;
  // All bits set is a NaN in every float type, and -1 as an index.
  void Poison(void* data, bool on_device, int64_t bytes) const;
  // The first failure of the device's work so far.
  absl::Status status() const;

  Stream* const stream;
};

}  // namespace oarlock
