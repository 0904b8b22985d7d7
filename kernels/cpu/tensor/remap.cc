#include "kernels/cpu/tensor/remap.h"

#include <algorithm>

#include "kernels/cpu/tensor/simd.h"
#include "support/threads.h"

namespace oarlock::tensor_ops {
namespace {

class Remap {
 public:
  Remap(DType dtype, const Dims& dims, const std::vector<AxisTable>& tables, double padding)
      : element_bytes_(static_cast<int64_t>(SizeOf(dtype))),
        padding_(Tensor::FromDoubles(dtype, {}, {&padding, 1})) {
    // Axes without a table join their neighbours: at the end they are the block that is moved.
    size_t end = dims.size();
    while (end > 0 && tables[end - 1].empty()) --end;
    block_bytes_ = Product(dims, end, dims.size()) * element_bytes_;
    int64_t source_step = block_bytes_;
    int64_t target_step = block_bytes_;
    for (size_t i = end; i-- > 0;) {
      const int64_t length = tables[i].empty() ? dims[i] : std::ssize(tables[i]);
      if (tables[i].empty() && axes_.front().table.empty()) {
        axes_.front().length *= length;
      } else if (length != 1 || !tables[i].empty()) {
        axes_.insert(axes_.begin(), {tables[i], length, source_step, target_step});
      }
      source_step *= dims[i];
      target_step *= length;
    }
    if (axes_.empty()) axes_.push_back({{0}, 1, block_bytes_, block_bytes_});
    FindRun(axes_.back().table);
  }

  void Copy(const std::byte* source, std::byte* target) const {
    if (axes_.size() == 1) return CopyRow(source, target);
    ParallelFor(axes_[0].length, GrainFor(axes_[0].target_step),
                [&](int64_t begin, int64_t end, int) { CopyAxis(0, begin, end, source, target); });
  }

  // The reverse: adds each element of `result` to the one of `operand` that it would copy.
  void Add(Adder add, const std::byte* result, std::byte* operand, size_t depth = 0) const {
    if (depth == axes_.size()) return add(operand, 1, result, 1, block_bytes_ / element_bytes_);
    const Axis& axis = axes_[depth];
    for (int64_t i = 0; i < axis.length; ++i) {
      if (axis.Source(i) == kPadding) continue;
      Add(add, result + i * axis.target_step, operand + axis.Source(i) * axis.source_step,
          depth + 1);
    }
  }

 private:
  struct Axis {
    int64_t Source(int64_t i) const { return table.empty() ? i : table[i]; }

    AxisTable table;
    int64_t length;
    int64_t source_step;  // In bytes.
    int64_t target_step;
  };

  // The longest stretch of a row that is one copy, as the inside of a padded row.
  void FindRun(const AxisTable& table) {
    for (int64_t begin = 0, end = 1; end <= std::ssize(table); ++end) {
      if (end < std::ssize(table) && table[begin] != kPadding && table[end] == table[end - 1] + 1) {
        continue;
      }
      if (table[begin] != kPadding && end - begin > run_end_ - run_begin_) {
        run_begin_ = begin;
        run_end_ = end;
      }
      begin = end;
    }
    gathers_ = block_bytes_ == 4 && 2 * (run_end_ - run_begin_) < std::ssize(table) &&
               std::ranges::find(table, kPadding) == table.end();
  }

  void Pad(std::byte* target, int64_t bytes) const {
    FillElements(target, bytes / element_bytes_, padding_.data(), element_bytes_);
  }

  void CopyRow(const std::byte* source, std::byte* target) const {
    const AxisTable& table = axes_.back().table;
    if (gathers_) {
      return Gather32(reinterpret_cast<const uint32_t*>(source), table.data(),
                      reinterpret_cast<uint32_t*>(target), std::ssize(table));
    }
    for (int64_t i = 0; i < std::ssize(table);) {
      const int64_t count = i == run_begin_ && run_end_ > i ? run_end_ - i : 1;
      if (table[i] == kPadding) {
        Pad(target + i * block_bytes_, block_bytes_);
      } else {
        std::memcpy(target + i * block_bytes_, source + table[i] * block_bytes_,
                    count * block_bytes_);
      }
      i += count;
    }
  }

  void CopyAxis(size_t depth, int64_t begin, int64_t end, const std::byte* source,
                std::byte* target) const {
    const Axis& axis = axes_[depth];
    for (int64_t i = begin; i < end; ++i) {
      std::byte* to = target + i * axis.target_step;
      if (axis.Source(i) == kPadding) {
        Pad(to, axis.target_step);
      } else if (i > begin && axis.Source(i) == axis.Source(i - 1)) {
        std::memcpy(to, to - axis.target_step, axis.target_step);
      } else if (depth + 2 == axes_.size()) {
        CopyRow(source + axis.Source(i) * axis.source_step, to);
      } else {
        CopyAxis(depth + 1, 0, axes_[depth + 1].length, source + axis.Source(i) * axis.source_step,
                 to);
      }
    }
  }

  int64_t element_bytes_;
  Tensor padding_;
  int64_t block_bytes_;
  std::vector<Axis> axes_;  // The last has a table.
  int64_t run_begin_ = 0;
  int64_t run_end_ = 0;
  bool gathers_ = false;
};

}  // namespace

absl::StatusOr<Kernel> Remapping(const Operand& x, const Result& out, const Dims& dims,
                                 const std::vector<AxisTable>& tables, double padding) {
  return Kernel([x, out, remap = Remap(x.type.dtype(), dims, tables, padding)](KernelArgs& args) {
    remap.Copy(args.In(x), args.Out(out));
    return absl::OkStatus();
  });
}

absl::StatusOr<Kernel> RemappingGradient(const Operand& out_grad, const Result& x_grad,
                                         const Dims& dims, const std::vector<AxisTable>& tables) {
  OARLOCK_ASSIGN_OR_RETURN(const Adder add, AdderFor(x_grad.type.dtype()));
  return Kernel([=, remap = Remap(x_grad.type.dtype(), dims, tables, 0)](KernelArgs& args) {
    FillZeros(args.Out(x_grad), x_grad.type.byte_size());
    if (out_grad.type.size() > 0) remap.Add(add, args.In(out_grad), args.Out(x_grad));
    return absl::OkStatus();
  });
}

absl::Status RequireShortAxis(Dim length) {
  if (length <= INT32_MAX) return absl::OkStatus();
  return Unsupported("an axis of length ", length, " is too long");
}

}  // namespace oarlock::tensor_ops
