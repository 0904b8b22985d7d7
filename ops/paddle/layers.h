// What the bodies of convolutions, products, normalisations and resampling ops share.
#pragma once

#include "llvm/ADT/STLFunctionalExtras.h"
#include "ops/paddle/window.h"
#include "ops/prim/prim.h"

namespace oarlock::layers {

// Half-precision numbers as f32, in which sums and statistics are computed.
Term Wide(Term x);
// With the element type and the shape of `like`.
Term Like(Term x, Term like);
// A vector, ready to be broadcast along that axis of x.
Term Along(Term vector, Term x, int axis);
Term Numbers(Emitter& emitter, DType dtype, const Dims& dims, const std::vector<double>& elements);

// Raises unless the operand is absent or has this shape, in which kDynamic matches anything.
void RequireShape(const OpView& op, std::string_view slot, const Dims& dims);

// The gradient of a linear function, which does not depend on the elements of x.
Term LinearGradient(llvm::function_ref<Term(Term)> function, Term x, Term dy);

struct Padding {
  Size before;
  Size after;
};
// That which the op's attributes ask for on one axis.
Padding PaddingOf(const OpView& op, const WindowAxis& axis, const Size& length, const Size& kernel);
// The same, with the further pixels over which the last window may hang.
Padding CoveringPadding(const OpView& op, const WindowAxis& axis, const Size& length,
                        const Size& kernel, bool round_up = false);

// Reads x [batch, channels, ...] at points [batch, ...], given in pixels by a term for each of its
// other axes. Between pixels it is linear, and outside them zero.
Term Sample(Term x, const Terms& positions, bool nearest = false);

// These two build only stock ops.
Term PlusBias(Term x, Term bias);  // Along the last axis.
// By the attribute `activation_type`, and for hard_sigmoid `slope` and `offset`.
Term Activated(const OpView& op, Term x);

// As `fc` does it, of these two.
Term FullyConnected(BodyContext& op, Term x, Term weights);

// With the inputs and attributes that all convolutions have.
Schema& DefineConvolution(std::string_view type, int rank,
                          std::string_view inputs = "Input Filter");
// Defines `fc`, or an op that extends it with the input Residual.
Schema& DefineFc(std::string_view type);

}  // namespace oarlock::layers
