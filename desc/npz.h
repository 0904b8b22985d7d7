// Named arrays in NumPy's files. The sequence offsets of `x` are the arrays `x.lod0`, `x.lod1`.
// Errors name the path.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "desc/file_group.h"
#include "support/status.h"
#include "support/tensor.h"

namespace oarlock {

absl::StatusOr<Tensor> ReadNpy(const std::string& path);
absl::Status WriteNpy(const std::string& path, const Tensor& tensor, FileGroup& files);

// In the order of the file, with offsets attached.
absl::StatusOr<std::vector<NamedTensor>> ReadNpz(const std::string& path);
// A name that repeats is written once. Equal arrays give equal files.
absl::Status WriteNpz(const std::string& path, std::span<const NamedTensor> arrays,
                      FileGroup& files);

// Moves each `x.lodN` into the LoD of `x`, and checks it.
absl::Status AttachLod(std::vector<NamedTensor>& arrays);

}  // namespace oarlock
