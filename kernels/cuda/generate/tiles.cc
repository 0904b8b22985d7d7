#include "kernels/cuda/generate/tiles.h"

#include <algorithm>
#include <bit>

namespace oarlock::cuda {
namespace {

constexpr int64_t kEnoughBlocks = 1024;  // Eight for each multiprocessor of a large GPU.
constexpr int64_t kFewBlocks = 64;
constexpr int64_t kSteps = 8;      // A thread should have this many columns before it gets help.
constexpr int64_t kLineItems = 8;  // Threads that read one line of the cache.
constexpr int64_t kWarp = 32;

int64_t PowerOfTwo(int64_t least, int64_t limit) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(std::min(least, limit))));
}

int64_t PartsFor(const Tiles& tiles) {
  const int64_t work = tiles.tiling.columns / (kSteps << tiles.tiling.team_bits);
  return std::max<int64_t>(std::min(kEnoughBlocks / tiles.count(), work), 1);
}

}  // namespace

Tiles::Tiles(const Group& group) {
  std::vector<Group::Store> accesses = group.stores;
  for (const Group::Node& node : group.nodes) {
    if (node.kind == Group::Node::kLoad) accesses.push_back({node.place, node.varies});
  }
  const Axes kept = group.Kept();
  for (size_t axis = 0; axis < group.dims.size(); ++axis) {
    if (group.dims[axis] == 1) continue;
    const Axes bit = Axes{1} << axis;
    const auto agrees = [&](Axes varies) {
      return !(varies & bit) == !(varies & axes.back().bits);
    };
    if (axes.empty() || !agrees(kept) ||
        !std::ranges::all_of(accesses, agrees, &Group::Store::varies))
      axes.push_back({0, 1});
    axes.back().bits |= bit;
    axes.back().length *= group.dims[axis];
  }

  // By what every plan promises, and never by addresses, so that the order of a sum is fixed.
  const auto is_aligned = [&](const Group::Store& access) {
    const auto bytes = static_cast<int64_t>(kLanes * SizeOf(access.place.dtype));
    return !(access.varies & axes.back().bits) || access.place.offset % Least(bytes, 16) == 0;
  };
  if (!axes.empty() && axes.back().length % kLanes == 0 &&
      std::ranges::all_of(accesses, is_aligned))
    lanes = kLanes;
  along_rows = !axes.empty() && !(axes.back().bits & kept);
  tiling.rows = tiling.columns = 1;
  for (const Axis& axis : axes) (axis.bits & kept ? tiling.rows : tiling.columns) *= axis.length;
  (along_rows ? tiling.columns : tiling.rows) /= lanes;

  const int64_t wanted = DivideUp(tiling.columns, kSteps);
  const int64_t team = along_rows
                           ? PowerOfTwo(std::max(wanted, Least(tiling.columns, kLineItems)), kBlock)
                           : PowerOfTwo(wanted, kBlock / PowerOfTwo(tiling.rows, kWarp));
  tiling.team_bits = std::countr_zero(static_cast<uint64_t>(team));
  tiling.parts = group.Passes() > 1 ? 1 : static_cast<uint32_t>(PartsFor(*this));
}

bool FillsTheGpuUnsplit(const Group& group) {
  const Tiles tiles(group);
  return tiles.count() >= kFewBlocks || PartsFor(tiles) <= 2;
}

}  // namespace oarlock::cuda
