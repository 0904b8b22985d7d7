// A chain as it runs: cut into tiles, with a home for each intermediate.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "kernels/cpu/elementwise/loops.h"
#include "kernels/elementwise/chain.h"

namespace oarlock::elementwise {

// Each thread has this much room for intermediates on its stack.
inline constexpr int64_t kScratchBytes = 32 << 10;

struct Instruction {
  ChainStep::Kind kind;
  int arity = 0;
  std::array<int, kMaxArity> arguments{};
  Place place;
  Dims strides;  // Of `place` along each axis of the loop, in elements.
  int64_t element_bytes = 0;

  // How the value varies: at all, and in a tile. Only what varies is computed.
  bool uniform = true;
  bool by_row = false;
  bool by_column = false;

  int64_t scratch = -1;  // An offset, if the value may need room.
  int64_t constant = 0;  // The bytes of one element.
  const Formula* formula = nullptr;
  bool copies = false;

  // A formula computes straight into the memory of the instruction that writes it, unless that
  // is the memory of one of `later_reads`.
  int write = -1;
  std::vector<int> later_reads;

  Fold fold = Fold::kSum;
  FoldLoop fold_loop = nullptr;
  int64_t totals = 0;  // An offset in the workspace.
  double divisor = 1;

  // Set on each run.
  std::byte* address = nullptr;
  bool direct = false;
};

class TiledLoop {
 public:
  absl::Status operator()(KernelArgs& args);

  DType dtype;
  int64_t element_bytes = 0;
  Dims axes;  // At least two; a tile spans the last two.
  std::vector<Instruction> instructions;
  int64_t tile_rows = 1;  // More than one only if the rows are whole.
  int64_t tile_columns = 1;

  // Each of `parts` threads takes a range of the `batches`, which have `batch_tiles` each.
  int parts = 1;
  int64_t batches = 0;
  int64_t batch_tiles = 1;
  int total_copies = 1;  // One if no two parts add to the same total, and otherwise `parts`.

  // What a thread knows of a value. The alignment keeps threads off each other's cache lines.
  struct alignas(64) Cell {
    Source source;
    int64_t scalar;
  };
  std::vector<Cell> cells;  // By part, then by instruction.

 private:
  struct Tile;

  void RunPart(int part, const KernelArgs& args);
  void Read(const Instruction& step, const Tile& tile, Cell& cell) const;
  void Apply(const Instruction& step, const Tile& tile, const Cell* values, Cell& cell) const;
  void StartTotals(const Instruction& step, const KernelArgs& args) const;
  void FinishTotals(const Instruction& step, const KernelArgs& args) const;
};

}  // namespace oarlock::elementwise
