#pragma once

#include "passes/pass.h"

namespace oarlock::precision {

// Keeps small gradients from vanishing in f16, with Paddle's ops: the loss is multiplied by the new
// weight loss_scaling, and the gradients are divided by it. A step that overflows has no gradient,
// and halves that weight; after many good ones it doubles. A program that does so already is left.
//
// The backward part must be withdrawn (GradientKeeper). Raises.
void ScaleLoss(Rewriter& rewriter, double initial_scale);

}  // namespace oarlock::precision
