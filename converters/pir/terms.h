// The ops of Paddle 2.6 with which lowering computes what no single one of them does. Unlike the
// functions of ops/prim/prim.h these build no primitives, so stock Paddle runs what they make.
#pragma once

#include <string_view>

#include "ir/emitter.h"

namespace oarlock::pir {

// As Emitter::Call.
Term Call(std::string_view type, const Terms& operands, const AttrList& attrs = {});
// With one result in each of the slots `wanted`, and no others but the by-products that it needs.
Emitted Emit(std::string_view type, const NamedTerms& operands, const AttrList& attrs,
             std::initializer_list<std::string_view> wanted);

inline Term operator+(Term x, Term y) { return Call("elementwise_add", {x, y}); }
inline Term operator-(Term x, Term y) { return Call("elementwise_sub", {x, y}); }
inline Term operator*(Term x, Term y) { return Call("elementwise_mul", {x, y}); }
inline Term operator/(Term x, Term y) { return Call("elementwise_div", {x, y}); }
inline Term operator<(Term x, Term y) { return Call("less_than", {x, y}); }
inline Term Where(Term test, Term x, Term y) { return Call("where", {test, x, y}); }  // One shape.
Term Scale(Term x, double factor, double bias = 0);
Term Cast(Term x, DType dtype);
Term RoundToEven(Term x);
Term MatMul(Term x, Term y, bool transpose_x = false, bool transpose_y = false);
Term Reduce(std::string_view type, Term x, const Dims& axes, bool keep);

Term Constant(Emitter& emitter, double value, DType dtype, const Dims& dims = {});
Term NumberLike(Term x, double value);  // Without axes, and of the element type of x.
Term FilledLike(Term x, double value, DType dtype = DType::kUnknown);
Term Vector(Emitter& emitter, const Dims& numbers);  // Of i32.
Term Join(Terms numbers);                            // Of tensors with one element each, a vector.
Term Range(Term count);                              // From 0.

inline Term ShapeOf(Term x) { return Call("shape", {x}); }
Term Lengths(Term x, int64_t begin, int64_t end);  // Of these axes, as a vector.
Term Reshape(Term x, const Dims& dims);
Term Slice(Term x, const Dims& axes, Term starts, Term ends);
Terms Split(Term x, int count, int axis);
Term ExpandTo(Term x, Term shape);
Terms Broadcast(Terms operands);
// Undoes the broadcast of `x` in its gradient.
Term SumLike(Term gradient, Term x);
// `index`, with `length` added where it is negative.
Term FromEnd(Term index, Term length);

std::vector<Value*> ValuesOf(const Terms& terms);

}  // namespace oarlock::pir
