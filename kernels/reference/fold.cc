// reduce, window, scan and sort.
#include <algorithm>
#include <limits>
#include <numeric>

#include "kernels/reference/elements.h"

namespace oarlock::reference {
namespace {

// What folding no elements gives.
template <typename T>
T Neutral(Combine combine, DType dtype) {
  if (combine <= Combine::kMul) return combine == Combine::kMul;
  const bool lowest = combine == Combine::kMax;
  if constexpr (std::is_integral_v<T>) {
    using enum DType;
    if (llvm::is_contained({kBool, kU8, kU16, kU32, kU64}, dtype)) return lowest ? 0 : -1;
    const T largest = std::numeric_limits<int64_t>::max() >> (64 - 8 * SizeOf(dtype));
    return lowest ? -largest - 1 : largest;
  } else {
    return lowest ? -kInf : kInf;
  }
}

// The result has the dimensions `outer`, and each element folds those at `inner` from its own.
struct Grid {
  Dims dims;
  Dims strides;
};

absl::StatusOr<Kernel> Folding(KernelSetup& setup, const Result& out, const Grid& outer,
                               const Grid& inner) {
  const Operand x = setup.In("X");
  const Combine combine = CombineOf(setup);
  return InWidest(out.type.dtype(), [&]<typename T>(T) {
    return Kernel([=](KernelArgs& args) {
      const Loaded<T> elements(args, x);
      const std::vector<int64_t> parts = Offsets(inner.dims, inner.strides);
      const T neutral = Neutral<T>(combine, out.type.dtype());
      return Store<T>(args, out, [&](T* result) {
        for (int64_t start : Offsets(outer.dims, outer.strides)) {
          T total = parts.empty() ? neutral : elements[start];
          for (size_t i = 1; i < parts.size(); ++i)
            total = Combined(combine, total, elements[start + parts[i]]);
          *result++ = total;
        }
      });
    });
  });
}

absl::StatusOr<Kernel> PrepareReduce(KernelSetup& setup, Result out) {
  const Dims dims = setup.Input("X").dims();
  const Dims strides = StridesOf(dims);
  const Dims axes = setup.Ints("axes");
  Grid grids[2];
  for (int axis = 0; axis < std::ssize(dims); ++axis) {
    Grid& grid = grids[llvm::is_contained(axes, axis)];
    grid.dims.push_back(dims[axis]);
    grid.strides.push_back(strides[axis]);
  }
  return Folding(setup, out, grids[0], grids[1]);
}

absl::StatusOr<Kernel> PrepareWindow(KernelSetup& setup, Result out) {
  Grid outer = {out.type.dims(), StridesOf(setup.Input("X").dims())};
  Grid inner = {setup.Ints("sizes"), setup.Ints("dilations")};
  const Dims steps = setup.Ints("strides");
  for (size_t i = 0; i < steps.size(); ++i) {
    int64_t& stride = outer.strides[outer.strides.size() - steps.size() + i];
    inner.strides[i] *= stride;
    stride *= steps[i];
  }
  return Folding(setup, out, outer, inner);
}

absl::StatusOr<Kernel> PrepareScan(KernelSetup& setup, Result out) {
  const Operand x = setup.In("X");
  const Lines lines(x.type.dims(), setup.Int("axis"));
  const Combine combine = CombineOf(setup);
  return InWidest(out.type.dtype(), [&]<typename T>(T) {
    return Kernel([=](KernelArgs& args) {
      const Loaded<T> elements(args, x);
      return Store<T>(args, out, [&](T* result) {
        for (int64_t line = 0; line < lines.count; ++line) {
          for (int64_t i = 0, at = lines.Start(line); i < lines.length; ++i, at += lines.stride)
            result[at] =
                i == 0 ? elements[at] : Combined(combine, result[at - lines.stride], elements[at]);
        }
      });
    });
  });
}

template <typename T>
bool IsLess(T a, T b) {
  if constexpr (std::is_same_v<T, Complex>) {
    return false;  // The shape rule refuses them.
  } else {
    return a < b || (std::isnan(b) && !std::isnan(a));
  }
}

absl::StatusOr<Kernel> PrepareSort(KernelSetup& setup, Result out) {
  const Operand x = setup.In("X");
  const Lines lines(x.type.dims(), setup.Int("axis"));
  const bool descending = setup.Bool("descending");
  return InWidest(x.type.dtype(), [&]<typename T>(T) {
    return Kernel([=](KernelArgs& args) {
      const Loaded<T> elements(args, x);
      std::vector<int64_t> order(lines.length);
      for (int64_t line = 0; line < lines.count; ++line) {
        const int64_t start = lines.Start(line);
        std::iota(order.begin(), order.end(), 0);
        std::ranges::stable_sort(order, [&](int64_t a, int64_t b) {
          if (descending) std::swap(a, b);
          return IsLess(elements[start + a * lines.stride], elements[start + b * lines.stride]);
        });
        for (int64_t i = 0; i < lines.length; ++i)
          args.Out<int64_t>(out)[start + i * lines.stride] = order[i];
      }
      return absl::OkStatus();
    });
  });
}

}  // namespace

OARLOCK_KERNELS {
  RegisterPrimitive("reduce", PrepareReduce);
  RegisterPrimitive("window", PrepareWindow);
  RegisterPrimitive("scan", PrepareScan);
  RegisterPrimitive("sort", PrepareSort);
}

}  // namespace oarlock::reference
