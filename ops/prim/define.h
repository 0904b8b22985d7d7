// What the definitions of the primitives share.
#pragma once

#include <string_view>

#include "ops/prim/prim.h"

namespace oarlock::prim {

// Defines prim.NAME with the result Out, whose type the rule gives. The rule may raise.
Schema& DefinePrimitive(std::string_view name, std::string_view inputs,
                        std::function<Type(ShapeContext&)> rule);

// The element type in the attribute `type`.
DType TypeAttr(const OpView& op);
// An attribute of axes, which must rise and be below `rank`.
Dims AxesAttr(const OpView& op, int rank);
int AxisAttr(const OpView& op, int rank);
// The same axes, counted from the start and sorted.
Dims SortedAxes(Term x, const Dims& axes);

bool HasShape(Term x, const Shape& shape);
// Builds the op on `x`, with the attribute `shape`.
Term Shaped(OpSpec spec, Term x, const Shape& shape);
// What is known of the elements of X, if they may be sizes. This is how the lengths in a `shape`
// reach a later reshape.
std::optional<Dims> SizeContents(const OpView& op, int index = 0);

// The better known of two shapes that must be equal.
Dims Merged(const Dims& a, const Dims& b);
void RequireSameElements(Type a, Type b);
// How many windows fit into a length.
Dim WindowCount(Dim length, Dim size, int64_t stride, int64_t dilation);

}  // namespace oarlock::prim
