#include "cli/device_report.h"

#include "ir/devices.h"
#include "llvm/Support/JSON.h"
#include "runtime/coverage.h"
#include "support/text.h"
#include "support/utf8.h"

namespace oarlock {

DeviceReport::DeviceReport(const Compiled& compiled, const Backend& backend)
    : name_(backend.name),
      arena_bytes_(compiled.plan.device_bytes),
      host_work_(WorkLeftOnHost(backend, *compiled.graph, compiled.known)) {
  for (const PlannedBuffer& buffer : compiled.plan.buffers) {
    if (buffer.on_device && buffer.space != PlannedBuffer::kArena) state_bytes_ += buffer.size;
  }
  for (const Op* op : compiled.plan.steps) {
    ops_ += OnDevice(*op);
    transfers_ += IsTransfer(*op);
  }
}

void DeviceReport::Print() const {
  oarlock::Print("\nThe GPU has ", Count(ops_, "op"), ", ", FormatBytes(arena_bytes_),
                 " of the arena and ", FormatBytes(state_bytes_), " of the state, with ",
                 Count(transfers_, "transfer"), "\n");
  for (const auto& [work, count] : host_work_)
    oarlock::Print("  on the CPU: ", count, " ", work, "\n");
}

void DeviceReport::Write(llvm::json::OStream& json) const {
  json.attribute("arena_bytes", arena_bytes_);
  json.attribute("state_bytes", state_bytes_);
  json.attribute("ops", ops_);
  json.attribute("transfers", transfers_);
  json.attributeObject("left_on_cpu", [&] {
    for (const auto& [work, count] : host_work_) json.attribute(Utf8(work), count);
  });
}

}  // namespace oarlock
