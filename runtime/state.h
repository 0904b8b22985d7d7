#pragma once

#include <map>
#include <string>
#include <unordered_map>

#include "support/tensor.h"

namespace oarlock {

// The persistables of a session, which all its plans share.
struct StateStore {
  struct Entry {
    Tensor tensor;
    bool writable = false;  // It is our own memory, not the caller's weight.
    bool on_device = false;
  };

  std::map<std::string, Entry, std::less<>> entries;
  // The given weights by address. One is aligned, by a copy if need be, when a plan first needs it.
  std::unordered_map<const std::byte*, Tensor> constants;
  std::unordered_map<const std::byte*, Tensor> device_constants;  // By the same addresses.
};

}  // namespace oarlock
