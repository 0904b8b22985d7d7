// What `opt` tells of a pipeline's run.
#pragma once

#include <optional>
#include <string>

#include "converters/pir/check.h"
#include "inspect/check.h"
#include "passes/manager.h"

namespace oarlock {

// A table of the passes, and the count of each pattern.
std::string FormatReport(const PassManager& manager);
std::string FormatRemarks(const Record& record);
std::string FormatCheck(const Record& record, const RewriteChecker& checker);
std::string FormatConversion(const ConversionCheck& conversion);

// All of them. `checker` may be null.
void PrintPipelineJson(const PassManager& manager, const RewriteChecker* checker,
                       const std::optional<ConversionCheck>& conversion);

}  // namespace oarlock
