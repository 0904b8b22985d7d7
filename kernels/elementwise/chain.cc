#include "kernels/elementwise/chain.h"

#include <algorithm>

namespace oarlock::elementwise {

using enum ChainStep::Kind;

Place::Place(const Operand& operand) {
  if (!operand) return;
  kind = Kind::kOperand;
  position = operand.index;
  dtype = operand.type.dtype();
  dims = operand.type.dims();
  size = operand.type.size();
}

Place::Place(const Result& result) : Place(Operand{result.index, result.type}) {
  if (result) kind = Kind::kResult;
}

Place Place::As(Dims other) const {
  Place place = *this;
  place.dims = std::move(other);
  if (size == kDynamic) place.size = Product(place.dims);
  return place;
}

std::byte* Place::Address(const KernelArgs& args) const {
  const auto index = static_cast<int>(position);
  if (kind == Kind::kOperand) return const_cast<std::byte*>(args.In(Operand{index})) + offset;
  if (kind == Kind::kResult) return args.Out(Result{index}) + offset;
  return kind == Kind::kWorkspace ? args.workspace(position + offset) : nullptr;
}

Kernel InOrder(std::vector<Kernel> stages) {
  if (stages.size() == 1) return std::move(stages[0]);
  return [stages = std::move(stages)](KernelArgs& args) {
    for (const Kernel& stage : stages) OARLOCK_RETURN_IF_ERROR(stage(args));
    return absl::OkStatus();
  };
}

std::vector<bool> NeededSteps(const Chain& chain,
                              const std::function<bool(const ChainStep&)>& wanted) {
  std::vector<bool> needed(chain.steps.size());
  for (size_t i = needed.size(); i-- > 0;) {
    const ChainStep& step = chain.steps[i];
    if (step.writes()) needed[i] = wanted(step);
    for (int argument : step.arguments) needed[argument] = needed[argument] || needed[i];
  }
  return needed;
}

Chain Part(const Chain& chain, const std::function<bool(const ChainStep&)>& wanted) {
  const std::vector<bool> needed = NeededSteps(chain, wanted);
  Chain part{chain.dtype, chain.dims};
  std::vector<int> positions(needed.size());
  for (size_t i = 0; i < needed.size(); ++i) {
    if (!needed[i]) continue;
    positions[i] = static_cast<int>(part.steps.size());
    for (int& argument : part.steps.emplace_back(chain.steps[i]).arguments)
      argument = positions[argument];
  }
  return part;
}

absl::StatusOr<ChainLoop> ChainLoop::Of(const Chain& chain) {
  ChainLoop loop;
  loop.dims_ = &chain.dims;
  loop.size = Product(chain.dims);
  OARLOCK_REQUIRE(loop.size >= 0 && chain.dims.size() <= kMaxRank, "the shape ",
                  ToString(chain.dims), " is too large");
  loop.needed = NeededSteps(chain, [](const ChainStep&) { return true; });
  std::vector<const Place*> places;
  for (size_t i = 0; i < chain.steps.size(); ++i) {
    const ChainStep& step = chain.steps[i];
    if (!loop.needed[i] || step.kind == kConstant || step.kind == kApply) continue;
    OARLOCK_RETURN_IF_ERROR(loop.Check(step));
    places.push_back(&step.place);
  }
  for (size_t axis = 0; axis < chain.dims.size() && loop.size > 0; ++axis) {
    if (chain.dims[axis] == 1) continue;
    const auto agrees = [&](const Place* place) {
      return loop.Varies(*place, axis) == loop.Varies(*place, loop.first_axes_.back());
    };
    if (!loop.axes.empty() && std::ranges::all_of(places, agrees)) {
      loop.axes.back() *= chain.dims[axis];
    } else {
      loop.first_axes_.push_back(axis);
      loop.axes.push_back(chain.dims[axis]);
    }
  }
  return loop;
}

Dims ChainLoop::StridesOf(const Place& place) const {
  Dims strides(axes.size());
  int64_t stride = 1;
  for (size_t axis = axes.size(); axis-- > 0;) {
    if (Varies(place, first_axes_[axis]))
      strides[axis] = std::exchange(stride, stride * axes[axis]);
  }
  return strides;
}

// Whether a place has its own elements along an axis of the chain.
bool ChainLoop::Varies(const Place& place, size_t axis) const {
  if (place.size == size) return true;
  const size_t from_end = dims_->size() - axis;
  return from_end <= place.dims.size() && place.dims[place.dims.size() - from_end] != 1;
}

absl::Status ChainLoop::Check(const ChainStep& step) const {
  const Place& place = step.place;
  OARLOCK_REQUIRE(place, "an operand is missing");
  if (!ConvertElements(place.dtype, nullptr, DType::kF64, nullptr, 0))
    return Unsupported("element type ", place.dtype, " is not supported");
  bool fits = place.size == size;
  if (!fits && step.kind != kWrite && place.size == Product(place.dims)) {
    const absl::StatusOr<Dims> both = Broadcast(place.dims, *dims_);
    fits = both.ok() && Product(*both) == size;
  }
  OARLOCK_REQUIRE(fits, "a tensor of ", place.size, " elements, taken as ", ToString(place.dims),
                  ", does not fit the shape ", ToString(*dims_));
  return absl::OkStatus();
}

}  // namespace oarlock::elementwise
