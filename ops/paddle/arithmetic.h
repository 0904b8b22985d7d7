// What the bodies of arithmetic ops, reductions and scans share.
#pragma once

#include <bit>

#include "ops/prim/prim.h"

namespace oarlock {

inline bool IsInexact(Term x) { return ElementsOf(x.dtype()) & kInexact; }
inline Term IsTrue(Term x) { return x.dtype() == DType::kBool ? x : x != 0; }
inline Term IsInf(Term x) { return IsInexact(x) ? Abs(x) == kInf : IsNan(x); }
inline Term IsFinite(Term x) { return IsInexact(x) ? Abs(x) < kInf : ~IsNan(x); }
// Integers and truth values as i64, in which a bound or a sum has room.
inline Term Roomy(Term x) { return IsInexact(x) ? x : Convert(x, DType::kI64); }
// A 0-D tensor counts as 1-D.
inline Term WithAnAxis(Term x) { return x.rank() == 0 ? Flatten(x) : x; }

// The type of the parts of a complex number. Others stay.
inline DType PartType(DType dtype) {
  return dtype == DType::kC64 ? DType::kF32 : dtype == DType::kC128 ? DType::kF64 : dtype;
}

inline void RequireOneShape(Term x, Term y) {
  Require(Equate(x.dims(), y.dims()), x.type(), " and ", y.type(), " differ in shape");
}

// The element type of indices that the attribute `dtype` names.
inline DType IndexType(const OpView& op) {
  const DType dtype = DTypeNamed(op, "dtype", DType::kI64);
  Require(dtype == DType::kI32 || dtype == DType::kI64, "dtype is ", dtype, ", not i32 or i64");
  return dtype;
}

// How many halvings bring `size` to 0, at most. A body loops that often, since it cannot ask.
inline int Halvings(const Size& size) {
  return std::bit_width(static_cast<uint64_t>(size.known() ? size.number() : kMaxTensorBytes));
}

}  // namespace oarlock
