// Paddle's weight files: one combined file, or a file per variable. They hold no names, so reading
// takes the declarations of the program. Tensors point into the mapped files.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "desc/file_group.h"
#include "support/status.h"
#include "support/tensor.h"

namespace oarlock {

struct Weight {
  enum class Kind {
    kDense,
    kSelectedRows,
    kVocab,  // Carried as a u8 tensor of the whole record.
  };

  std::string name;
  Kind kind = Kind::kDense;
  // As declared. kUnknown accepts any record, and a negative dimension any size.
  DType dtype = DType::kUnknown;
  std::vector<int64_t> dims;
  Tensor tensor;
};

// Whether `tensor` agrees with the declaration.
absl::Status CheckFit(const Weight& weight, const Tensor& tensor);

// `weights` may come in any order. `path` is a combined file, or a folder with a file for each.
// Fills in every tensor, or fails naming the file and the weight that does not fit.
absl::Status ReadWeights(const std::string& path, std::span<Weight> weights);

absl::Status WriteCombinedWeights(const std::string& path, std::span<const Weight> weights,
                                  FileGroup& files, FileGroup::Role role = FileGroup::Role::kNamed);
absl::Status WriteWeightsFolder(const std::string& folder, std::span<const Weight> weights,
                                FileGroup& files);

// Fails for a name that would lead out of the folder, such as "../x". Sub-folders are fine.
absl::StatusOr<std::string> WeightPath(const std::string& folder, const std::string& name);

}  // namespace oarlock
