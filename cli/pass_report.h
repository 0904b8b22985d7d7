// What `opt` tells of a pipeline's run.
#pragma once

#include <string>

#include "inspect/check.h"
#include "passes/manager.h"

namespace oarlock {

// A table of the passes, and the count of each pattern.
std::string FormatReport(const PassManager& manager);
std::string FormatRemarks(const Record& record);
std::string FormatCheck(const Record& record, const RewriteChecker& checker);

// All three. `checker` may be null.
void PrintPipelineJson(const PassManager& manager, const RewriteChecker* checker);

}  // namespace oarlock
