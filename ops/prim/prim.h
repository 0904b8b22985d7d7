// The functions with which bodies are written. Each builds one primitive or a few; docs/ops.md says
// what the primitives compute. The primitives are strict, and these functions are not: they
// broadcast as NumPy does, take axes that count from the end, and build nothing where nothing
// changes. All raise (support/raise.h) on operands that do not fit.
#pragma once

#include <concepts>
#include <string_view>

#include "ops/prim/size.h"

namespace oarlock {

// A term, or a number or size that takes the element type of the terms beside it.
class Arg {
 public:
  // NOLINTBEGIN(google-explicit-constructor): `x * 2` should read as it does.
  Arg(Term term) : kind_(kTerm), term_(term) {}
  Arg(double number) : kind_(kReal), real_(number) {}
  Arg(std::integral auto number) : kind_(kInteger), integer_(number) {}
  Arg(const Size& size);
  // NOLINTEND(google-explicit-constructor)

  bool typed() const { return kind_ == kTerm; }
  Term term() const { return term_; }  // False for a number.

 private:
  friend Term Full(Emitter&, const Arg&, DType, const Shape&);

  enum Kind : uint8_t { kTerm, kSize, kReal, kInteger } kind_;
  Term term_;
  double real_ = 0;
  int64_t integer_ = 0;
};

inline constexpr double kInf = std::numeric_limits<double>::infinity();
inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

// ---- Making tensors

// `value` converted and broadcast. A number must be exact in an integer type.
Term Full(Emitter& emitter, const Arg& value, DType dtype, const Shape& shape = {});
Term FullLike(Term x, const Arg& value);
Term Literal(Emitter& emitter, const Tensor& tensor);
// Each element is its position along `axis`.
Term Iota(Emitter& emitter, const Shape& shape, int axis = 0, DType dtype = DType::kI64);
Term IotaLike(Term x, int64_t axis);  // Of i64.
// Uniform in [0, 1). The seed 0 stands for the run's own.
Term Random(Emitter& emitter, const Shape& shape, DType dtype, int64_t seed = 0);
// An attribute that an operand of one element may override, as for OpView::FloatFrom.
Term NumberFrom(const OpTerms& op, DType dtype, std::string_view attr,
                std::string_view tensor = "");
// The element type that an attribute names by Paddle's number; `fallback` for -1.
DType DTypeNamed(const OpView& op, std::string_view attr, DType fallback = DType::kUnknown);

// ---- Element by element

// The scalar function prim.NAME.
Term Scalar1(std::string_view name, Term x);
Term Scalar2(std::string_view name, const Arg& x, const Arg& y);

Term operator-(Term x);
Term operator+(const Arg& x, const Arg& y);
Term operator-(const Arg& x, const Arg& y);
Term operator*(const Arg& x, const Arg& y);
Term operator/(const Arg& x, const Arg& y);  // Integers round towards zero.
Term operator%(const Arg& x, const Arg& y);  // With the sign of x.
Term operator==(const Arg& x, const Arg& y);
Term operator!=(const Arg& x, const Arg& y);
Term operator<(const Arg& x, const Arg& y);
Term operator<=(const Arg& x, const Arg& y);
Term operator>(const Arg& x, const Arg& y);
Term operator>=(const Arg& x, const Arg& y);
// Of bools, or of the bits of integers.
Term operator&(const Arg& x, const Arg& y);
Term operator|(const Arg& x, const Arg& y);
Term operator^(const Arg& x, const Arg& y);
Term operator~(Term x);

Term Max(const Arg& x, const Arg& y);  // These two give NaN if either is.
Term Min(const Arg& x, const Arg& y);
Term Pow(const Arg& x, const Arg& y);
Term Clamp(Term x, const Arg& low, const Arg& high);
Term Abs(Term x);
Term Floor(Term x);
Term Exp(Term x);
Term Expm1(Term x);
Term Log(Term x);
Term Log1p(Term x);
Term Sqrt(Term x);
Term Tanh(Term x);
Term Square(Term x);
Term Sign(Term x);
Term IsNan(Term x);
Term Conj(Term x);  // Real numbers stay as they are.

Term Select(Term test, const Arg& x, const Arg& y);
Term Convert(Term x, DType dtype);
Term StopGradient(Term x);

// ---- Shapes

Shape BroadcastShapes(const Shape& a, const Shape& b);
Term BroadcastTo(Term x, const Shape& shape);
// Axis i of x becomes axes[i] of the result. They must rise.
Term BroadcastTo(Term x, const Shape& shape, const Dims& axes);
// The reverse of a broadcast to the shape of `x`: sums what came from one element.
Term SumTo(Term x, const Shape& shape);

Term Reshape(Term x, const Shape& shape);
Term Copy(Term x);  // A reshape that is built though it changes nothing.
Term Unsqueeze(Term x, int64_t axis);
Term Squeeze(Term x, int64_t axis);
Term Flatten(Term x);
// Puts other axes in place of those from `begin` up to `end`.
Term ReshapeAxes(Term x, int begin, int end, const Shape& shape);

Term Transpose(Term x, const Dims& order);  // Axis i of the result is order[i] of x.
Term MoveAxis(Term x, int64_t from, int64_t to);
Term SwapAxes(Term x, int64_t a, int64_t b);
Term Reverse(Term x, const Dims& axes);

// Steps are positive, and nothing is clamped.
Term Slice(Term x, const Shape& starts, const Shape& shape, const Dims& steps = {});
Term SliceAxis(Term x, int64_t axis, const Size& start, const Size& count, int64_t step = 1);
Term Pick(Term x, int64_t axis, const Size& position);  // Drops the axis.

// `between` elements go between each two of x.
Term Pad(Term x, const Arg& value, const Shape& before, const Shape& after,
         const Dims& between = {});
Term PadAxis(Term x, int64_t axis, const Size& before, const Size& after, const Arg& value = 0);

Term Concat(const Terms& parts, int64_t axis);
Term Stack(const Terms& parts, int64_t axis);

// ---- Indices. One that is negative or too large is an error of the run.

enum class Combine : uint8_t { kAdd, kMul, kMax, kMin, kSet };
std::string_view NameOf(Combine combine);
Combine CombineOf(const OpView& primitive);

// `indices` are broadcast to one shape, and pick along as many axes from `axis` on. Their first
// `batch` axes are those of x, and their others take the place of the picked axes.
Term Gather(Term x, const Terms& indices, int64_t axis = 0, int batch = 0);
// Combines `updates`, broadcast to the shape that Gather gives, with those elements. With kSet the
// last one counts.
Term Scatter(Term x, const Terms& indices, const Arg& updates, Combine combine, int64_t axis = 0,
             int batch = 0);
// With an index of the rank of x, which picks along `axis` only.
Term TakeAlong(Term x, Term index, int64_t axis);
Term PutAlong(Term x, Term index, const Arg& updates, int64_t axis, Combine combine);
// The positions in a vector of bools that are true.
Term Nonzero(Term mask);
// With `length` added where it is negative.
Term FromEnd(Term index, const Size& length);

// ---- Folds

Dims AllAxes(Term x);
Term Reduce(Term x, Combine combine, const Dims& axes, bool keep = false);
Term Sum(Term x, const Dims& axes, bool keep = false);
Term Mean(Term x, const Dims& axes, bool keep = false);
// The position of the first maximum or minimum, as i64; a NaN beats every number.
Term ArgReduce(Term x, Combine combine, int64_t axis, bool keep = false);
Term Scan(Term x, Combine combine, int64_t axis);  // Each element counts in its own result.
// Folds windows that lie wholly inside x. The lists are for its last axes.
Term ReduceWindow(Term x, Combine combine, const Dims& sizes, const Dims& strides,
                  const Dims& dilations = {});
// The windows themselves: `axis` becomes one that counts them and one along each.
Term Windows(Term x, int64_t axis, const Size& size, const Size& stride, int64_t dilation = 1);
// The positions that put x in order, with equal elements as they came and NaN as the largest.
Term SortOrder(Term x, int64_t axis, bool descending = false);

// ---- Products

Term Dot(Term a, Term b);  // Of matrices, whose leading axes are broadcast.
// Of x [batch, channels, ...] by a filter [outputs, channels / groups, ...], without padding.
Term Conv(Term x, Term filter, const Dims& strides, const Dims& dilations, int64_t groups = 1);
// The gradients of Conv's operands. The first is a transposed convolution.
Term ConvInputGradient(Term dy, Term filter, const Shape& input_shape, const Dims& strides,
                       const Dims& dilations, int64_t groups);
Term ConvFilterGradient(Term x, Term dy, const Shape& filter_shape, const Dims& strides,
                        const Dims& dilations, int64_t groups);
// Of complex numbers. Neither direction divides by the length.
Term Fft(Term x, int64_t axis, bool inverse = false);

// ---- Gradients

// Those of `operands`, given those of `results`, by the rules of the primitives in between.
Terms Pullback(const Terms& results, const Terms& gradients, const Terms& operands);

// The body of TYPE_grad, derived from that of TYPE. The gradient op must have the forward op's
// inputs; one whose elements the gradient does not need may be ShapeOnly.
void DerivedGradient(BodyContext& op);
// Defines TYPE_grad so, for the gradients of `inputs` from those of `outputs`, and marks TYPE as
// differentiable. It takes all the attributes and slots of TYPE.
Schema& DefineDerivedGradient(Schema& forward, std::string_view inputs = "X",
                              std::string_view outputs = "Out");

}  // namespace oarlock
