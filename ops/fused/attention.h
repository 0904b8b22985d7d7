// The geometry of fused_attention_qkv.
#pragma once

#include "ir/op_view.h"

namespace oarlock {

// Axes are [batch..., length, width], or with `heads_inner` [batch, length, heads, width], where
// the heads then count as the last axis of the batch.
struct Attention {
  Dims batch;
  Dim queries = 1;
  Dim keys = 1;
  Dim key_width = 1;
  Dim value_width = 1;
};

absl::StatusOr<Attention> AttentionOf(const OpView& op);

}  // namespace oarlock
