// Compiles each kernel once. Its image is kept on disk, by a hash of all that decides it.
#pragma once

#include <memory>
#include <string>

#include "kernels/cuda/driver.h"
#include "support/status.h"

namespace oarlock::cuda {

absl::StatusOr<std::unique_ptr<Function>> MakeFunction(Driver& driver, const std::string& source);

}  // namespace oarlock::cuda
