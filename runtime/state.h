#pragma once

#include <map>
#include <string>
#include <unordered_map>

#include "runtime/cell.h"
#include "support/tensor.h"

namespace oarlock {

// The persistables of a session, which all its plans share.
struct StateStore {
  struct Entry {
    // The tensor itself, if it lies there and has no gaps.
    Tensor OnHost(const Memory& memory) const {
      if (!growing || growing->growth.runs == 1) return memory.Bring(tensor, on_device, false);
      Tensor dense(tensor.dtype(), tensor.dims());
      const int64_t bytes = dense.byte_size() / growing->growth.runs;
      CopyRuns(dense.mutable_data(), bytes, tensor.data(), growing->growth.pitch,
               growing->growth.runs, bytes);
      return dense;
    }

    Tensor tensor;
    bool writable = false;  // It is our own memory, not the caller's weight.
    bool on_device = false;
    ChunkRef growing = nullptr;  // If steps append to it: where it lies, which may be with gaps.
  };

  std::map<std::string, Entry, std::less<>> entries;
};

}  // namespace oarlock
