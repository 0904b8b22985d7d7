// What stock Paddle needs of an op beyond what the op means. Paddle's own Python API writes these
// for its callers, so whoever builds an op should not have to know of them.
#pragma once

#include "ir/op_spec.h"
#include "support/status.h"

namespace oarlock {

// Sets the attributes that only repeat an operand's type or another attribute, and gives listed
// elements the form that Paddle expects under the program's op versions.
void DeriveAttrs(OpSpec& spec, const Graph& graph);

// Sets attributes in a spec of `op`, each in the kind that it has there.
absl::Status ChangeAttrs(const Op& op, const AttrList& attrs, OpSpec& spec);

// Adds each required result that is absent, without a home; with `by_products_only`, only those
// that a gradient op may read.
void AddResults(OpSpec& spec, const Schema& schema, bool by_products_only = false);

// Adds what Paddle looks up as it builds the op's gradient, though it runs the op without.
void AddWhatTheGradientNeeds(OpSpec& spec, const Schema& schema);

// Changes a spec of `op` so that it keeps what its gradient op reads. Returns whether it had to.
bool MakeDifferentiable(const Op& op, OpSpec& spec);

// Without this result, stock Paddle 2.6 fails on the CPU, or gets the gradient op's others wrong.
bool PaddleNeedsGradient(std::string_view type, std::string_view slot);

// Gives an op without a schema the result `Out`, unless it has some.
void AddResultIfUnknown(OpSpec& spec, const Graph& graph);

}  // namespace oarlock
