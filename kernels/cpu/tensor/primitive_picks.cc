// prim.gather and prim.scatter.
#include <algorithm>

#include "kernels/cpu/tensor/common.h"
#include "ops/prim/prim.h"
#include "support/threads.h"

namespace oarlock::tensor_ops {
namespace {

// X as [outer, rows, run]. Each batch has `count` picks, and each pick is a row.
class PickedRows {
 public:
  explicit PickedRows(KernelSetup& setup) : indices_(setup.Ins("Indices")) {
    const Dims& dims = setup.Input("X").dims();
    const int64_t axis = setup.Int("axis");
    const int64_t end = axis + std::ssize(indices_);
    const Type index = indices_[0].type;
    lengths_.assign(dims.begin() + axis, dims.begin() + end);
    outer = Product(dims, 0, axis);
    run = Product(dims, end, std::ssize(dims));
    count = Product(index.dims(), setup.Int("batch"), index.rank());
    rows_ = Product(lengths_);
    per_batch_ = Product(dims, setup.Int("batch"), axis);
    located_ = setup.ReserveWorkspace(index.size() * int64_t{sizeof(int64_t)});
  }

  bool Supported() const {
    return std::ranges::all_of(indices_, [](const Operand& index) {
      return index.type.dtype() == DType::kI32 || index.type.dtype() == DType::kI64;
    });
  }

  absl::Status Locate(const KernelArgs& args) const {
    auto* located = args.workspace<int64_t>(located_);
    for (size_t k = 0; k < indices_.size(); ++k) {
      const Integers index(args, indices_[k]);
      for (int64_t i = 0, size = indices_[k].type.size(), length = lengths_[k]; i < size; ++i) {
        OARLOCK_REQUIRE(index[i] >= 0 && index[i] < length, "the index ", index[i],
                        " is out of range for an axis of length ", length);
        located[i] = (k == 0 ? 0 : located[i] * length) + index[i];
      }
    }
    return absl::OkStatus();
  }

  // Calls `visit(element of X, element of the picks)` with the start of each run.
  template <typename Visit>
  void ForRuns(const KernelArgs& args, int64_t begin, int64_t end, Visit visit) const {
    for (int64_t plane = begin / std::max<int64_t>(count, 1), next = begin; next < end; ++plane) {
      const int64_t* located = args.workspace<int64_t>(located_) + plane / per_batch_ * count;
      for (const int64_t last = std::min(end, (plane + 1) * count); next < last; ++next)
        visit((plane * rows_ + located[next - plane * count]) * run, next * run);
    }
  }

  int64_t outer;
  int64_t run;
  int64_t count;

 private:
  std::vector<Operand> indices_;
  Dims lengths_;
  int64_t rows_;
  int64_t per_batch_;  // Planes of X that share their picks.
  int64_t located_;
};

absl::StatusOr<Kernel> PrepareGather(KernelSetup& setup, const Result& out) {
  const PickedRows rows(setup);
  if (!rows.Supported()) return Unsupported("indices must be i32 or i64");
  return Kernel([=, x = setup.In("X"), width = ElementBytes(out.type)](KernelArgs& args) {
    OARLOCK_RETURN_IF_ERROR(rows.Locate(args));
    const int64_t bytes = rows.run * width;
    ParallelFor(rows.outer * rows.count, GrainFor(bytes), [&](int64_t begin, int64_t end, int) {
      const auto copy = [&, source = args.In(x), target = args.Out(out)](auto size) {
        rows.ForRuns(args, begin, end, [&](int64_t from, int64_t to) {
          std::memcpy(target + to * width, source + from * width, size);
        });
      };
      bytes == 4 ? copy(std::integral_constant<size_t, 4>()) : copy(bytes);
    });
    return absl::OkStatus();
  });
}

absl::StatusOr<Kernel> PrepareScatter(KernelSetup& setup, const Result& out) {
  const PickedRows rows(setup);
  const Combine combine = CombineOf(setup);
  if (!rows.Supported() || (combine != Combine::kAdd && combine != Combine::kSet))
    return Unsupported("it only adds and sets, by indices of i32 or i64");
  Adder add = nullptr;
  if (combine == Combine::kAdd) {
    OARLOCK_ASSIGN_OR_RETURN(add, AdderFor(out.type.dtype()));
  }
  return Kernel([=, x = setup.In("X"), updates = setup.In("Updates"),
                 width = ElementBytes(out.type)](KernelArgs& args) {
    OARLOCK_RETURN_IF_ERROR(rows.Locate(args));
    CopyBytes(args.Out(out), args.In(x), out.type.byte_size());
    rows.ForRuns(args, 0, rows.outer * rows.count, [&](int64_t to, int64_t from) {
      std::byte* target = args.Out(out) + to * width;
      const std::byte* source = args.In(updates) + from * width;
      add ? add(target, 1, source, 1, rows.run) : CopyBytes(target, source, rows.run * width);
    });
    return absl::OkStatus();
  });
}

}  // namespace

OARLOCK_KERNELS {
  RegisterSingle("prim.gather", "Out", PrepareGather);
  RegisterSingle("prim.scatter", "Out", PrepareScatter);
}

}  // namespace oarlock::tensor_ops
