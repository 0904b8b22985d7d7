#include "inspect/view/memory_data.h"

#include "passes/memory/report.h"
#include "support/utf8.h"

namespace oarlock::view {
namespace {

class MemoryWriter {
 public:
  MemoryWriter(llvm::json::OStream& json, const Compiled& compiled, const Outline& outline)
      : json_(json),
        plan_(compiled.plan),
        outline_(outline),
        refusals_(compiled.refusals),
        occupants_(plan_.buffers.size()) {
    for (const Op* op : plan_.steps) {
      for (const Value& result : op->results()) {
        if (result.home() && plan_[result].fixed())
          occupants_[plan_[result].buffer].push_back(&result);
      }
    }
    for (const Refusal& refusal : refusals_) {
      concerning_[refusal.operand].push_back(refusal);
      concerning_[refusal.result].push_back(refusal);
    }
    std::ranges::stable_sort(refusals_, std::greater(), &Refusal::bytes);
  }

  void Run() {
    const SharingCounts counts = CountSharing(plan_);
    json_.attribute("arena", plan_.arena_bytes);
    json_.attribute("lowerBound", plan_.lower_bound_bytes);
    json_.attribute("noReuse", plan_.no_reuse_bytes);
    json_.attribute("state", plan_.state_bytes);
    json_.attribute("inPlace", counts.in_place);
    json_.attribute("views", counts.views + counts.parts);
    json_.attribute("pooled", counts.pooled);
    json_.attribute("peak",
                    std::ranges::find(plan_.steps, FindPeak(plan_).op) - plan_.steps.begin());
    json_.attributeArray("steps", [&] {
      for (const Op* op : plan_.steps) json_.value(outline_.node_of[op->id()]);
    });
    json_.attributeArray("buffers", [&] {
      for (int i = 0; i < std::ssize(plan_.buffers); ++i) {
        if (plan_.buffers[i].space == PlannedBuffer::kArena) json_.object([&] { WriteBuffer(i); });
      }
    });
    json_.attributeArray("refusals", [&] {
      for (const Refusal& refusal : refusals_)
        json_.value({Utf8(Explain(refusal, outline_.name)), plan_[*refusal.result].buffer});
    });
  }

 private:
  void WriteBuffer(int id) {
    const PlannedBuffer& buffer = plan_.buffers[id];
    json_.attribute("id", id);
    json_.attribute("offset", buffer.offset);
    json_.attribute("size", buffer.size);
    json_.attribute("begin", buffer.begin);
    json_.attribute("end", buffer.end);
    if (occupants_[id].empty() && buffer.first) occupants_[id].push_back(buffer.first);
    json_.attributeArray("values", [&] {
      for (const Value* value : occupants_[id]) json_.object([&] { WriteValue(*value); });
    });
  }

  void WriteValue(const Value& value) {
    const Explanation why = Explain(value, plan_, concerning_[&value], outline_.name);
    json_.attribute("name", Utf8(value.name()));
    json_.attribute("type", value.type().ToString());
    json_.attribute("from", outline_.Producer(value));
    json_.attributeArray("why", [&] {
      json_.value(Utf8(why.sharing));
      for (const std::string& line : why.afterwards) json_.value(Utf8(line));
    });
  }

  llvm::json::OStream& json_;
  const Plan& plan_;
  const Outline& outline_;
  std::vector<Refusal> refusals_;
  std::vector<std::vector<const Value*>> occupants_;  // By buffer.
  llvm::DenseMap<const Value*, std::vector<Refusal>> concerning_;
};

}  // namespace

void WriteMemory(llvm::json::OStream& json, const Compiled& compiled, const Outline& outline) {
  MemoryWriter(json, compiled, outline).Run();
}

}  // namespace oarlock::view
