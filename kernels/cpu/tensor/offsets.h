// Reads the offsets that divide an operand's rows into sequences, or boxes among images.
#pragma once

#include <span>
#include <vector>

#include "kernels/kernel.h"

namespace oarlock::tensor_ops {

using Offsets = std::span<const int64_t>;

inline int64_t SequenceCount(Offsets offsets) { return std::ssize(offsets) - 1; }

// They must rise from 0 to `total`.
absl::Status CheckOffsets(Offsets offsets, int64_t total);

// The innermost level of the operand's LoD, checked.
absl::StatusOr<Offsets> RowOffsets(const KernelArgs& args, const Operand& operand);

// From the integers in `counts` if that is present, and otherwise from the LoD of `rows`.
absl::StatusOr<std::vector<int64_t>> CountedOffsets(const KernelArgs& args, const Operand& rows,
                                                    const Operand& counts);

// Sizes a vector of i32 or i64, if it is present, and writes the length of each sequence.
absl::Status WriteLengths(KernelArgs& args, const Result& result, Offsets offsets);

}  // namespace oarlock::tensor_ops
