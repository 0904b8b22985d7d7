// What `opt` tells of a pipeline's run.
#pragma once

#include <optional>
#include <string>

#include "converters/pir/check.h"
#include "passes/manager.h"
#include "verify/check/check.h"

namespace oarlock {

struct CheckedConversion {
  ConversionCheck counts;
  std::string obstacle;  // Why no values were compared; empty if they were.
};

// A table of the passes, and the count of each pattern.
std::string FormatReport(const PassManager& manager);
std::string FormatRemarks(const Record& record);
std::string FormatCheck(const Record& record, const Checker& checker);
std::string FormatConversion(const CheckedConversion& conversion);

// All of them. `checker` may be null.
void PrintPipelineJson(const PassManager& manager, const Checker* checker,
                       const std::optional<CheckedConversion>& conversion);

}  // namespace oarlock
