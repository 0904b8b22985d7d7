// Writes formulas of ProgramDesc ops, for what no single op of Paddle 2.6 does. Each method emits
// ops and returns the name of the result. Ops whose results nothing reads are dropped later.
#pragma once

#include <map>
#include <string>

#include "converters/pir/lowering.h"
#include "llvm/ADT/STLFunctionalExtras.h"

namespace oarlock::pir {

// These two lack their results. `starts` and `ends` are vectors.
DraftOp SliceOp(const std::string& x, const Dims& axes, const std::string& starts,
                const std::string& ends);
DraftOp SumLikeOp(const std::string& gradient, const std::string& x);

class Composer {
 public:
  using Name = std::string;
  using Attrs = std::map<std::string, AttrValue>;

  // New variables are named after `stem`.
  Composer(Lowering& lowering, std::string stem) : lowering(lowering), stem_(std::move(stem)) {}

  DType DTypeOf(const Name& x) const { return lowering.TypeOf(x).dtype(); }
  // Without a rank, the shape rules give the type later.
  Name Fresh(Type type);
  Name Apply(DraftOp op, DType dtype, const std::string& slot = "Out");

  Name Unary(const std::string& type, const Name& x, Attrs attrs = {});
  Name Binary(const std::string& type, const Name& x, const Name& y, Attrs attrs = {});
  Name Add(const Name& x, const Name& y) { return Binary("elementwise_add", x, y); }
  Name Subtract(const Name& x, const Name& y) { return Binary("elementwise_sub", x, y); }
  Name Multiply(const Name& x, const Name& y) { return Binary("elementwise_mul", x, y); }
  Name Divide(const Name& x, const Name& y) { return Binary("elementwise_div", x, y); }
  Name Scale(const Name& x, double factor, double bias = 0);
  Name MatMul(const Name& x, const Name& y, bool transpose_x = false, bool transpose_y = false);
  Name Reduce(const std::string& type, const Name& x, const Dims& axes, bool keep);
  Name Less(const Name& x, const Name& y);
  Name RoundToEven(const Name& x);
  Name Where(const Name& condition, const Name& x, const Name& y);  // All of one shape.

  Name Constant(double value, DType dtype, const Dims& dims = {});
  Name FilledLike(const Name& x, double value, DType dtype);
  Name Vector(const Dims& numbers);  // Of i32.
  Name Join(const Names& numbers);   // Of tensors with one element each, a vector.
  Name ShapeOf(const Name& x);
  Name Lengths(const Name& x, int64_t begin, int64_t end);  // Of these axes.
  Name Reshape(const Name& x, const Dims& dims);
  Name Expand(const Name& x, const Name& shape);
  Names Broadcast(Names operands);
  // Undoes the broadcast of `x` in its gradient.
  Name SumLike(const Name& gradient, const Name& x);
  // `index`, with `length` added where it is negative.
  Name FromEnd(const Name& index, const Name& length);

  // Tensor arrays. Indices are i64[1].
  Name Length(const Name& array);
  Name Read(const Name& array, const Name& index);
  void Write(const Name& array, const Name& index, const Name& element);
  void Increment(const Name& counter, int step);
  void ForRange(const Name& begin, const Name& end, llvm::function_ref<void(const Name&)> body);

  Lowering& lowering;

 private:
  std::string stem_;
};

}  // namespace oarlock::pir
