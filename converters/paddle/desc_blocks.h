// The first half of an import: blocks, their links and their variables.
#pragma once

#include <vector>

#include "desc/framework.pb.h"
#include "ir/builder.h"
#include "support/status.h"

namespace oarlock {

// Also reads the versions. Returns for each block whether it can be a region: exactly one attribute
// in the program names it, and the same goes for the other blocks in that attribute.
absl::StatusOr<std::vector<bool>> DeclareBlocks(const proto::ProgramDesc& program,
                                                Builder& builder);

// The blocks that a BLOCK or BLOCKS attribute names.
std::vector<int> BlocksOf(const proto::OpDesc::Attr& attr);

}  // namespace oarlock
