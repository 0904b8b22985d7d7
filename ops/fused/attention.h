// The geometry of fused_attention_qkv.
#pragma once

#include "ir/op_view.h"

namespace oarlock {

// Axes are [batch..., length, width], or with `heads_inner` [batch, length, heads, width], where
// the heads then count as the last axis of the batch.
struct Attention {
  Dims batch;  // Of the result.
  // Those of the operands, with K and V as if their heads had been repeated.
  Dims q_batch;
  Dims k_batch;
  Dims v_batch;
  Dim queries = 1;
  Dim keys = 1;
  Dim key_width = 1;
  Dim value_width = 1;
  bool mask_widens = false;  // The mask may have more queries than Q, or more keys than K.

  // Whether none of Q, K and V is broadcast.
  bool HasOwnHeads() const {
    return !mask_widens && MustEqual(q_batch, batch) && MustEqual(k_batch, batch) &&
           MustEqual(v_batch, batch);
  }
};

// The axis of K and V that holds the heads.
inline int HeadsAxis(const AttrReader& op, int rank) {
  return op.Bool("heads_inner") ? 2 : rank - 3;
}

absl::StatusOr<Attention> AttentionOf(const OpView& op);

}  // namespace oarlock
