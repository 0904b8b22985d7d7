#include "kernels/cuda/stages.h"

#include <algorithm>

namespace oarlock::cuda {
namespace {

using Axes = std::vector<CopyAxes::Axis>;

// From the innermost, with those merged that follow on in both selections. The first is the run of
// bytes that the two have in common, which may be one element.
Axes MergedAxes(const Selection& from, const Selection& to, int64_t size) {
  Axes axes = {{size, 1, 1}};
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

// Collects the moves of one kernel.
class Mover {
 public:
  void Add(const std::byte* source, std::byte* target, Axes axes) {
    const int64_t run = axes[0].length;
    if (axes.size() == 1 && source == target) return;
    const int64_t bytes = 2 * Count(axes, 0);
    const auto across = std::ranges::find(axes, run, &CopyAxes::Axis::source);
    if ((run == 2 || run == 4) && IsAligned(source, target, axes, run) && across != axes.end() &&
        across > axes.begin() + 1 && axes[1].target == run) {
      std::iter_swap(axes.begin() + 2, across);
      axes.erase(axes.begin());
      const int64_t tiles = DivideUp(axes[0].length, Transpose::kTileColumns) *
                            DivideUp(axes[1].length, Transpose::kTileRows);
      launches_[run / 2].Add(Transpose{Listed(source, target, axes)},
                             Transpose::kTileItems * tiles * Count(axes, 2), bytes);
      return;
    }
    int unit = UnitOf(run);
    while (!IsAligned(source, target, axes, unit)) unit /= 2;
    axes[0] = {run / unit, unit, unit};
    if (run == unit) axes.erase(axes.begin());
    launches_[0].Add(Copy{Listed(source, target, axes), unit}, Count(axes, 0), bytes);
  }

  void Start(Stream& stream) const {
    for (const Launch& launch : launches_) stream.Start(launch);
  }

 private:
  static int64_t Count(const Axes& axes, size_t first) {
    int64_t count = 1;
    for (const CopyAxes::Axis& axis : std::span(axes).subspan(first)) count *= axis.length;
    return count;
  }

  static bool IsAligned(const void* source, const void* target, const Axes& axes, int64_t unit) {
    uint64_t bits = reinterpret_cast<uintptr_t>(source) | reinterpret_cast<uintptr_t>(target);
    for (const CopyAxes::Axis& axis : std::span(axes).subspan(1)) bits |= axis.source | axis.target;
    return bits % unit == 0;
  }

  static CopyAxes Listed(const void* source, void* target, const Axes& axes) {
    CopyAxes move{source, target, static_cast<int>(axes.size())};
    std::ranges::copy(axes, move.axes);
    return move;
  }

  Launch launches_[3] = {Launch::Of<Copy>(), Launch::Of<Transpose>({DType::kI16}),
                         Launch::Of<Transpose>({DType::kI32})};
};

}  // namespace

int64_t BytesOf(const std::vector<Place>& places) {
  int64_t bytes = 0;
  for (const Place& place : places) bytes += place.bytes();
  return bytes;
}

const std::byte* Table::Upload(oarlock::Stream& stream) {
  if (!uploaded_) {
    memory_ = stream.Allocate(std::ssize(bytes_));
    stream.Upload(memory_.get(), bytes_.data(), std::ssize(bytes_));
    uploaded_ = stream.status().ok();
  }
  return memory_.get();
}

Kernel Copying(const Place& source, const Place& target) {
  return [=](KernelArgs& args) {
    if (target) args.stream().Copy(target.Address(args), source.Address(args), target.bytes());
    return absl::OkStatus();
  };
}

absl::StatusOr<Kernel> Copying(const Place& source, const Selection& from, const Place& target,
                               const Selection& to) {
  return Copying({{source, from, target, to}});
}

absl::StatusOr<Kernel> Copying(const std::vector<Move>& moves) {
  std::vector<std::tuple<Place, Place, Axes>> all;
  for (auto [source, from, target, to] : moves) {
    if (from.size() == 0) continue;
    const auto size = static_cast<int64_t>(SizeOf(source.dtype));
    source.offset += from.offset * size;
    target.offset += to.offset * size;
    Axes axes = MergedAxes(from, to, size);
    if (axes.size() > CopyAxes::kMaxRank) return Unsupported("it moves along too many axes");
    all.emplace_back(std::move(source), std::move(target), std::move(axes));
  }
  return Kernel([all = std::move(all)](KernelArgs& args) {
    Mover mover;
    for (const auto& [source, target, axes] : all)
      mover.Add(source.Address(args), target.Address(args), axes);
    mover.Start(Stream::Of(args.stream()));
    return absl::OkStatus();
  });
}

Kernel Filling(const Place& target, const Tensor& values) {
  const std::span bytes(values.data(), values.byte_size());
  if (!target || target.size == 0) return Copying(Place(), Place());
  if (values.size() == 1) {
    return [target, values, bytes](KernelArgs& args) {
      args.stream().Fill(target.Address(args), target.bytes(), bytes);
      return absl::OkStatus();
    };
  }
  return [target, table = Table(bytes)](KernelArgs& args) mutable {
    args.stream().Copy(target.Address(args), table.On(args.stream()), target.bytes());
    return absl::OkStatus();
  };
}

Kernel Filling(const Place& target, double value) {
  return Filling(target, target ? Tensor::FromDoubles(target.dtype, {}, {&value, 1}) : Tensor());
}

Kernel RefusingZeros(const Place& count) {
  return Doing({}, 1, {count}, [=](KernelArgs& args) {
    return RefuseZeros{count.Data<int64_t>(args), Stream::Of(args.stream()).fault()};
  });
}

template <typename Shape>
absl::StatusOr<Kernel> Calling(KernelSetup& setup, const Shape& shape, std::vector<Place> arrays) {
  std::shared_ptr<Routine> routine;
  if (setup.stream()) {
    const auto plan = [&](Driver& driver, Routine*& made) { return driver.Plan(shape, made); };
    OARLOCK_ASSIGN_OR_RETURN(routine, Stream::Of(*setup.stream()).Plan(plan));
    if (!routine) return Kernel();
  }
  // The plan aligns to less than the libraries want.
  const size_t bytes = routine ? routine->workspace_bytes : 0;
  const int64_t offset = setup.ReserveWorkspace(
      static_cast<int64_t>(bytes == 0 ? 0 : bytes + kWorkspaceAlignment - kAlignment));
  return Kernel([=, addresses = std::vector<void*>(arrays.size())](KernelArgs& args) mutable {
    for (size_t i = 0; i < arrays.size(); ++i) addresses[i] = arrays[i].Address(args);
    std::byte* workspace = bytes == 0 ? nullptr : args.workspace(offset);
    workspace += -reinterpret_cast<uintptr_t>(workspace) % kWorkspaceAlignment;
    Stream::Of(args.stream()).Run(routine.get(), addresses.data(), workspace, BytesOf(arrays));
    return absl::OkStatus();
  });
}
template absl::StatusOr<Kernel> Calling(KernelSetup&, const GemmShape&, std::vector<Place>);
template absl::StatusOr<Kernel> Calling(KernelSetup&, const ConvShape&, std::vector<Place>);
template absl::StatusOr<Kernel> Calling(KernelSetup&, const AttentionShape&, std::vector<Place>);

Kernel Scanning(const Place& x, const Place& y, const elementwise::Around& shape, Fold fold,
                bool reverse, bool exclusive) {
  return Doing({x.dtype}, shape.outer * shape.inner, {x, y}, [=](KernelArgs& args) {
    return Scan{x.Address(args), y.Address(args), {shape.length, shape.inner}, fold,
                reverse,         exclusive};
  });
}

absl::StatusOr<Kernel> Locating(const Indices& indices, const Place& rows) {
  const Place& place = indices.place;
  const auto depth = static_cast<int>(indices.lengths.size());
  if (!IsInteger(place.dtype) || !Holds(place.dtype))
    return Unsupported("indices of type ", place.dtype, " are not supported");
  if (depth > Locate::kMaxDepth || Product(indices.lengths) > INT32_MAX)
    return Unsupported("it has too many rows");
  Locate locate{.rows = Product(indices.lengths),
                .padding = indices.padding.value_or(0),
                .depth = depth,
                .from_end = indices.from_end,
                .padded = indices.padding.has_value()};
  std::ranges::copy(indices.lengths, locate.lengths);
  return Doing({place.dtype}, rows ? rows.size : place.size / depth, {place, rows},
               [=](KernelArgs& args) mutable {
                 locate.indices = place.Address(args);
                 locate.picked = rows.Data<int32_t>(args);
                 locate.fault = Stream::Of(args.stream()).fault();
                 return locate;
               });
}

}  // namespace oarlock::cuda
