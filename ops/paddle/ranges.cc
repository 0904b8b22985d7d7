// Ops that make evenly spaced numbers.
#include <cmath>

#include "ops/paddle/tensor_bodies.h"

namespace oarlock::tensor_ops {
namespace {

absl::StatusOr<Dim> IntegerRangeLength(DimExpr start, DimExpr end, DimExpr step) {
  if (!step.is_number()) return kDynamic;
  const DimExpr sign = step.element() < 0 ? -1 : 1;
  const DimExpr span = (end - start) * sign;
  OARLOCK_REQUIRE(step != 0 && DemandAtLeast(span, 0), "step ", step, " does not lead from ", start,
                  " to ", end);
  OARLOCK_REQUIRE(span.element() < INT64_MAX / 2, "the range is too long");
  return ((span - 1) / (step * sign) + 1).dim();
}

absl::StatusOr<Dim> RangeLength(const OpView& op, DType dtype) {
  if (IsInteger(dtype)) {
    const auto number = [&](std::string_view slot) {
      const Dims contents = op.Contents(slot).value_or(Dims());
      return contents.empty() ? DimExpr::Unknown() : OfElement(contents[0]);
    };
    return IntegerRangeLength(number("Start"), number("End"), number("Step"));
  }
  const std::optional<double> start = op.FloatFrom("", "Start");
  const std::optional<double> end = op.FloatFrom("", "End");
  const std::optional<double> step = op.FloatFrom("", "Step");
  if (!start || !end || !step) return kDynamic;
  // The rounding of the quotient decides whether there is a last element.
  const double steps = dtype == DType::kF64
                           ? (*end - *start) / *step
                           : static_cast<float>(*end - *start) / static_cast<float>(*step);
  OARLOCK_REQUIRE(steps >= 0 && steps < kMaxTensorBytes, "step ", *step, " does not lead from ",
                  *start, " to ", *end);
  return static_cast<Dim>(std::ceil(steps));
}

absl::Status InferRange(ShapeContext& op) {
  const DType dtype = op.Input("Start").dtype();
  for (std::string_view slot : {"Start", "End", "Step"}) {
    OARLOCK_RETURN_IF_ERROR(RequireSize(op, slot, op.Input(slot).dtype(), 1));
  }
  OARLOCK_ASSIGN_OR_RETURN(const Dim length, RangeLength(op, dtype));
  op.Set("Out", Type(dtype, {length}));
  return absl::OkStatus();
}

// The one element of an operand, rounded to `dtype` and then made as wide as can be.
Term Widened(const OpTerms& op, std::string_view slot, DType dtype, DType wide = DType::kF64) {
  Require(MayEqual(op.Input(slot).size(), 1), slot, " is ", op.Input(slot), ", not one number");
  return Convert(Convert(Reshape(op.In(slot), {}), dtype), wide);
}

void Range(BodyContext& op) {
  const DType dtype = op.Input("Start").dtype();
  const DType wide = IsInteger(dtype) ? DType::kI64 : DType::kF64;
  const Term start = Widened(op, "Start", dtype, wide);
  const Term end = Widened(op, "End", dtype, wide);
  const Term step = Widened(op, "Step", dtype, wide);
  const auto count = [&] {
    if (const Dim known = OrRaise(RangeLength(op, dtype)); IsKnown(known)) return Size(known);
    const DType type = dtype == DType::kF64 ? dtype : DType::kF32;
    if (!IsInteger(dtype))
      return Size(Scalar1("ceil", Convert(end - start, type) / Convert(step, type)));
    const Size by(step);
    return (Size(end) - Size(start) + (by - IfLess(by, 0, -1, 1))) / by;
  };
  op.Set("Out", Convert(start + Iota(op, {count()}, 0, wide) * step, dtype));
}

// In f64. Each half counts from its own end, so both ends are exact.
Term EvenlySpaced(const BodyContext& op, DType dtype) {
  const Term first = Widened(op, "Start", dtype);
  const Term last = Widened(op, "Stop", dtype);
  const Size count(Widened(op, "Num", DType::kI64, DType::kI64));
  Require(!count.known() || count.number() > 0, "Num is ", count.dim(), ", but must be positive");
  const Term i = Iota(op, {count}, 0, DType::kF64);
  const Term step = (last - first) / Max(count - 1, 1);
  return Select(i < Max(count / 2, 1), Select(i == 0, first, first + step * i),
                last - step * (count - 1 - i));
}

void Linspace(BodyContext& op) {
  const DType dtype = DTypeNamed(op, "dtype");
  op.Set("Out", Convert(EvenlySpaced(op, dtype), dtype));
}

void Logspace(BodyContext& op) {
  const DType dtype = DTypeNamed(op, "dtype");
  op.Set("Out", Convert(Pow(Widened(op, "Base", dtype), EvenlySpaced(op, dtype)), dtype));
}

}  // namespace

OARLOCK_SCHEMAS {
  Define("range")
      .In("Start End Step")
      .Out("Out")
      .SetupData("Start End Step")
      .Infer(InferRange)
      .Body(Range)
      .Is(Trait::kRoundsAsStored);
  Define("linspace")
      .In("Start Stop Num")
      .Out("Out")
      .RequiredAttr("dtype", AttrKind::kInt)
      .SetupData("Num")
      .Body(Linspace);
  DefineLike("logspace", "linspace").In("Base").Body(Logspace);
}

}  // namespace oarlock::tensor_ops
