// Kernels that order elements. They sort integer keys, so one sort serves every element type.
// NaN is the greatest value, and equal values keep their order.
#include <algorithm>
#include <bit>
#include <cmath>

#include "kernels/cpu/tensor/common.h"
#include "support/threads.h"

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
  const int axis = *NormalizeAxis(setup.type() == "top_k" ? -1 : setup.Int("axis"), dims.size());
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

}  // namespace

OARLOCK_KERNELS { RegisterAll("top_k top_k_v2 argsort", PrepareRanking); }

}  // namespace oarlock::tensor_ops
