#pragma once

#include <span>
#include <string>
#include <vector>

#include "driver/load.h"

namespace oarlock {

// Reads what --input names, fitted to the program's inputs. The files together are one batch, and
// each array file of a folder is one.
absl::StatusOr<std::vector<Batch>> ReadBatches(std::span<const std::string> arguments,
                                               const Graph& graph, const Notes& note);

}  // namespace oarlock
