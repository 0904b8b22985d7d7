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

// The blocks that a BLOCK or BLOCKS attribute of an op names, but for a last one that is only the
// gradient of the op's own: pylayer lists that too, though it is pylayer_grad that runs it.
std::vector<int> BlocksOf(const proto::ProgramDesc& program, const proto::OpDesc& op,
                          const proto::OpDesc::Attr& attr);

// What the attribute then holds in the graph, where blocks may be renumbered or erased.
inline constexpr int64_t kGradientBlock = -1;

}  // namespace oarlock
