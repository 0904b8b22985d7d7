// A back end is a device with its kernels. Code outside kernels/ finds one by the name that the
// user gave, and asks it here for all that differs between them. Its kernels register themselves
// (kernels/kernel.h), and kernels/prepare.h chooses among them.
#pragma once

#include <memory>
#include <span>
#include <string_view>

#include "kernels/kernel.h"
#include "kernels/stream.h"

namespace oarlock {

struct Backend {
  Device device;
  std::string_view name;  // As in --device.
  // What `run` and `plan` apply by default, to a program without a backward part and with one.
  std::string_view pipeline;
  std::string_view training_pipeline;

  // The rest is for a back end with memory of its own. Its ops are chosen by the pass
  // place-on-NAME, and the others run on the default back end.

  // The error says what the machine lacks. `tf32` lets products round their operands to 10 bits.
  absl::StatusOr<std::unique_ptr<Stream>> (*open)(bool tf32) = nullptr;
  // A stream that needs no device, and only counts its work. It is for kernels that were prepared
  // without one, and never looks at an address.
  std::unique_ptr<Stream> (*open_dry)() = nullptr;
  bool (*holds)(DType) = nullptr;
  std::string_view libraries;  // Whose workspace only an open stream can tell.

  bool has_own_memory() const { return open != nullptr; }
};

std::span<const Backend* const> AllBackends();  // The default first.
const Backend& BackendOf(Device device);
const Backend* FindBackend(std::string_view name);
// The one that computes each op from its body, and so can judge the others.
const Backend& ReferenceBackend();

}  // namespace oarlock
