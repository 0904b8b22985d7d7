#include "kernels/cpu/tensor/offsets.h"

#include <algorithm>

#include "kernels/cpu/tensor/common.h"

namespace oarlock::tensor_ops {

absl::Status CheckOffsets(Offsets offsets, int64_t total) {
  OARLOCK_REQUIRE(!offsets.empty() && offsets.front() == 0 && offsets.back() == total &&
                      std::ranges::is_sorted(offsets),
                  "sequence offsets must rise from 0 to ", total);
  return absl::OkStatus();
}

absl::StatusOr<Offsets> RowOffsets(const KernelArgs& args, const Operand& operand) {
  const Lod& lod = args.lod(operand);
  OARLOCK_REQUIRE(!lod.empty() && operand.type.rank() > 0, "the operand ", operand.type,
                  " has no sequence offsets (those of an input x are the array x.lod0)");
  OARLOCK_RETURN_IF_ERROR(CheckOffsets(lod.back(), operand.type.dim(0)));
  return Offsets(lod.back());
}

absl::StatusOr<std::vector<int64_t>> CountedOffsets(const KernelArgs& args, const Operand& rows,
                                                    const Operand& counts) {
  if (!counts) {
    OARLOCK_ASSIGN_OR_RETURN(const Offsets offsets, RowOffsets(args, rows));
    return std::vector(offsets.begin(), offsets.end());
  }
  const Integers lengths(args, counts);
  std::vector<int64_t> offsets = {0};
  for (int64_t i = 0; i < counts.type.size(); ++i) offsets.push_back(offsets.back() + lengths[i]);
  OARLOCK_REQUIRE(CheckOffsets(offsets, rows.type.dim(0)).ok(),
                  "the counts of boxes do not add up to ", rows.type.dim(0));
  return offsets;
}

absl::Status WriteLengths(KernelArgs& args, const Result& result, Offsets offsets) {
  if (!result) return absl::OkStatus();
  OARLOCK_RETURN_IF_ERROR(args.Allocate(result, {SequenceCount(offsets)}));
  for (int64_t i = 0; i < SequenceCount(offsets); ++i) {
    const int64_t length = offsets[i + 1] - offsets[i];
    ConvertElements(DType::kI64, &length, result.type.dtype(),
                    args.Out(result) + i * ElementBytes(result.type), 1);
  }
  return absl::OkStatus();
}

}  // namespace oarlock::tensor_ops
