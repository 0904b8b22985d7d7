// Kernels that order elements. They sort integer keys, so one sort serves every element type.
// NaN is the greatest value, and equal values keep their order.
#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "kernels/cpu/tensor/common.h"
#include "kernels/cpu/threads.h"

namespace oarlock::tensor_ops {
namespace {

using KeyReader = int64_t (*)(const std::byte* elements, int64_t index);

template <typename T>
int64_t KeyOf(const std::byte* elements, int64_t index) {
  const T value = reinterpret_cast<const T*>(elements)[index];
  if constexpr (std::is_integral_v<T>) {
    return value;
  } else {
    if (std::isnan(value)) return INT64_MAX;
    const auto magnitude = std::bit_cast<int64_t>(static_cast<double>(std::abs(value)));
    return value < 0 ? -magnitude : magnitude;
  }
}

absl::StatusOr<KeyReader> KeyReaderFor(DType dtype) {
  if (dtype == DType::kF32) return KeyOf<float>;
  if (dtype == DType::kF64) return KeyOf<double>;
  if (dtype == DType::kI32) return KeyOf<int32_t>;
  if (dtype == DType::kI64) return KeyOf<int64_t>;
  return Unsupported("elements of type ", dtype, " are not supported");
}

// A tensor as [outer, length, inner].
struct Lanes {
  Lanes(const Dims& dims, int axis)
      : outer(Product(dims, 0, axis)),
        length(dims[axis]),
        inner(Product(dims, axis + 1, dims.size())) {}

  int64_t count() const { return outer * inner; }
  int64_t At(int64_t lane, int64_t i) const {
    return (lane / inner * length + i) * inner + lane % inner;
  }

  int64_t outer;
  int64_t length;
  int64_t inner;
};

absl::StatusOr<Kernel> PrepareRanking(KernelSetup& setup) {
  using Entry = std::pair<int64_t, int64_t>;  // A key and its position.
  const Operand x = setup.In("X");
  const Result out = setup.Out("Out");
  const Result indices = setup.Out("Indices");
  OARLOCK_ASSIGN_OR_RETURN(const KeyReader key_of, KeyReaderFor(x.type.dtype()));
  const Dims dims = x.type.rank() == 0 ? Dims{1} : x.type.dims();
  const int axis = *NormalizeAxis(setup.Find("axis") ? setup.Int("axis") : -1, dims.size());
  const Lanes source(dims, axis);
  Lanes target = source;
  if (setup.type() != "argsort" && x.type.rank() > 0) target.length = *setup.IntFrom("k", "K");
  const bool descending =
      setup.type() == "top_k" || setup.Bool(setup.type() == "argsort" ? "descending" : "largest");
  const int64_t workspace = setup.ReserveWorkspace(ThreadCount() * source.length * sizeof(Entry));
  return Kernel([=](KernelArgs& args) {
    const int64_t size = ElementBytes(x.type);
    ParallelFor(source.count(), GrainFor(64 * source.length),
                [&](int64_t begin, int64_t end, int thread) {
                  Entry* entries = args.workspace<Entry>(workspace) + thread * source.length;
                  for (int64_t lane = begin; lane < end; ++lane) {
                    const int64_t first = source.At(lane, 0);
                    for (int64_t i = 0; i < source.length; ++i) {
                      const int64_t key = key_of(args.In(x), first + i * source.inner);
                      entries[i] = {descending ? ~key : key, i};
                    }
                    if (target.length * 8 < source.length) {
                      std::partial_sort(entries, entries + target.length, entries + source.length);
                    } else {
                      std::sort(entries, entries + source.length);
                    }
                    for (int64_t i = 0; i < target.length; ++i) {
                      const int64_t position = entries[i].second;
                      if (indices) args.Out<int64_t>(indices)[target.At(lane, i)] = position;
                      if (!out) continue;
                      CopyBytes(args.Out(out) + target.At(lane, i) * size,
                                args.In(x) + (first + position * source.inner) * size, size);
                    }
                  }
                });
    return absl::OkStatus();
  });
}

absl::Status WriteIntegers(KernelArgs& args, const Result& result,
                           const std::vector<int64_t>& values) {
  if (!result) return absl::OkStatus();
  if (!result.type.IsStatic()) OARLOCK_RETURN_IF_ERROR(args.Allocate(result, {std::ssize(values)}));
  ConvertElements(DType::kI64, values.data(), result.type.dtype(), args.Out(result),
                  std::ssize(values));
  return absl::OkStatus();
}

// Compares whole slices along the axis. The older form keeps them in order of first appearance.
absl::StatusOr<Kernel> PrepareUnique(KernelSetup& setup) {
  const Operand x = setup.In("X");
  const Result out = setup.Out("Out");
  const Result first_out = setup.Out("Indices");
  const Result inverse_out = setup.Out("Index");
  const Result counts_out = setup.Out("Counts");
  OARLOCK_ASSIGN_OR_RETURN(const KeyReader key_of, KeyReaderFor(x.type.dtype()));
  const Dims axes = setup.Ints("axis");
  const Dims dims = axes.empty() ? Dims{x.type.size()} : x.type.dims();
  const int axis = axes.empty() ? 0 : *NormalizeAxis(axes[0], dims.size());
  const Lanes source(dims, axis);
  const bool sorted = setup.Bool("is_sorted");
  return Kernel([=](KernelArgs& args) -> absl::Status {
    const auto less = [&](int64_t a, int64_t b) {
      for (int64_t lane = 0; lane < source.count(); ++lane) {
        const int64_t left = key_of(args.In(x), source.At(lane, a));
        const int64_t right = key_of(args.In(x), source.At(lane, b));
        if (left != right) return left < right;
      }
      return false;
    };
    std::vector<int64_t> order(source.length);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, less);
    std::vector<int64_t> firsts;
    std::vector<int64_t> inverse(source.length);
    for (int64_t i : order) {
      if (firsts.empty() || less(firsts.back(), i)) firsts.push_back(i);
      inverse[i] = firsts.back();
    }
    if (!sorted) std::ranges::sort(firsts);
    std::vector<int64_t>& group_of_first = order;
    for (int64_t group = 0; group < std::ssize(firsts); ++group)
      group_of_first[firsts[group]] = group;
    std::vector<int64_t> counts(firsts.size());
    for (int64_t& group : inverse) ++counts[group = group_of_first[group]];

    Dims out_dims = dims;
    out_dims[axis] = std::ssize(firsts);
    const Lanes target(out_dims, axis);
    const int64_t size = ElementBytes(x.type);
    OARLOCK_RETURN_IF_ERROR(args.Allocate(out, out_dims));
    for (int64_t lane = 0; out && lane < source.count(); ++lane) {
      for (int64_t i = 0; i < target.length; ++i) {
        CopyBytes(args.Out(out) + target.At(lane, i) * size,
                  args.In(x) + source.At(lane, firsts[i]) * size, size);
      }
    }
    OARLOCK_RETURN_IF_ERROR(WriteIntegers(args, first_out, firsts));
    OARLOCK_RETURN_IF_ERROR(WriteIntegers(args, inverse_out, inverse));
    return WriteIntegers(args, counts_out, counts);
  });
}

absl::StatusOr<Kernel> PrepareSearch(KernelSetup& setup, const Result& out) {
  const Operand sequences = setup.In("SortedSequence");
  const Operand values = setup.In("Values");
  OARLOCK_ASSIGN_OR_RETURN(const KeyReader key_of, KeyReaderFor(values.type.dtype()));
  const int64_t length = sequences.type.dim(-1);
  const int64_t per_sequence =
      sequences.type.rank() == 1 ? values.type.size() : values.type.dim(-1);
  const bool right = setup.Bool("right");
  return Kernel([=](KernelArgs& args) {
    for (int64_t i = 0; i < values.type.size(); ++i) {
      const int64_t key = key_of(args.In(values), i);
      int64_t low = 0;
      for (int64_t high = length; low < high;) {
        const int64_t middle = std::midpoint(low, high);
        const int64_t probe = key_of(args.In(sequences), i / per_sequence * length + middle);
        if (probe < key || (right && probe == key)) {
          low = middle + 1;
        } else {
          high = middle;
        }
      }
      ConvertElements(DType::kI64, &low, out.type.dtype(),
                      args.Out(out) + i * ElementBytes(out.type), 1);
    }
    return absl::OkStatus();
  });
}

}  // namespace

OARLOCK_KERNELS {
  RegisterAll("top_k top_k_v2 argsort", PrepareRanking);
  RegisterAll("unique", PrepareUnique);
  RegisterSingle("searchsorted", "Out", PrepareSearch);
}

}  // namespace oarlock::tensor_ops
