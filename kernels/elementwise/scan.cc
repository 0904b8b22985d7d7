// Ops that walk along one axis in order: running sums and products, and the place of an extreme.
#include "kernels/cuda/launch.h"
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

// What both walks have in common. The CPU runs the device's functors, a row at a time.
struct Walk {
  template <typename Visit>
  Kernel ForType(Visit visit) const {
    return [walk = *this, visit](KernelArgs& args) {
      if (walk.in.dtype == DType::kF32) {
        visit(walk, args, walk.in.Data<float>(args));
      } else if (walk.in.dtype == DType::kF64) {
        visit(walk, args, walk.in.Data<double>(args));
      } else {
        visit(walk, args, walk.in.Data<int64_t>(args));
      }
      return absl::OkStatus();
    };
  }

  template <typename Body>
  void OnHost(const Body& body) const {
    const int64_t grain = (16 << 10) / std::max<int64_t>(shape.length, 1);
    ParallelFor(rows, grain, [&](int64_t begin, int64_t end, int) {
      for (int64_t row = begin; row < end; ++row) body(row);
    });
  }

  Place in;
  cuda::RowShape shape;
  int64_t rows;
  bool on_device;
};

absl::StatusOr<Walk> WalkOf(KernelSetup& setup, KernelBuilder& kernel, const Operand& in,
                            std::string_view attr) {
  const Type x = setup.Input("X");
  Around shape{1, x.size(), 1};
  if (attr == "dim" || !setup.Bool("flatten")) {
    OARLOCK_ASSIGN_OR_RETURN(shape, SplitAround(x.dims(), setup.IntFrom(attr).value_or(0)));
  }
  const bool on_device = setup.device() == Device::kCuda;
  if (on_device && kernel.dtype() == DType::kF64) return Unsupported("f64 is not supported");
  return Walk{
      Widened(kernel, in), {shape.length, shape.inner}, shape.outer * shape.inner, on_device};
}

absl::StatusOr<Kernel> PrepareScan(KernelSetup& setup) {
  const bool product = setup.type() == "cumprod";
  const bool gradient = setup.type() == "cumsum_grad";
  const Operand in = setup.In(gradient ? "Out@GRAD" : "X");
  const Place out = setup.Out(gradient ? "X@GRAD" : "Out");
  KernelBuilder kernel(setup, in.type);
  if (!out) return kernel.Finish();
  OARLOCK_ASSIGN_OR_RETURN(const Walk lines, WalkOf(setup, kernel, in, product ? "dim" : "axis"));
  const bool narrows = out.dtype != kernel.dtype();
  const auto scan = [product, target = narrows ? lines.in : out,
                     reverse = !product && setup.Bool("reverse") != gradient,
                     exclusive = !product && setup.Bool("exclusive")]<typename T>(
                        const Walk& walk, KernelArgs& args, T* x) {
    const cuda::Scan<T> functor{x, target.Data<T>(args), walk.shape, product, reverse, exclusive};
    if constexpr (!std::is_same_v<T, double>) {
      if (walk.on_device) return cuda::Map(args.stream(), functor, walk.rows);
    }
    walk.OnHost(functor);
  };
  kernel.Then(lines.ForType(scan), setup.device());
  if (narrows) kernel.Out(out, kernel.In(lines.in));
  return kernel.Finish();
}

absl::StatusOr<Kernel> PrepareSearch(KernelSetup& setup) {
  KernelBuilder kernel(setup, "X");
  const Place out = setup.Out("Out");
  if (!out) return kernel.Finish();
  OARLOCK_ASSIGN_OR_RETURN(const Walk lines, WalkOf(setup, kernel, setup.In("X"), "axis"));
  const auto search = [out, largest = setup.type() == "arg_max"]<typename T>(
                          const Walk& walk, KernelArgs& args, T* x) {
    const cuda::Search<T> functor{x, out.Address(args), walk.shape, largest,
                                  out.dtype != DType::kI32};
    if constexpr (!std::is_same_v<T, double>) {
      if (walk.on_device) return cuda::Rows(args.stream(), functor, walk.rows, walk.shape.width());
    }
    walk.OnHost([&](int64_t row) { functor(row, cuda::Solo()); });
  };
  kernel.Then(lines.ForType(search), setup.device());
  return kernel.Finish();
}

}  // namespace

OARLOCK_KERNELS {
  for (const char* type : {"cumsum", "cumsum_grad", "cumprod"})
    RegisterForAllDevices(type, PrepareScan);
  for (const char* type : {"arg_max", "arg_min"}) RegisterForAllDevices(type, PrepareSearch);
}

}  // namespace oarlock::elementwise
