// Ops that walk along one axis in order: running sums and products, and the place of an extreme.
#include <limits>

#include "ir/ops/reduce.h"
#include "kernels/cpu/elementwise/builder.h"
#include "kernels/cpu/threads.h"

namespace oarlock::elementwise {
namespace {

// `place` in the type that the kernel computes in.
Place Widened(KernelBuilder& kernel, const Place& place) {
  if (place.dtype == kernel.dtype()) return place;
  const Place wide = kernel.Temporary(place.dims);
  kernel.Out(wide, kernel.In(place));
  return wide;
}

// Calls `walk(line, offset of its first element)` for each line along the axis.
template <typename Walk>
void ForEachLine(const Around& shape, const Walk& walk) {
  const int64_t grain = (16 << 10) / std::max<int64_t>(shape.length, 1);
  ParallelFor(shape.outer * shape.inner, grain, [&](int64_t begin, int64_t end, int) {
    for (int64_t line = begin; line < end; ++line) {
      walk(line, line / shape.inner * shape.length * shape.inner + line % shape.inner);
    }
  });
}

struct Scan {
  template <typename T, typename Total = T>
  absl::Status Run(KernelArgs& args) const {
    const T* from = in.Data<T>(args);
    T* to = out.Data<T>(args);
    ForEachLine(shape, [&](int64_t, int64_t first) {
      Total total = product ? 1 : 0;
      for (int64_t i = 0; i < shape.length; ++i) {
        const int64_t at = first + (reverse ? shape.length - 1 - i : i) * shape.inner;
        const Total before = total;
        total = product ? total * from[at] : total + from[at];
        to[at] = static_cast<T>(exclusive ? before : total);
      }
    });
    return absl::OkStatus();
  }

  absl::Status operator()(KernelArgs& args) const {
    if (in.dtype == DType::kF32) return Run<float>(args);
    return in.dtype == DType::kF64 ? Run<double>(args) : Run<int64_t, uint64_t>(args);
  }

  Place in;
  Place out;
  Around shape;
  bool product;
  bool reverse;
  bool exclusive;
};

absl::StatusOr<Around> ShapeOf(const KernelSetup& setup, std::string_view attr) {
  const Type x = setup.Input("X");
  if (setup.Bool("flatten")) return Around{1, x.size(), 1};
  return SplitAround(x.dims(), setup.IntFrom(attr).value_or(0));
}

absl::StatusOr<Kernel> PrepareScan(KernelSetup& setup) {
  const bool product = setup.type() == "cumprod";
  const bool gradient = setup.type() == "cumsum_grad";
  OARLOCK_ASSIGN_OR_RETURN(const Around shape, ShapeOf(setup, product ? "dim" : "axis"));
  const Operand in = setup.In(gradient ? "Out@GRAD" : "X");
  const Place out = setup.Out(gradient ? "X@GRAD" : "Out");
  KernelBuilder kernel(setup, in.type);
  if (!out) return kernel.Finish();
  const Place wide = Widened(kernel, in);
  const bool narrows = out.dtype != kernel.dtype();
  kernel.Then(Scan{wide, narrows ? wide : out, shape, product, setup.Bool("reverse") != gradient,
                   setup.Bool("exclusive")});
  if (narrows) kernel.Out(out, kernel.In(wide));
  return kernel.Finish();
}

// The first of equal extremes counts, and NaN never does.
struct Search {
  template <typename T>
  absl::Status Run(KernelArgs& args) const {
    using Limits = std::numeric_limits<T>;
    const T* from = in.Data<T>(args);
    ForEachLine(shape, [&](int64_t line, int64_t first) {
      T best = largest ? Limits::lowest() : Limits::max();
      int64_t found = 0;
      for (int64_t i = 0; i < shape.length; ++i) {
        const T x = from[first + i * shape.inner];
        if (largest ? x > best : x < best) [[unlikely]] {
          best = x;
          found = i;
        }
      }
      if (out.dtype == DType::kI32) {
        out.Data<int32_t>(args)[line] = static_cast<int32_t>(found);
      } else {
        out.Data<int64_t>(args)[line] = found;
      }
    });
    return absl::OkStatus();
  }

  absl::Status operator()(KernelArgs& args) const {
    if (in.dtype == DType::kF32) return Run<float>(args);
    return in.dtype == DType::kF64 ? Run<double>(args) : Run<int64_t>(args);
  }

  Place in;
  Place out;
  Around shape;
  bool largest;
};

absl::StatusOr<Kernel> PrepareSearch(KernelSetup& setup) {
  OARLOCK_ASSIGN_OR_RETURN(const Around shape, ShapeOf(setup, "axis"));
  KernelBuilder kernel(setup, "X");
  if (const Place out = setup.Out("Out")) {
    kernel.Then(Search{Widened(kernel, setup.In("X")), out, shape, setup.type() == "arg_max"});
  }
  return kernel.Finish();
}

}  // namespace

OARLOCK_KERNELS {
  for (const char* type : {"cumsum", "cumsum_grad", "cumprod"})
    RegisterKernel(Device::kCpu, type, PrepareScan);
  for (const char* type : {"arg_max", "arg_min"}) RegisterKernel(Device::kCpu, type, PrepareSearch);
}

}  // namespace oarlock::elementwise
