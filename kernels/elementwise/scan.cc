// Ops that walk along one axis in order: running sums and products, and the place of an extreme.
#include <limits>

#include "kernels/cuda/stages.h"
#include "kernels/elementwise/builder.h"
#include "ops/paddle/reduce.h"
#include "support/threads.h"

namespace oarlock::elementwise {
namespace {

// `place` in the type that the kernel computes in.
Place Widened(KernelBuilder& kernel, const Place& place) {
  if (place.dtype == kernel.dtype()) return place;
  const Place wide = kernel.Temporary(place.dims);
  kernel.Out(wide, kernel.In(place));
  return wide;
}

absl::StatusOr<Around> LinesOf(const KernelSetup& setup, std::string_view attr) {
  const Type x = setup.Input("X");
  if (attr != "dim" && setup.Bool("flatten")) return Around{1, x.size(), 1};
  return SplitAround(x.dims(), setup.IntFrom(attr).value_or(0));
}

// Calls `walk(args, elements, line, start)` for each line, on the CPU.
template <typename Walk>
Kernel Walking(const Place& in, const Around& shape, Walk walk) {
  return [=](KernelArgs& args) {
    const int64_t grain = (16 << 10) / std::max<int64_t>(shape.length, 1);
    ParallelFor(shape.outer * shape.inner, grain, [&](int64_t begin, int64_t end, int) {
      for (int64_t line = begin; line < end; ++line) {
        const int64_t start = line / shape.inner * shape.length * shape.inner + line % shape.inner;
        if (in.dtype == DType::kF32) {
          walk(args, in.Data<float>(args), line, start);
        } else if (in.dtype == DType::kF64) {
          walk(args, in.Data<double>(args), line, start);
        } else {
          walk(args, in.Data<int64_t>(args), line, start);
        }
      }
    });
    return absl::OkStatus();
  };
}

// It rounds as it goes.
absl::StatusOr<Kernel> PrepareScan(KernelSetup& setup) {
  const bool product = setup.type() == "cumprod";
  const bool gradient = setup.type() == "cumsum_grad";
  const Operand in = setup.In(gradient ? "Out@GRAD" : "X");
  const Place out = setup.Out(gradient ? "X@GRAD" : "Out");
  KernelBuilder kernel(setup, in.type);
  if (!out) return kernel.Finish();
  OARLOCK_ASSIGN_OR_RETURN(const Around shape, LinesOf(setup, product ? "dim" : "axis"));
  const bool reverse = !product && setup.Bool("reverse") != gradient;
  const bool exclusive = !product && setup.Bool("exclusive");
  const Place source = Widened(kernel, in);
  const bool narrows = out.dtype != kernel.dtype();
  const Place target = !narrows                                 ? out
                       : source.kind == Place::Kind::kWorkspace ? source
                                                                : kernel.Temporary(source.dims);
  const auto scan = [=]<typename T>(KernelArgs& args, const T* x, int64_t, int64_t start) {
    T* y = target.Data<T>(args);
    T total = product ? 1 : 0;
    for (int64_t i = 0; i < shape.length; ++i) {
      const int64_t at = start + (reverse ? shape.length - 1 - i : i) * shape.inner;
      const T before = std::exchange(total, product ? total * x[at] : total + x[at]);
      y[at] = exclusive ? before : total;
    }
  };
  const Fold fold = product ? Fold::kProduct : Fold::kSum;
  kernel.Then(setup.device() == Device::kCuda
                  ? cuda::Scanning(source, target, shape, fold, reverse, exclusive)
                  : Walking(source, shape, scan),
              setup.device());
  if (narrows) kernel.Out(out, kernel.In(target));
  return kernel.Finish();
}

// The first of equal extremes counts, and NaN never does.
absl::StatusOr<Kernel> PrepareSearch(KernelSetup& setup) {
  KernelBuilder kernel(setup, "X");
  const Place out = setup.Out("Out");
  if (!out) return kernel.Finish();
  OARLOCK_ASSIGN_OR_RETURN(const Around shape, LinesOf(setup, "axis"));
  const auto search = [=, largest = setup.type() == "arg_max"]<typename T>(
                          KernelArgs& args, const T* x, int64_t line, int64_t start) {
    T best = largest ? std::numeric_limits<T>::lowest() : std::numeric_limits<T>::max();
    int64_t index = 0;
    for (int64_t i = 0; i < shape.length; ++i) {
      const T value = x[start + i * shape.inner];
      if (largest ? value > best : value < best) std::tie(best, index) = std::pair(value, i);
    }
    if (out.dtype == DType::kI32) {
      out.Data<int32_t>(args)[line] = static_cast<int32_t>(index);
    } else {
      out.Data<int64_t>(args)[line] = index;
    }
  };
  kernel.Then(Walking(Widened(kernel, setup.In("X")), shape, search));
  return kernel.Finish();
}

}  // namespace

OARLOCK_KERNELS {
  for (const char* type : {"cumsum", "cumsum_grad", "cumprod"})
    RegisterForAllDevices(type, PrepareScan);
  for (const char* type : {"arg_max", "arg_min"}) RegisterKernel(Device::kCpu, type, PrepareSearch);
}

}  // namespace oarlock::elementwise
