// What `oarlock plan` prints for a model.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "cli/device_report.h"
#include "passes/memory/report.h"
#include "runtime/compile.h"

namespace oarlock {

class PlanReport {
 public:
  // Without `all`, each list is cut short.
  PlanReport(Compiled& compiled, bool all, Device device);

  void PrintSummary() const;
  void PrintWhy(const Value& value) const;
  Explanation Why(const Value& value) const { return Explain(value, plan_, refusals_, name_); }
  void Write(llvm::json::OStream& json, std::span<const Value* const> why) const;

 private:
  double Gap() const;
  void PrintRest(size_t count) const;
  void WritePeak(llvm::json::OStream& json) const;
  void WriteRefusal(llvm::json::OStream& json, const Refusal& refusal) const;
  void WriteWhy(llvm::json::OStream& json, const Value& value) const;

  const Plan& plan_;
  const std::vector<Refusal>& refusals_;
  const OpNamer name_;
  const Peak peak_;
  const SharingCounts counts_;
  const size_t rows_;
  std::optional<DeviceReport> devices_;
};

}  // namespace oarlock
