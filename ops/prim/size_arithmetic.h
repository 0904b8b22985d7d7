// How the elements of small integer tensors pass through arithmetic, so that a size which a program
// computes from others is known as an expression.
#pragma once

#include <string_view>

#include "ir/dims.h"
#include "ir/op_view.h"
#include "llvm/ADT/STLFunctionalExtras.h"

namespace oarlock {

// Whether a tensor of this type may hold sizes.
bool MayBeShape(Type type);

// Sets the contents of the op's result to `function` of each element of X.
void FollowSizes(ShapeContext& op, llvm::function_ref<DimExpr(DimExpr)> function);
// The same for X and Y, if `name` is add, sub, mul, div, rem, floordiv, mod, min or max.
void FollowSizes(ShapeContext& op, std::string_view name);

}  // namespace oarlock
