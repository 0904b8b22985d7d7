#include "kernels/cuda/ops/lines.h"

#include <algorithm>
#include <numeric>

namespace oarlock::cuda {
namespace {

using Weight = AxisWeights::Weight;

// The axis gets that `length`.
Kernel Blending(const Place& source, const Place& target, int axis, int64_t length,
                std::vector<Weight> weights) {
  std::ranges::stable_sort(weights, {}, &Weight::target);
  std::vector<int64_t> starts(length + 1);
  std::vector<Blend::Tap> taps;
  for (const Weight& weight : weights) {
    ++starts[weight.target + 1];
    taps.push_back({weight.source, weight.value});
  }
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  const int64_t inner = Product(source.dims, axis + 1, source.dims.size());
  const int64_t items = Product(source.dims, 0, axis) * length * DivideUp(inner, kLanes);
  return Doing({source.dtype, target.dtype}, items, {source, target},
               [=, starts = Table(std::span<const int64_t>(starts)),
                taps = Table(std::span<const Blend::Tap>(taps))](KernelArgs& args) mutable {
                 return Blend{source.Address(args),
                              target.Address(args),
                              starts.On<int64_t>(args.stream()),
                              taps.On<Blend::Tap>(args.stream()),
                              source.dims[axis],
                              {length, inner}};
               });
}

}  // namespace

void SortLines(StagedKernel& staged, const Place& keys, const Place& order,
               const elementwise::Around& shape, bool descending) {
  int merges = 0;
  while (int64_t{Sort::kFirstRun} << merges < shape.length) ++merges;
  // The passes write to the two in turn, and the last one to `order`.
  const Place turns[] = {order, merges > 0 ? staged.Temporary(order.dims, order.dtype) : Place()};
  Place sorted;
  for (int pass = 0; pass <= merges; ++pass) {
    const Place& target = turns[(merges - pass) % 2];
    staged.Then(Doing({keys.dtype}, order.size, {keys, sorted, target}, [=](KernelArgs& args) {
      return Sort{keys.Address(args),
                  sorted.Data<int64_t>(args),
                  target.Data<int64_t>(args),
                  {shape.length, shape.inner},
                  int64_t{Sort::kFirstRun} << std::max(pass - 1, 0),
                  descending};
    }));
    sorted = target;
  }
}

absl::Status BlendAxes(StagedKernel& staged, Place source, const Place& target,
                       std::vector<AxisWeights> axes, bool gradient) {
  if (!IsFloat(source.dtype) || source.dtype == DType::kF64)
    return Unsupported("its weights are for f32 and half precision");
  if (axes.empty()) staged.Then(Copying(source, target));
  // The innermost axis has no lanes, so it goes where the tensor is smallest when it is enlarged.
  if (!gradient) std::ranges::reverse(axes);
  for (AxisWeights& axis : axes) {
    if (gradient) {
      for (Weight& weight : axis.weights) std::swap(weight.source, weight.target);
    }
    Dims dims = source.dims;
    const int64_t length = dims[axis.axis] = gradient ? axis.source_length : axis.target_length;
    const Place next = &axis == &axes.back() ? target : staged.Temporary(dims, DType::kF32);
    staged.Then(Blending(source, next, axis.axis, length, std::move(axis.weights)));
    source = next;
  }
  return absl::OkStatus();
}

}  // namespace oarlock::cuda
