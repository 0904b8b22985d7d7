#include "kernels/elementwise/selected_rows.h"

#include <algorithm>

namespace oarlock::elementwise {
namespace {

template <typename T>
void AddRow(const std::byte* row, const std::byte* factor, std::byte* target, int64_t width) {
  const T weight = factor ? *reinterpret_cast<const T*>(factor) : 1;
  for (int64_t i = 0; i < width; ++i) {
    reinterpret_cast<T*>(target)[i] += weight * reinterpret_cast<const T*>(row)[i];
  }
}

using RowAdder = decltype(&AddRow<float>);

absl::StatusOr<RowAdder> AdderFor(DType dtype) {
  if (dtype == DType::kF32) return AddRow<float>;
  if (dtype == DType::kF64) return AddRow<double>;
  return Unsupported("SelectedRows of ", dtype, " are not supported");
}

int64_t WidthOf(Type type) { return Product(type.dims(), 1, type.rank()); }

absl::StatusOr<const Rows*> RowsOf(const KernelArgs& args, const Operand& sparse) {
  const Rows* rows = args.rows(sparse);
  OARLOCK_REQUIRE(rows && std::ssize(rows->ids) <= sparse.type.dim(0), sparse.type,
                  " has more ids than rows");
  return rows;
}

}  // namespace

absl::StatusOr<Kernel> AddRows(const Operand& sparse, const Place& target, const Place& factor) {
  OARLOCK_ASSIGN_OR_RETURN(const RowAdder add, AdderFor(sparse.type.dtype()));
  OARLOCK_REQUIRE(target.dtype == sparse.type.dtype(), "cannot add ", sparse.type, " to ",
                  target.dtype);
  const int64_t width = WidthOf(sparse.type);
  const auto row_bytes = static_cast<int64_t>(width * SizeOf(target.dtype));
  const int64_t height = target.dims[0];
  return Kernel([=](KernelArgs& args) -> absl::Status {
    OARLOCK_ASSIGN_OR_RETURN(const Rows* rows, RowsOf(args, sparse));
    const std::byte* row = args.In(sparse);
    for (int64_t id : rows->ids) {
      OARLOCK_REQUIRE(id >= 0 && id < height, "row ", id, " is out of range for ", height, " rows");
      add(row, factor.Address(args), target.Address(args) + id * row_bytes, width);
      row += row_bytes;
    }
    return absl::OkStatus();
  });
}

absl::StatusOr<Kernel> SumOfRows(const std::vector<Operand>& terms, const Result& out) {
  OARLOCK_ASSIGN_OR_RETURN(const RowAdder add, AdderFor(out.type.dtype()));
  const int64_t width = WidthOf(out.type);
  const auto row_bytes = static_cast<int64_t>(width * SizeOf(out.type.dtype()));
  return Kernel([=](KernelArgs& args) -> absl::Status {
    Rows sum;
    for (const Operand& term : terms) {
      OARLOCK_ASSIGN_OR_RETURN(const Rows* rows, RowsOf(args, term));
      sum.ids.insert(sum.ids.end(), rows->ids.begin(), rows->ids.end());
      sum.height = rows->height;
    }
    // Paddle sorts the rows only if some have to be merged.
    std::vector<int64_t> sorted = sum.ids;
    std::ranges::sort(sorted);
    sorted.erase(std::ranges::unique(sorted).begin(), sorted.end());
    const bool merges = sorted.size() != sum.ids.size();
    if (merges) sum.ids = std::move(sorted);

    Dims dims = out.type.dims();
    dims[0] = std::ssize(sum.ids);
    OARLOCK_RETURN_IF_ERROR(args.Allocate(out, dims));
    std::fill_n(args.Out(out), dims[0] * row_bytes, std::byte{0});
    int64_t next = 0;
    for (const Operand& term : terms) {
      const std::byte* row = args.In(term);
      for (int64_t id : args.rows(term)->ids) {
        const int64_t at =
            merges ? std::ranges::lower_bound(sum.ids, id) - sum.ids.begin() : next++;
        add(row, nullptr, args.Out(out) + at * row_bytes, width);
        row += row_bytes;
      }
    }
    args.SetRows(out, std::move(sum));
    return absl::OkStatus();
  });
}

}  // namespace oarlock::elementwise
