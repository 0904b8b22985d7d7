// The layout of the `rnn` op.
#pragma once

#include "ir/op_view.h"

namespace oarlock::tensor_ops {

enum class CellKind : uint8_t { kLstm, kGru, kTanh, kRelu };

// A cell is one direction of one layer; the two directions of a layer are neighbours.
struct RnnLayout {
  int64_t cells() const { return layers * directions; }
  // Positions in WeightList. That for the hidden state follows that for the input.
  int InputWeight(int64_t cell) const { return static_cast<int>(2 * cell); }
  int InputBias(int64_t cell) const { return static_cast<int>(2 * (cells() + cell)); }

  CellKind kind = CellKind::kTanh;
  int64_t layers = 1;
  int64_t directions = 1;
  int64_t hidden = 0;
  int64_t gate_width = 0;  // Of all gates together.
};

absl::StatusOr<RnnLayout> RnnLayoutOf(const OpView& op);

}  // namespace oarlock::tensor_ops
