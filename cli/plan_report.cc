#include "cli/plan_report.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "support/text.h"
#include "support/utf8.h"

namespace oarlock {
namespace {

// Rows of each list in the report, unless --all.
constexpr size_t kRows = 10;

template <typename T>
std::span<const T> First(size_t count, const std::vector<T>& items) {
  return std::span(items).first(std::min(count, items.size()));
}

}  // namespace

PlanReport::PlanReport(Compiled& compiled, bool all, Device device)
    : plan_(compiled.plan),
      refusals_(compiled.refusals),
      name_(*compiled.graph),
      peak_(FindPeak(plan_)),
      counts_(CountSharing(plan_)),
      rows_(all ? SIZE_MAX : kRows) {
  std::ranges::stable_sort(compiled.refusals, std::greater(), &Refusal::bytes);
  if (BackendOf(device).has_own_memory()) devices_.emplace(compiled, BackendOf(device));
}

void PlanReport::PrintSummary() const {
  const auto times = [&](int64_t bytes) {
    return plan_.arena_bytes == 0
               ? ""
               : absl::StrFormat("%.1f times the arena", 1.0 * bytes / plan_.arena_bytes);
  };
  PrintTable({{"arena", FormatBytes(plan_.arena_bytes),
               absl::StrFormat("%.2f%% above its lower bound", 100 * Gap())},
              {"lower bound", FormatBytes(plan_.lower_bound_bytes)},
              {"with no reuse", FormatBytes(plan_.no_reuse_bytes), times(plan_.no_reuse_bytes)},
              {"state", FormatBytes(plan_.state_bytes)}},
             "", "lrl");
  Print("\n", Count(counts_.in_place, "result"), " in place, ", Count(counts_.views, "view"), ", ",
        Count(counts_.parts, "part"), " computed inside a concat\n");
  if (counts_.pooled > 0)
    Print(Count(counts_.pooled, "value"),
          " from the pool, outside the arena: sized by data, or kept by a region\n");
  if (devices_) devices_->Print();
  if (peak_.op) {
    Print("\nThe peak is at ", name_(*peak_.op), ", with ",
          Count(std::ssize(peak_.occupants), "buffer"), " alive:\n");
    std::vector<std::vector<std::string>> rows;
    for (const auto& [bytes, value] : First(rows_, peak_.occupants)) {
      rows.push_back({FormatBytes(bytes), value ? std::string(value->name()) : "(workspace)",
                      value ? value->type().ToString() : "",
                      value && value->op() ? name_(*value->op()) : ""});
    }
    PrintTable(rows, "  ", "r");
    PrintRest(peak_.occupants.size());
  }
  if (refusals_.empty()) return;
  Print("\n", Count(std::ssize(refusals_), "refusal"), ", the costliest first:\n");
  for (const Refusal& refusal : First(rows_, refusals_)) Print("  ", Explain(refusal, name_), "\n");
  PrintRest(refusals_.size());
}

void PlanReport::PrintWhy(const Value& value) const {
  const Explanation why = Why(value);
  Print(why.origin, "\n  ", why.sharing, "\n  ", why.place, "\n");
  for (const std::string& line : why.afterwards) Print("  ", line, "\n");
}

void PlanReport::Write(llvm::json::OStream& json, std::span<const Value* const> why) const {
  json.attribute("arena_bytes", plan_.arena_bytes);
  json.attribute("lower_bound_bytes", plan_.lower_bound_bytes);
  json.attribute("no_reuse_bytes", plan_.no_reuse_bytes);
  json.attribute("state_bytes", plan_.state_bytes);
  json.attribute("in_place", counts_.in_place);
  json.attribute("views", counts_.views);
  json.attribute("parts", counts_.parts);
  json.attribute("pooled", counts_.pooled);
  if (devices_) json.attributeObject(devices_->name(), [&] { devices_->Write(json); });
  if (peak_.op) json.attributeObject("peak", [&] { WritePeak(json); });
  json.attributeArray("refusals", [&] {
    for (const Refusal& refusal : refusals_) json.object([&] { WriteRefusal(json, refusal); });
  });
  if (why.empty()) return;
  json.attributeArray("why", [&] {
    for (const Value* value : why) json.object([&] { WriteWhy(json, *value); });
  });
}

double PlanReport::Gap() const {
  return plan_.lower_bound_bytes == 0 ? 0 : 1.0 * plan_.arena_bytes / plan_.lower_bound_bytes - 1;
}

void PlanReport::PrintRest(size_t count) const {
  if (count > rows_) Print("  and ", count - rows_, " more (--all lists them)\n");
}

void PlanReport::WritePeak(llvm::json::OStream& json) const {
  json.attribute("op", Utf8(name_(*peak_.op)));
  json.attributeArray("values", [&] {
    for (const Peak::Occupant& occupant : First(rows_, peak_.occupants)) {
      json.object([&] {
        json.attribute("name",
                       occupant.value ? llvm::json::Value(Utf8(occupant.value->name())) : nullptr);
        json.attribute("bytes", occupant.bytes);
      });
    }
  });
}

void PlanReport::WriteRefusal(llvm::json::OStream& json, const Refusal& refusal) const {
  json.attribute("op", Utf8(name_(*refusal.result->op())));
  json.attribute("result", Utf8(refusal.result->name()));
  json.attribute("operand", Utf8(refusal.operand->name()));
  json.attribute("cause", llvm::StringRef(NameOf(refusal.cause)));
  json.attribute("bytes", refusal.bytes() < 0 ? nullptr : llvm::json::Value(refusal.bytes()));
  json.attribute("message", Utf8(Explain(refusal, name_)));
}

void PlanReport::WriteWhy(llvm::json::OStream& json, const Value& value) const {
  const Explanation why = Why(value);
  json.attribute("name", Utf8(value.name()));
  json.attribute("shares_memory", SharesMemory(value));
  json.attributeArray("lines", [&] {
    for (const std::string* line : {&why.origin, &why.sharing, &why.place}) json.value(Utf8(*line));
    for (const std::string& line : why.afterwards) json.value(Utf8(line));
  });
}

}  // namespace oarlock
