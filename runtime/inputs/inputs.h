// What a user gives a program, made to fit its declarations.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "ir/graph.h"
#include "support/status.h"
#include "support/tensor.h"

namespace oarlock {

struct NamedShape {
  std::string name;  // May be empty if the program has one input.
  Dims dims;
};

// Each is "x=1,3,224,224", "x=[1, 3]", "x=" for a scalar, or only the numbers.
absl::StatusOr<std::vector<NamedShape>> ParseShapes(std::span<const std::string> texts);

// The full shape of each of ProgramInputs. An unknown dimension that `given` does not fix is
// `batch` on the first axis, 64 on the last two of an image, and otherwise 8, or else the nearest
// size that the ops take; `notes` says so.
absl::StatusOr<std::vector<NamedShape>> InputShapes(const Graph& graph,
                                                    std::span<const NamedShape> given,
                                                    std::vector<std::string>* notes = nullptr,
                                                    int64_t batch = 1);

// One tensor for each of `inputs`, of its element type. Numbers are converted unless an
// integer would change, and arrays that are no input are left out; `notes` says so. All inputs that
// are missing are named at once.
absl::StatusOr<std::vector<NamedTensor>> FitInputs(std::span<Value* const> inputs,
                                                   std::span<const NamedTensor> given,
                                                   std::vector<std::string>* notes = nullptr);

}  // namespace oarlock
