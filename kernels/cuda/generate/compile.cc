// Groups that have the same code and are independent, such as the updates of all parameters, become
// the jobs of one launch.
#include "kernels/cuda/generate/compile.h"

#include <algorithm>

#include "kernels/cuda/generate/source.h"
#include "kernels/cuda/stream.h"

namespace oarlock::cuda {
namespace {

constexpr size_t kMaxJobs = 256;

struct Job {
  Tiles tiles;
  Source source;
  int64_t partials;  // Their offset in the workspace.
};

absl::Status Start(const std::vector<Job>& jobs, KernelArgs& args) {
  Stream& stream = Stream::Of(args.stream());
  Launch launch{jobs[0].source.code};
  int64_t counters = 0;
  std::vector<std::byte*> addresses;
  for (const auto& [tiles, source, partials] : jobs) {
    addresses.clear();
    int64_t bytes = 0;
    for (const Place& place : source.places) {
      addresses.push_back(place.Address(args));
      bytes += place.bytes();
    }
    size_t skipped = 0;
    for (const auto [from, to] : source.copies) {
      if (addresses[from] != addresses[to]) continue;
      ++skipped;
      bytes -= source.places[to].bytes();
    }
    if (2 * skipped == source.places.size() && skipped == 1) continue;
    Tiling tiling = tiles.tiling;
    if (tiling.parts > 1) {
      tiling.arrivals = stream.Counters(counters, tiles.count());
      tiling.partials = args.workspace(partials);
      counters += tiles.count();
    }
    launch.Add(
        {std::as_bytes(std::span(&tiling, 1)), std::as_bytes(std::span(addresses)), source.numbers},
        tiles.blocks(), bytes);
  }
  stream.Start(launch);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Kernel> Compile(std::span<const elementwise::Chain> chains, bool last,
                               KernelSetup& setup) {
  OARLOCK_ASSIGN_OR_RETURN(const std::vector<Group> groups, MakeGroups(chains, last, setup));
  std::vector<std::vector<Job>> launches;
  std::vector<std::vector<const Group*>> members;
  for (const Group& group : groups) {
    const Tiles tiles(group);
    OARLOCK_ASSIGN_OR_RETURN(Source source, WriteSource(group, tiles));
    const auto is_independent = [&](const Group* other) {
      return AreIndependent(group, *other, setup);
    };
    size_t chosen = launches.size();
    for (size_t i = launches.size(); i-- > 0 && std::ranges::all_of(members[i], is_independent);) {
      if (launches[i].size() < kMaxJobs && launches[i][0].source.code == source.code) {
        chosen = i;
        break;
      }
    }
    launches.resize(std::max(launches.size(), chosen + 1));
    members.resize(launches.size());
    const int64_t totals =
        tiles.tiling.parts > 1 ? tiles.blocks() * tiles.slots() * source.partials : 0;
    launches[chosen].push_back(
        {tiles, std::move(source), setup.ReserveWorkspace(totals * int64_t{sizeof(uint64_t)})});
    members[chosen].push_back(&group);
  }
  return Kernel([launches = std::move(launches)](KernelArgs& args) {
    for (const std::vector<Job>& jobs : launches) OARLOCK_RETURN_IF_ERROR(Start(jobs, args));
    return absl::OkStatus();
  });
}

}  // namespace oarlock::cuda
