// Gathers, scatters, embeddings and their gradients differ only in how their indices name blocks of
// a table. Each says so with Picks, and they share the loops that move the blocks.
#pragma once

#include <functional>

#include "kernels/cpu/tensor/common.h"

namespace oarlock::tensor_ops {

// The table is [outer, rows, block] and the list of picked blocks [outer, count, block].
struct Picks {
  // Checks the indices and gives the row of each pick, or kNoRow for one that reads zeros.
  using Locator = std::function<absl::Status(const KernelArgs&, int64_t* rows)>;
  static constexpr int64_t kNoRow = -1;

  // Its rows are in the workspace, until the next call.
  absl::StatusOr<const int64_t*> Locate(KernelArgs& args) const;

  void Gather(const int64_t* picked, const std::byte* table, std::byte* list) const;
  // Of picks with the same row, the last counts.
  void Scatter(const int64_t* picked, const std::byte* list, std::byte* table) const;
  void ScatterAdd(Adder add, const int64_t* picked, const std::byte* list, std::byte* table) const;
  void Clear(const int64_t* picked, std::byte* table) const;

  int64_t outer = 1;
  int64_t rows = 0;
  int64_t count = 0;
  int64_t block = 1;
  int64_t element_bytes = 0;
  int64_t workspace = 0;
  Locator locator;
};

using PicksRule = Picks (*)(KernelSetup& setup, Type table);

Picks GatherPicks(KernelSetup& setup, Type table);
Picks IndexSelectPicks(KernelSetup& setup, Type table);
Picks ScatterPicks(KernelSetup& setup, Type table);
Picks EmbeddingPicks(KernelSetup& setup, Type table);
Picks CoordinatePicks(KernelSetup& setup, Type table);
Picks AlongAxisPicks(KernelSetup& setup, Type table);

}  // namespace oarlock::tensor_ops
