// Writes the text form (.oir), which docs/ir.md describes.
#pragma once

#include <string>
#include <string_view>

#include "ir/graph.h"
#include "support/status.h"

namespace oarlock {

struct PrintOptions {
  // A view for reading, which is not lossless: no bookkeeping, default attributes or empty slots,
  // and declarations only of variables with a flag that is true.
  bool brief = false;
  // Also the weights, if CanPrintWeights with at most so many elements.
  int64_t weight_elements = 0;
};

// Whether all are plain tensors of their declared types, with at most `most` elements together.
bool CanPrintWeights(const Graph& graph, int64_t most);

// Fails if the text would lack the body of a user's op.
absl::Status CheckPrintable(const Graph& graph);

std::string PrintGraph(const Graph& graph, const PrintOptions& options = {});
// The same in pieces, so that a large program is never in memory as a whole.
void PrintGraph(const Graph& graph, const PrintOptions& options,
                llvm::function_ref<void(std::string_view)> write);

// One brief line, without versions, regions or a line end.
std::string PrintOp(const Op& op);
// The brief body of a user's op.
std::string PrintDefinition(const Op& op);

}  // namespace oarlock
