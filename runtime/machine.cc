#include "runtime/machine.h"

#include <algorithm>

#include "ir/devices.h"

namespace oarlock {

// SplitMix64.
uint64_t SeedSequence::Next() {
  uint64_t bits = seed_ + ++count_ * 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

Machine::Machine(const Graph& graph, const Plan& plan, Memory memory, SeedSequence& seeds,
                 bool sanitize)
    : Memory(memory),
      plan(plan),
      seeds(seeds),
      sanitize(sanitize),
      pools{{memory, false, sanitize}, {memory, true, sanitize}},
      buffers(plan.buffers.size()),
      cells(graph.value_id_bound()) {}

std::byte* Machine::Address(Location location) const {
  // An empty tensor is not an absent one, so its address is not null.
  alignas(kAlignment) static std::byte nowhere;
  return location.fixed() ? buffers[location.buffer] + location.offset : &nowhere;
}

Cell Machine::Allocate(Type type, bool on_device) {
  Cell cell{.type = type, .on_device = on_device};
  cell.chunk = pools[on_device].Take(cell.byte_size());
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
  return cell.chunk || !cell.data ? cell : Duplicate(cell, cell.on_device);
}

Cell Machine::WithoutGaps(const Cell& cell) {
  if (!cell.has_gaps()) return cell;
  Cell dense = Allocate(cell.type);
  CloseGaps(cell, dense.data);
  return dense;
}

Cell Machine::Duplicate(const Cell& cell, bool on_device) {
  Cell copy = cell;
  copy.on_device = on_device;
  copy.chunk = pools[on_device].Take(cell.byte_size());
  copy.data = copy.chunk->data();
  Copy(copy.data, on_device, cell.data, cell.on_device, cell.byte_size());
  return copy;
}

absl::Status Machine::Store(const Cell& source, const Value& target) {
  Cell& cell = (*this)[target];
  if (IsPooled(target)) {
    const bool crosses = stream && source.data && source.on_device != OnDevice(target);
    cell = crosses ? Duplicate(source, !source.on_device) : Keep(source);
    return status();
  }
  OARLOCK_REQUIRE(source.defined(), target.name(), " would get a value that was never written");
  OARLOCK_REQUIRE(source.type == cell.type, target.name(), " should be ", cell.type, ", but is ",
                  source.type);
  Copy(cell.data, cell.on_device, source.data, source.on_device, cell.byte_size());
  cell.lod = source.lod;
  return status();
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
