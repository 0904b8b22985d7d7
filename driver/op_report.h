#pragma once

#include <string>
#include <vector>

#include "ir/schema.h"
#include "llvm/Support/JSON.h"

namespace oarlock {

// "X", "Bias?", "Parts*".
std::vector<std::string> SpellSlots(const std::vector<SlotSchema>& slots);

// The keys of `oarlock ops --json` that say how an op is written.
void WriteInterface(llvm::json::OStream& json, const Schema& schema);

}  // namespace oarlock
