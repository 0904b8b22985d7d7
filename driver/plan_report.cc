#include "driver/plan_report.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "driver/format.h"
#include "ir/devices.h"
#include "passes/memory/report.h"
#include "runtime/coverage.h"
#include "runtime/device_work.h"
#include "support/text.h"
#include "support/utf8.h"

namespace oarlock {
namespace {

using Json = llvm::json::OStream;

// The share of a back end with memory of its own.
struct DeviceShare {
  DeviceShare(const Compiled& compiled, const Backend& backend)
      : name(backend.name),
        host_work(WorkLeftOnHost(backend, *compiled.graph, compiled.known)),
        work(WorkOfStep(backend, compiled)) {
    for (const PlannedBuffer& buffer : compiled.plan.buffers) {
      if (buffer.on_device && buffer.space != PlannedBuffer::kArena) state_bytes += buffer.size;
    }
    for (const Op* op : compiled.plan.steps) {
      ops += OnDevice(*op);
      transfers += IsTransfer(*op);
    }
  }

  std::string_view name;
  std::map<std::string, int64_t> host_work;
  Work work;
  int64_t state_bytes = 0;
  int64_t ops = 0;
  int64_t transfers = 0;
};

llvm::json::Value NameOrNull(const Value* value) {
  return value ? llvm::json::Value(Utf8(value->name())) : nullptr;
}

class Reporter {
 public:
  Reporter(const Compiled& compiled, std::string_view formula, const Backend& backend, bool all)
      : plan_(compiled.plan),
        formula_(formula),
        refusals_(compiled.refusals),
        name_(*compiled.graph),
        rows_(all ? SIZE_MAX : 10) {
    if (backend.has_own_memory()) device_.emplace(compiled, backend);
  }

  Explanation Why(const Value& value) const { return Explain(value, plan_, refusals_, name_); }

  std::vector<std::string> Lines(const Value& value) const {
    Explanation why = Why(value);
    why.afterwards.insert(why.afterwards.begin(), {why.origin, why.sharing, why.place});
    return why.afterwards;
  }

  std::string Summary() const {
    const auto ratio = [](int64_t a, int64_t b) { return b == 0 ? 1 : 1.0 * a / b; };
    const double gap = ratio(plan_.arena_bytes, plan_.lower_bound_bytes) - 1;
    const std::string times =
        absl::StrFormat("%.1f times the arena", ratio(plan_.no_reuse_bytes, plan_.arena_bytes));
    std::string text = FormatTable(
        {{"arena", FormatBytes(plan_.arena_bytes),
          absl::StrFormat("%.2f%% above its lower bound", 100 * gap)},
         {"lower bound", FormatBytes(plan_.lower_bound_bytes)},
         {"with no reuse", FormatBytes(plan_.no_reuse_bytes), plan_.arena_bytes ? times : ""},
         {"state", FormatBytes(plan_.state_bytes)}},
        "", "lrl");
    const auto add = [&](const auto&... parts) { absl::StrAppend(&text, parts...); };
    if (!formula_.empty())
      add("\nAt any sizes, at most ", formula_, " bytes are in use at once, workspace aside\n");
    add("\n", Count(counts_.in_place, "result"), " in place, ", Count(counts_.views, "view"), ", ",
        Count(counts_.parts, "part"), " computed inside a concat\n");
    if (counts_.pooled > 0)
      add(Count(counts_.pooled, "value"),
          " from the pool, outside the arena: sized by data, or kept by a region\n");
    if (device_) {
      add("\nThe GPU has ", Count(device_->ops, "op"), ", ", FormatBytes(plan_.device_bytes),
          " of the arena and ", FormatBytes(device_->state_bytes), " of the state, with ",
          Count(device_->transfers, "transfer"),
          "\n  kernel launches and library calls: ", device_->work.launches, ", which move ",
          FormatBytes(device_->work.bytes_moved), "\n");
      for (const auto& [work, count] : device_->host_work)
        add("  on the CPU: ", count, " ", work, "\n");
    }
    if (peak_.op) {
      std::vector<std::vector<std::string>> rows;
      for (const auto& [bytes, value] : First(peak_.occupants)) {
        rows.push_back({FormatBytes(bytes), value ? std::string(value->name()) : "(workspace)",
                        value ? value->type().ToString() : "",
                        value && value->op() ? name_(*value->op()) : ""});
      }
      add("\nThe peak is at ", name_(*peak_.op), ", with ",
          Count(std::ssize(peak_.occupants), "buffer"), " alive:\n", FormatTable(rows, "  ", "r"),
          Rest(peak_.occupants.size()));
    }
    if (refusals_.empty()) return text;
    add("\n", Count(std::ssize(refusals_), "refusal"), ", the costliest first:\n");
    for (const Refusal& refusal : First(refusals_)) add("  ", Explain(refusal, name_), "\n");
    return text + Rest(refusals_.size());
  }

  void Write(Json& json, std::span<const Value* const> why, bool buffers) const {
    json.attribute("arena_bytes", plan_.arena_bytes);
    json.attribute("arena_formula",
                   formula_.empty() ? nullptr : llvm::json::Value(std::string(formula_)));
    json.attribute("lower_bound_bytes", plan_.lower_bound_bytes);
    json.attribute("no_reuse_bytes", plan_.no_reuse_bytes);
    json.attribute("state_bytes", plan_.state_bytes);
    json.attribute("in_place", counts_.in_place);
    json.attribute("views", counts_.views);
    json.attribute("parts", counts_.parts);
    json.attribute("pooled", counts_.pooled);
    if (device_) json.attributeObject(device_->name, [&] { WriteDevice(json); });
    if (peak_.op) json.attributeObject("peak", [&] { WritePeak(json); });
    WriteObjects(json, "refusals", refusals_, [&](const Refusal& refusal) {
      json.attribute("op", Utf8(name_(*refusal.result->op())));
      json.attribute("result", Utf8(refusal.result->name()));
      json.attribute("operand", Utf8(refusal.operand->name()));
      json.attribute("cause", llvm::StringRef(NameOf(refusal.cause)));
      json.attribute("bytes", refusal.bytes() < 0 ? nullptr : llvm::json::Value(refusal.bytes()));
      json.attribute("message", Utf8(Explain(refusal, name_)));
    });
    if (buffers) WriteBuffers(json);
    if (why.empty()) return;
    WriteObjects(json, "why", why, [&](const Value* value) {
      json.attribute("name", Utf8(value->name()));
      json.attribute("shares_memory", SharesMemory(*value));
      json.attribute("lines", llvm::json::Array(llvm::map_range(Lines(*value), Utf8)));
    });
  }

 private:
  template <typename T>
  std::span<const T> First(const std::vector<T>& items) const {
    return std::span(items).first(std::min(rows_, items.size()));
  }

  std::string Rest(size_t count) const {
    return count > rows_ ? absl::StrCat("  and ", count - rows_, " more (--all lists them)\n") : "";
  }

  void WriteDevice(Json& json) const {
    json.attribute("arena_bytes", plan_.device_bytes);
    json.attribute("state_bytes", device_->state_bytes);
    json.attribute("ops", device_->ops);
    json.attribute("transfers", device_->transfers);
    json.attribute("launches", device_->work.launches);
    json.attribute("bytes_moved", device_->work.bytes_moved);
    json.attributeObject("left_on_cpu", [&] {
      for (const auto& [work, count] : device_->host_work) json.attribute(Utf8(work), count);
    });
  }

  void WritePeak(Json& json) const {
    json.attribute("op", Utf8(name_(*peak_.op)));
    WriteObjects(json, "values", First(peak_.occupants), [&](const Peak::Occupant& occupant) {
      json.attribute("name", NameOrNull(occupant.value));
      json.attribute("bytes", occupant.bytes);
    });
  }

  void WriteBuffers(Json& json) const {
    const auto in_arena = [](const PlannedBuffer& b) { return b.space == PlannedBuffer::kArena; };
    const auto buffers = llvm::make_filter_range(plan_.buffers, in_arena);
    WriteObjects(json, "buffers", buffers, [&](const PlannedBuffer& buffer) {
      json.attribute("name", NameOrNull(buffer.first));
      json.attribute("offset", buffer.offset);
      json.attribute("bytes", buffer.size);
      json.attribute("begin", buffer.begin);
      json.attribute("end", buffer.end);
    });
  }

  const Plan& plan_;
  const std::string_view formula_;
  const std::vector<Refusal>& refusals_;
  const OpNamer name_;
  const size_t rows_;  // Of each list.
  const Peak peak_ = FindPeak(plan_);
  const SharingCounts counts_ = CountSharing(plan_);
  std::optional<DeviceShare> device_;
};

}  // namespace

PlanReport ReportPlan(Compiled& compiled, std::string_view formula, const Backend& backend,
                      const PlanOptions& options) {
  std::ranges::stable_sort(compiled.refusals, std::greater(), &Refusal::bytes);
  const Reporter reporter(compiled, formula, backend, options.all);
  std::vector<const Value*> explained;
  for (const std::string& name : options.why)
    llvm::append_range(explained, ValuesNamed(*compiled.graph, name));
  PlanReport report;
  if (options.json) {
    report.text = FormatJson([&](Json& json) { reporter.Write(json, explained, options.buffers); });
  } else if (explained.empty()) {
    report.text = reporter.Summary();
  } else {
    for (const Value* value : explained)
      absl::StrAppend(&report.text, absl::StrJoin(reporter.Lines(*value), "\n  "), "\n");
  }
  std::vector<std::string> failures;
  for (const std::string& name : options.in_place) {
    const Value& last = *ValuesNamed(*compiled.graph, name).back();
    if (!SharesMemory(last))
      failures.push_back(
          absl::StrCat(name, " has memory of its own: ", reporter.Why(last).sharing));
  }
  if (!failures.empty()) report.verdict = absl::AbortedError(absl::StrJoin(failures, "\n"));
  return report;
}

}  // namespace oarlock
