// Runs the functors on the host, in shuffled order.
#include "kernels/cuda/library/launchers.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "kernels/cuda/functors/all.h"
#include "tests/cuda/host/device.h"

namespace oarlock::cuda {
namespace {

using host_cuda::Demand;

// Steps through the numbers below `count` by a stride that has no divisor in common with it.
template <typename Visit>
void Shuffled(int64_t count, const Visit& visit) {
  static uint64_t draws = 0;
  if (count == 0) return;
  auto stride = static_cast<int64_t>(RandomBits(0, ++draws) % count);
  while (std::gcd(stride, count) != 1) ++stride;
  auto item = static_cast<int64_t>(RandomBits(0, ++draws) % count);
  for (int64_t i = 0; i < count; ++i, item = (item + stride) % count) visit(item);
}

// Adds up as a team of that size does: each member its own terms, and then the members in a tree.
struct HostTeam {
  template <typename T, typename Combine, typename Term>
  T Reduce(int64_t count, T identity, const Combine& combine, const Term& term) const {
    std::vector<T> totals(size, identity);
    for (int64_t i = 0; i < count; ++i) totals[i % size] = combine(totals[i % size], term(i));
    for (int half = size / 2; half > 0; half /= 2) {
      for (int i = 0; i < half; ++i) totals[i] = combine(totals[i + half], totals[i]);
    }
    return totals[0];
  }
  template <typename Body>
  void ForEach(int64_t count, const Body& body) const {
    Shuffled(count, body);
  }
  bool leads() const { return true; }

  int size;
};

}  // namespace

cudaError_t LaunchMap(int number, const void* functor, int64_t count, cudaStream_t stream) {
  if (host_cuda::Fails("launch")) return cudaErrorUnknown;
  Demand(count > 0 && stream, "a launch has a block, and is on our stream");
  MapFunctors::With(number, functor, [&](const auto& map) {
    host_cuda::Enqueue([map, count] { Shuffled(count, map); });
  });
  return cudaSuccess;
}

cudaError_t LaunchRows(int number, const void* functor, int64_t count, int64_t width,
                       cudaStream_t stream) {
  if (host_cuda::Fails("launch")) return cudaErrorUnknown;
  Demand(count > 0 && stream, "a launch has a block, and is on our stream");
  RowFunctors::With(number, functor, [&](const auto& rows) {
    host_cuda::Enqueue([rows, count, team = HostTeam{TeamSize(width)}] {
      Shuffled(count, [&](int64_t row) { team.size == 1 ? rows(row, Solo()) : rows(row, team); });
    });
  });
  return cudaSuccess;
}

cudaError_t SortPairs(void* workspace, size_t& workspace_bytes, const uint32_t* keys,
                      const uint32_t* values, uint32_t* sorted_keys, uint32_t* sorted_values,
                      int count, int bits, cudaStream_t) {
  if (host_cuda::Fails("sort")) return cudaErrorUnknown;
  const size_t bytes = count * sizeof(uint32_t);
  if (!workspace) {
    workspace_bytes = 2 * bytes + 1;
    return cudaSuccess;
  }
  host_cuda::CheckArrays(
      {{keys, bytes}, {values, bytes}},
      {{sorted_keys, bytes}, {sorted_values, bytes}, {workspace, workspace_bytes}});
  host_cuda::Scribble(workspace, workspace_bytes);
  host_cuda::Enqueue([=] {
    std::vector<int> order(count);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](int i) { return keys[i] % (uint64_t{1} << bits); });
    for (int i = 0; i < count; ++i) {
      sorted_keys[i] = keys[order[i]];
      sorted_values[i] = values[order[i]];
    }
  });
  return cudaSuccess;
}

}  // namespace oarlock::cuda
