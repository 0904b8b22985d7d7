// The innermost loops: one formula, or one reduction, over a tile of rows and columns.
// They compute in f32 (with SIMD), f64 or i64.
#pragma once

#include <cstdint>
#include <map>
#include <string_view>

#include "kernels/formulas/fold.h"
#include "support/dtype.h"

namespace oarlock::elementwise {

inline constexpr int kMaxArity = 5;

struct Source {
  const void* data;
  int64_t row_stride;  // In elements.
  bool varies;         // Along a row. If not, a row is one element.
};

struct Formula {
  // Writes the rows one after the other. `out` may be a source that has the same layout.
  void (*loop)(const Source* sources, void* out, int64_t rows, int64_t columns);
  int arity;
};
using Formulas = std::map<std::string_view, Formula>;

// Null if kernels/formulas has none of that name for the type.
const Formula* FindFormula(DType dtype, std::string_view name);

// Running results, as f64 for floats and as i64 for integers.
struct Totals {
  void* data;
  int64_t row_stride;
  bool varies;
};

// Folds rows that lie one after the other into `totals`.
using FoldLoop = void (*)(const void* in, Totals totals, int64_t rows, int64_t columns);
FoldLoop FindFold(DType dtype, Fold fold);

// ConvertElements, and faster for masks.
void Convert(DType from, const void* in, DType to, void* out, int64_t count);

// The f32 parts of the above, for the best instruction set of this machine.
Formulas VectorFormulas();
FoldLoop VectorFold(Fold fold);  // Null for a product.

}  // namespace oarlock::elementwise
