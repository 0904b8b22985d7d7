#include "runtime/machine.h"

#include <algorithm>

#include "kernels/kernel.h"

namespace oarlock {

// SplitMix64.
uint64_t SeedSequence::Next() {
  uint64_t bits = state_ += 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

Machine::Machine(const Graph& graph, const Plan& plan, SeedSequence& seeds, bool sanitize)
    : plan(plan),
      seeds(seeds),
      sanitize(sanitize),
      pool(sanitize),
      buffers(plan.buffers.size()),
      cells(graph.value_id_bound()) {}

std::byte* Machine::Address(Location location) const {
  // An empty tensor is not an absent one, so its address is not null.
  alignas(kAlignment) static std::byte nowhere;
  return location.fixed() ? buffers[location.buffer] + location.offset : &nowhere;
}

Cell Machine::Allocate(Type type) {
  Cell cell{.type = type};
  cell.chunk = pool.Take(cell.byte_size());
  cell.data = cell.chunk->data();
  return cell;
}

Cell Machine::Zeros(Type type) {
  if (!type.IsStatic()) return {};
  Cell cell = Allocate(type);
  std::fill_n(cell.data, cell.byte_size(), std::byte{0});
  return cell;
}

Cell Machine::Keep(const Cell& cell) {
  if (cell.chunk || !cell.data) return cell;
  Cell copy = cell;
  copy.chunk = pool.Take(cell.byte_size());
  copy.data = copy.chunk->data();
  CopyBytes(copy.data, cell.data, cell.byte_size());
  return copy;
}

absl::Status Machine::Store(const Cell& source, const Value& target) {
  Cell& cell = (*this)[target];
  if (IsPooled(target)) {
    cell = Keep(source);
    return absl::OkStatus();
  }
  OARLOCK_REQUIRE(source.defined(), target.name(), " would get a value that was never written");
  OARLOCK_REQUIRE(source.type == cell.type, target.name(), " should be ", cell.type, ", but is ",
                  source.type);
  CopyBytes(cell.data, source.data, cell.byte_size());
  cell.lod = source.lod;
  return absl::OkStatus();
}

void Machine::Release(const Op& op) {
  const auto found = plan.releases.find(&op);
  if (found == plan.releases.end()) return;
  for (const Value* value : found->second) (*this)[*value].LetGo();
}

absl::StatusOr<int64_t> ReadScalar(const Cell& cell, std::string_view what) {
  OARLOCK_REQUIRE(cell.defined(), what, " was never written");
  int64_t value = 0;
  OARLOCK_REQUIRE(cell.type.dense() && cell.type.size() == 1 &&
                      ConvertElements(cell.type.dtype(), cell.data, DType::kI64, &value, 1),
                  what, " must have one element, but is ", cell.type);
  return value;
}

}  // namespace oarlock
