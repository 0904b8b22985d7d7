#pragma once

#include <string>

#include "verify/generator/generator.h"

namespace oarlock {

// It must survive the text form, give the same bits planned and fresh, and keep its values under
// the passes that `seed` chooses, also after export. Unless `folder` is empty, it is written there
// as a corpus case for stock Paddle to run, with Oarlock's results as the expected ones and the
// program after the passes as optimised.pdmodel.
absl::Status CheckProgram(const GeneratedProgram& program, uint64_t seed,
                          const std::string& folder);

}  // namespace oarlock
