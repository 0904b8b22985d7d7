#include "kernels/cuda/stages.h"

#include <algorithm>
#include <numeric>

#include "kernels/cuda/launch.h"

namespace oarlock::cuda {
namespace {

// Goes to the device on a kernel's first run, which is never a recorded one.
class Table {
 public:
  template <typename T>
  explicit Table(std::span<const T> elements)
      : bytes_(std::as_bytes(elements).begin(), std::as_bytes(elements).end()) {}

  template <typename T = std::byte>
  const T* On(oarlock::Stream& stream) {
    if (!uploaded_) {
      memory_ = stream.Allocate(std::ssize(bytes_));
      stream.Upload(memory_.get(), bytes_.data(), std::ssize(bytes_));
      uploaded_ = stream.status().ok();
    }
    return reinterpret_cast<const T*>(memory_.get());
  }

 private:
  std::vector<std::byte> bytes_;
  std::shared_ptr<std::byte> memory_;
  bool uploaded_ = false;
};

int64_t BytesOf(const Place& place) {
  return place.size * static_cast<int64_t>(SizeOf(place.dtype));
}

// From the innermost, with those merged that follow on in both selections. The first is the run of
// bytes that the two have in common, which may be one element.
std::vector<CopyAxes::Axis> MergedAxes(const Selection& from, const Selection& to, int64_t size) {
  std::vector<CopyAxes::Axis> axes = {{size, 1, 1}};
  size_t j = to.dims.size();
  for (size_t i = from.dims.size(); i-- > 0;) {
    if (from.dims[i] == 1) continue;
    do --j;
    while (to.dims[j] == 1);
    const CopyAxes::Axis axis{from.dims[i], from.strides[i] * size, to.strides[j] * size};
    CopyAxes::Axis& last = axes.back();
    if (axis.source == last.source * last.length && axis.target == last.target * last.length) {
      last.length *= axis.length;
    } else {
      axes.push_back(axis);
    }
  }
  return axes;
}

void Move(oarlock::Stream& stream, const std::byte* source, std::byte* target,
          std::vector<CopyAxes::Axis> axes) {
  const int64_t run = axes[0].length;
  if (axes.size() == 1) return stream.Copy(target, source, run);
  const auto launch = [&](auto functor, int64_t items, size_t first_whole) {
    functor.source = source;
    functor.target = target;
    functor.rank = static_cast<int>(axes.size());
    std::ranges::copy(axes, functor.axes);
    for (const CopyAxes::Axis& axis : std::span(axes).subspan(first_whole)) items *= axis.length;
    Map(stream, functor, items);
  };
  const auto across = std::ranges::find(axes, 4, &CopyAxes::Axis::source);
  if (run == 4 && axes[1].target == 4 && across != axes.end() && across > axes.begin() + 1) {
    std::iter_swap(axes.begin() + 2, across);
    axes.erase(axes.begin());
    return launch(Transpose(), 32 * DivideUp(axes[0].length, 32) * DivideUp(axes[1].length, 16), 2);
  }
  uint64_t bits = run | reinterpret_cast<uintptr_t>(source) | reinterpret_cast<uintptr_t>(target);
  for (const CopyAxes::Axis& axis : std::span(axes).subspan(1)) bits |= axis.source | axis.target;
  const int unit = UnitOf(bits);
  axes[0] = {run / unit, unit, unit};
  if (run == unit) axes.erase(axes.begin());
  launch(Copy{{}, unit}, 1, 0);
}

}  // namespace

Kernel Copying(const Place& source, const Place& target) {
  return [=](KernelArgs& args) {
    if (target) args.stream().Copy(target.Address(args), source.Address(args), BytesOf(target));
    return absl::OkStatus();
  };
}

absl::StatusOr<Kernel> Copying(const Place& source, const Selection& from, const Place& target,
                               const Selection& to) {
  if (from.size() == 0) return Copying({}, {});
  const auto size = static_cast<int64_t>(SizeOf(source.dtype));
  const std::vector<CopyAxes::Axis> axes = MergedAxes(from, to, size);
  if (axes.size() > CopyAxes::kMaxRank) return Unsupported("it moves along too many axes");
  return Kernel([=, first = from.offset * size, place = to.offset * size](KernelArgs& args) {
    Move(args.stream(), source.Address(args) + first, target.Address(args) + place, axes);
    return absl::OkStatus();
  });
}

Kernel Filling(const Place& target, const Tensor& values) {
  const std::span bytes(values.data(), values.byte_size());
  if (!target || target.size == 0) return Copying({}, {});
  if (values.size() == 1) {
    return [target, values, bytes](KernelArgs& args) {
      args.stream().Fill(target.Address(args), BytesOf(target), bytes);
      return absl::OkStatus();
    };
  }
  return [target, table = Table(bytes)](KernelArgs& args) mutable {
    args.stream().Copy(target.Address(args), table.On(args.stream()), BytesOf(target));
    return absl::OkStatus();
  };
}

Kernel Filling(const Place& target, double value) {
  return Filling(target, target ? Tensor::FromDoubles(target.dtype, {}, {&value, 1}) : Tensor());
}

absl::StatusOr<Kernel> Calling(KernelSetup& setup, std::vector<Place> arrays,
                               llvm::function_ref<Error(Driver&, Routine*&)> plan) {
  if (!setup.stream()) return Kernel();
  OARLOCK_ASSIGN_OR_RETURN(const std::shared_ptr<Routine> routine,
                           Stream::Of(*setup.stream()).Plan(plan));
  // The plan aligns to less than the libraries want.
  const size_t bytes = routine->workspace_bytes;
  const int64_t offset = setup.ReserveWorkspace(
      static_cast<int64_t>(bytes == 0 ? 0 : bytes + kWorkspaceAlignment - kAlignment));
  return Kernel([=, addresses = std::vector<void*>(arrays.size())](KernelArgs& args) mutable {
    for (size_t i = 0; i < arrays.size(); ++i) addresses[i] = arrays[i].Address(args);
    std::byte* workspace = bytes == 0 ? nullptr : args.workspace(offset);
    workspace += -reinterpret_cast<uintptr_t>(workspace) % kWorkspaceAlignment;
    Stream::Of(args.stream()).Run(*routine, addresses.data(), workspace);
    return absl::OkStatus();
  });
}

void InParts(int64_t batch, std::span<const Batched> arrays,
             llvm::function_ref<void(int64_t, std::vector<Place>)> part) {
  // A multiple of four items keeps each part aligned as its array is.
  const int64_t step = batch <= kMaxBatch ? batch : kMaxBatch / 4 * 4;
  for (int64_t first = 0; first < batch; first += step) {
    std::vector<Place> places;
    for (const auto& [place, repeats] : arrays) {
      places.push_back(place);
      if (place && !repeats)
        places.back().offset += first * (place.size / batch) * int64_t{sizeof(float)};
    }
    part(std::min(step, batch - first), std::move(places));
  }
}

absl::StatusOr<Kernel> Softmaxing(const Place& x, const Place& y, const elementwise::Around& shape,
                                  bool logarithm) {
  if (x.dtype != DType::kF32) return Unsupported("element type ", x.dtype, " is not supported");
  return Kernel([=](KernelArgs& args) {
    const Softmax softmax{
        x.Data<float>(args), y.Data<float>(args), {shape.length, shape.inner}, logarithm};
    Rows(args.stream(), softmax, shape.outer * shape.inner, softmax.shape.width());
    return absl::OkStatus();
  });
}

absl::StatusOr<Kernel> Locating(const Indices& indices, const Place& rows, const Place& order) {
  const Place& place = indices.place;
  const auto depth = static_cast<int>(indices.lengths.size());
  if (place.dtype != DType::kI32 && place.dtype != DType::kI64)
    return Unsupported("indices of type ", place.dtype, " are not supported");
  if (depth > Locate::kMaxDepth || Product(indices.lengths) > INT32_MAX || place.size > INT32_MAX)
    return Unsupported("it has too many rows or indices");
  Locate locate{.rows = Product(indices.lengths),
                .padding = indices.padding.value_or(0),
                .depth = depth,
                .wide = place.dtype == DType::kI64,
                .from_end = indices.from_end,
                .padded = indices.padding.has_value()};
  std::ranges::copy(indices.lengths, locate.lengths);
  return Kernel([=](KernelArgs& args) mutable {
    locate.indices = place.Address(args);
    locate.picked = rows.Data<uint32_t>(args);
    locate.order = order.Data<uint32_t>(args);
    locate.fault = Stream::Of(args.stream()).fault();
    Map(args.stream(), locate, rows ? rows.size : place.size / depth);
    return absl::OkStatus();
  });
}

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
  return [=, starts = Table(std::span<const int64_t>(starts)),
          taps = Table(std::span<const Blend::Tap>(taps))](KernelArgs& args) mutable {
    Stream& stream = Stream::Of(args.stream());
    Map(stream,
        Blend{source.Data<float>(args), target.Data<float>(args), starts.On<int64_t>(stream),
              taps.On<Blend::Tap>(stream), source.dims[axis], length, inner},
        items);
    return absl::OkStatus();
  };
}

}  // namespace oarlock::cuda
