// A fuzz target is a function of a file's bytes, and one line to register it:
//
//   OARLOCK_FUZZ_TARGET("csv", [](std::string_view text) { return ParseTable(text).status(); });
//
// It may refuse its input. A crash, a hang, a sanitizer's report, a status that stands for a fault
// of ours (kInternal, kAborted) and a std::bad_alloc that it lets through are faults.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "support/status.h"

namespace oarlock::fuzz {

using Target = absl::Status (*)(std::string_view bytes);

std::map<std::string_view, Target>& Targets();

// Ends the process if the status is a fault, and otherwise returns whether it is OK.
bool Succeeded(const absl::Status& status);

// The path of a file in memory that holds `bytes` until the next call.
std::string AsFile(std::string_view bytes);

// A path in a temporary folder, for what needs a name. The folder goes when the process exits.
std::string InScratch(std::string_view name);

#define OARLOCK_FUZZ_TARGET(name, ...)                            \
  [[maybe_unused]] const bool OARLOCK_CONCAT(kTarget, __LINE__) = \
      ::oarlock::fuzz::Targets().emplace(name, __VA_ARGS__).second

}  // namespace oarlock::fuzz
