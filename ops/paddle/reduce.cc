// Reductions and norms. One row defines an op and its gradient op.
#include "ops/paddle/reduce.h"

#include <algorithm>
#include <cmath>

#include "ir/axis_rule.h"
#include "ir/graph.h"
#include "ops/paddle/arithmetic.h"
#include "ops/paddle/elementwise.h"

namespace oarlock::elementwise {
namespace {

using enum AttrKind;
using enum Combine;

// `var` is from Paddle 3, which spells its slots in lower case.
std::string_view OperandSlot(const OpView& op) { return op.Has("X") ? "X" : "x"; }
std::string_view ResultSlot(const OpView& op) { return op.Has("X") ? "Out" : "out"; }

// Which of these spellings of one attribute the op's type has; empty if none.
std::string_view Spelling(const OpView& op, std::initializer_list<std::string_view> names) {
  const auto* found = std::ranges::find_if(
      names, [&](std::string_view name) { return op.op().schema()->FindDeclared(name); });
  return found == names.end() ? "" : *found;
}

bool Flag(const OpView& op, std::initializer_list<std::string_view> names) {
  const std::string_view name = Spelling(op, names);
  return !name.empty() && op.Bool(name);
}

// An operand and the axes along which an op reduces it.
struct Reducing {
  explicit Reducing(const OpTerms& op)
      : op(op), x(op.In(OperandSlot(op))), kept(ShapeOf(x)), reduction(OrRaise(ReductionOf(op))) {
    if (!reduction.axes) Raise(Undecided("its axes are computed as the program runs"));
    axes = *reduction.axes;
    for (int64_t axis : axes) count = count * std::exchange(kept[axis], 1);
  }

  Term By(Combine combine, Term terms) const { return Reduce(terms, combine, axes); }
  Term Kept(Term reduced) const { return Reshape(reduced, kept); }
  // Gives what By gives the shape that the op asks for.
  Term Shaped(Term reduced) const {
    if (std::ssize(reduction.result) == reduced.rank()) return reduced;
    return std::ssize(reduction.result) == x.rank() ? Kept(reduced) : Flatten(reduced);
  }

  const OpTerms& op;
  Term x;
  Shape kept;
  Reduction reduction;
  Dims axes;
  Size count = 1;
};

using R = const Reducing&;

enum Flags : uint8_t {
  kDim = 1,          // It has the attributes of reduce_sum.
  kAxisTensors = 2,  // And operands may give the axes.
  kAnyLayout = 4,
  kGradient = 8,
  kLinear = 16,  // Its gradient op reads the elements of neither X nor Out.
  kGivesBool = 32,
};

struct Reducer {
  std::string_view type;
  int flags;
  Elements elements;
  Term (*value)(R);
  // That of x, up to a broadcast, from y and dy, which have kept the axes. By default derived.
  Term (*gradient)(R, Term y, Term dy) = nullptr;
};

DType SumType(const OpView& op) {
  const DType x = op.Input("X").dtype();
  return DTypeNamed(op, "out_dtype", x == DType::kBool || x == DType::kI32 ? DType::kI64 : x);
}

Term Average(R r) { return Convert(Mean(Roomy(r.x), r.axes), r.x.dtype()); }
Term Largest(R r) { return r.By(kMax, r.x); }
Term Smallest(R r) { return r.By(kMin, r.x); }
Term Spread(R r, Term, Term dy) { return dy / r.count; }
Term ToEachTie(R r, Term y, Term dy) { return Select(r.x == y, dy, 0); }

Term PNorm(R r) {
  const double order = r.op.Float("porder");
  if (order == 0) return r.By(kAdd, Convert(r.x != 0, r.x.dtype()));
  if (std::isinf(order)) return r.By(order > 0 ? kMax : kMin, Abs(r.x));
  if (order == 2) return Sqrt(r.By(kAdd, Square(r.x)));
  return Pow(r.By(kAdd, Pow(Abs(r.x), order)), 1 / order);
}

Term PNormGradient(R r, Term y, Term dy) {
  const double order = r.op.Float("porder");
  if (order == 0) return FullLike(r.x, 0);
  const Term slope =
      std::isinf(order) ? Convert(Abs(r.x) == y, y.dtype()) : Pow(Abs(r.x) / y, order - 1);
  return Select(r.x == 0, 0, slope * dy * Sign(r.x));
}

Term LogSumExp(R r) {
  // Subtracting an infinity from itself would give NaN.
  const Term shift = Select(IsInf(Largest(r)), 0, Largest(r));
  return shift + Log(r.By(kAdd, Exp(r.x - r.Kept(shift))));
}

Term Variance(R r) {
  double correction = r.op.Float("correction");
  if (correction == 1 && !r.op.Bool("unbiased")) correction = 0;
  return r.By(kAdd, Square(r.x - r.Kept(Average(r)))) /
         Max(Full(r.op, r.count, r.x.dtype()) - correction, 0);
}

// clang-format off
constexpr Reducer kReducers[] = {
    {"reduce_sum", kDim | kAnyLayout | kGradient | kLinear, kAnyElements,
     [](R r) { return r.By(kAdd, Convert(r.x, SumType(r.op))); }, [](R, Term, Term dy) { return dy; }},
    {"reduce_mean", kDim | kAnyLayout | kGradient | kLinear, kAnyElements, Average, Spread},
    {"reduce_max", kDim | kAnyLayout | kGradient, kOrdered, Largest, ToEachTie},
    {"reduce_min", kDim | kAnyLayout | kGradient, kOrdered, Smallest, ToEachTie},
    {"reduce_amax", kDim | kAxisTensors | kGradient, kOrdered, Largest},
    {"reduce_amin", kDim | kAxisTensors | kGradient, kOrdered, Smallest},
    // In another order of the elements, a product may overflow on the way.
    {"reduce_prod", kDim | kGradient, kAnyElements, [](R r) { return r.By(kMul, r.x); }},
    {"reduce_all", kDim | kAxisTensors | kGivesBool, kAnyElements, [](R r) { return r.By(kMin, IsTrue(r.x)); }},
    {"reduce_any", kDim | kAxisTensors | kGivesBool, kAnyElements, [](R r) { return r.By(kMax, IsTrue(r.x)); }},
    {"frobenius_norm", kDim | kGradient, kReals, [](R r) { return Sqrt(r.By(kAdd, Square(r.x))); },
     [](R r, Term y, Term dy) { return Select(y == 0, 0, r.x / y * dy); }},
    {"p_norm", kGradient, kReals, PNorm, PNormGradient},
    {"logsumexp", kGradient, kReals, LogSumExp, [](R r, Term y, Term dy) { return dy * Exp(r.x - y); }},
    {"var", 0, kReals, Variance},

    // Of all elements.
    {"mean", kGradient | kLinear, kAnyElements, Average, Spread},
    {"l1_norm", kGradient, kReals, [](R r) { return r.By(kAdd, Abs(r.x)); }},
    {"squared_l2_norm", kGradient, kIntegers | kReals, [](R r) { return r.By(kAdd, Square(r.x)); }},
    {"isnan", kGivesBool, kAnyElements, [](R r) { return r.By(kMax, IsNan(r.x)); }},
    {"isinf", kGivesBool, kAnyElements, [](R r) { return r.By(kMax, IsInf(r.x)); }},
    {"isfinite", kGivesBool, kAnyElements, [](R r) { return r.By(kMin, IsFinite(r.x)); }},
};
// clang-format on

void SetResult(ShapeContext& op, const Reduction& reduction, DType dtype) {
  op.Set(ResultSlot(op), reduction.ranked ? Type(dtype, reduction.result)
                                          : Type::Unranked(TypeKind::kDense, dtype));
}

absl::Status InferReduceGradient(ShapeContext& op) {
  OARLOCK_ASSIGN_OR_RETURN(const Reduction reduction, ReductionOf(op));
  op.Set("X@GRAD", op.Input("X"));
  return RequireElementsOf(op, "Out Out@GRAD",
                           reduction.ranked ? reduction.result : reduction.kept);
}

Term GradientOf(const Reducer& reducer, R r, Term y, Term dy) {
  dy = Convert(dy, r.x.dtype());
  if (!reducer.gradient) return Pullback({reducer.value(r)}, {dy}, {r.x})[0];
  return BroadcastTo(reducer.gradient(r, y ? r.Kept(y) : y, r.Kept(dy)), ShapeOf(r.x));
}

// Without keep_dim the result has another rank, so the rule does not cover it.
constexpr AxisRule kReduceAxes = {.carried = "X Out", .axes_attr = "dim"};

void DeclareAttrs(Schema& schema, std::string_view type, int flags) {
  if (flags & kDim) {
    schema.Attr("dim", AttrValue(0).As(flags & kAxisTensors ? kLongs : kInts));
    schema.Attr("keep_dim", false)
        .Attr("reduce_all", false)
        .Attr("in_dtype", -1)
        .Attr("out_dtype", -1);
  } else if (type == "p_norm") {
    schema.Attr("porder", 2.0).Attr("axis", -1).Attr("epsilon", 1e-12);
    schema.Attr("keepdim", false).Attr("asvector", false);
  } else if (type == "logsumexp") {
    schema.Attr("axis", AttrValue(0).As(kInts)).Attr("keepdim", false).Attr("reduce_all", false);
  } else if (type == "var") {
    schema.Attr("axis", kLongs).Attr("keepdim", false).Attr("unbiased", true);
    schema.Attr("correction", AttrValue(1.0).As(kDouble));
  }
}

void DefineReducer(const Reducer& reducer) {
  const auto finish = [&](Schema& schema) {
    constexpr std::string_view kTensors = "AxisTensor AxisTensorList";
    if (reducer.flags & kAxisTensors) schema.In("AxisTensor? AxisTensorList*").SetupData(kTensors);
    if (reducer.flags & kAnyLayout) schema.Axes(kReduceAxes);
    DeclareAttrs(schema, reducer.type, reducer.flags);
  };
  const std::string_view x = reducer.type == "var" ? "x" : "X";
  Schema& forward =
      Define(reducer.type).In(x).Takes(x, reducer.elements).Out(x == "x" ? "out" : "Out");
  forward.Infer([&reducer, x](ShapeContext& op) {
    const DType dtype = reducer.type == "reduce_sum" ? SumType(op) : op.Input(x).dtype();
    SetResult(op, OrRaise(ReductionOf(op)), reducer.flags & kGivesBool ? DType::kBool : dtype);
    return absl::OkStatus();
  });
  finish(forward.Body([&reducer](BodyContext& op) {
    const Reducing r(op);
    op.Set(ResultSlot(op), r.Shaped(reducer.value(r)));
  }));
  if (!(reducer.flags & kGradient)) return;
  forward.Differentiable();
  if (reducer.gradient) {
    forward.Gradient([&reducer](GradientContext& op) {
      op.Give("X", GradientOf(reducer, Reducing(op), op.Out(), op.Gradient()));
    });
  }
  Schema& backward =
      Define(absl::StrCat(reducer.type, "_grad")).In("X Out? Out@GRAD").Out("X@GRAD");
  finish(backward.Infer(InferReduceGradient).Body([&reducer](BodyContext& op) {
    op.Set("X@GRAD", GradientOf(reducer, Reducing(op), op.In("Out"), op.In("Out@GRAD")));
  }));
  if (reducer.flags & kLinear) backward.ShapeOnly("X Out");
  if (!(reducer.flags & kLinear)) backward.Takes("X", reducer.elements).InPlace("X", "X@GRAD");
}

absl::Status InferPlace(ShapeContext& op) {
  OARLOCK_ASSIGN_OR_RETURN(const Reduction reduction, ReductionOf(op));
  OARLOCK_REQUIRE(reduction.count != 0, "X is ", op.Input("X"),
                  ", which has nothing to choose from");
  SetResult(op, reduction, IndexType(op));
  return RequireElements(op, "axis", 1);
}

void PlaceOfExtreme(BodyContext& op) {
  const Reducing r(op);
  const Combine extreme = op.type() == "arg_max" ? kMax : kMin;
  // As in Paddle, a NaN is never the extreme.
  const Term x =
      IsFloat(r.x.dtype()) ? Select(IsNan(r.x), extreme == kMax ? -kInf : kInf, r.x) : r.x;
  const Term place =
      r.axes.size() == 1 ? ArgReduce(x, extreme, r.axes[0]) : ArgReduce(Flatten(x), extreme, 0);
  op.Set("Out", Convert(r.Shaped(place), IndexType(op)));
}

void Normalize(BodyContext& op) {
  const Reducing r(op);
  const Term norm = r.Kept(Sqrt(r.By(kAdd, Square(r.x)) + op.Float("epsilon")));
  op.Set("Norm", norm);
  op.Set("Out", r.x / norm);
}

// MedianIndex has the places of the two middle elements, as if the axes were one.
void NanMedian(BodyContext& op) {
  const Reducing r(op);
  Term rows = r.x;
  for (int i = 0; i < std::ssize(r.axes); ++i) rows = MoveAxis(rows, r.axes[i] - i, -1);
  rows = ReshapeAxes(rows, rows.rank() - std::ssize(r.axes), rows.rank(), {r.count});
  Require(rows.dim(-1) != 0, "X is ", r.x.type(), ", which has nothing to choose from");
  const Term numbers = Sum(Convert(~IsNan(rows), DType::kI64), {-1}, true);
  const Term places =
      TakeAlong(SortOrder(rows, -1), Concat({(numbers - 1) / 2, numbers / 2}, -1), -1);
  const Term middle = Roomy(TakeAlong(rows, places, -1));
  const Term mean = IsInexact(middle) ? Sum(middle / 2, {-1}) : Sum(middle, {-1}) / 2;
  op.Set("Out", r.Shaped(Convert(mean, r.x.dtype())));
  op.Set("MedianIndex", places);
}

}  // namespace

absl::StatusOr<Reduction> ReductionOf(const OpView& op) {
  const Type x = op.Input(OperandSlot(op));
  const std::string_view attr = Spelling(op, {"dim", "axis"});
  const bool keep = Flag(op, {"keep_dim", "keepdim", "keepdims"});
  const bool all = attr.empty() || Flag(op, {"reduce_all", "asvector", "flatten"});
  const std::optional<Dims> axes = all ? Dims() : op.IntsFrom(attr, "AxisTensor", "AxisTensorList");
  Reduction reduction;
  if (!axes || std::ranges::any_of(*axes, IsSymbol)) {
    reduction.kept.assign(x.rank(), kDynamic);
    reduction.count = kDynamic;
    // Two unknown axes may be the same one.
    reduction.ranked = keep || (axes && axes->size() == 1);
    reduction.result.assign(keep ? x.rank() : std::max(x.rank() - 1, 0), kDynamic);
    return reduction;
  }
  std::vector<bool> reduced(std::max(x.rank(), 1), axes->empty());
  for (int64_t axis : *axes) {
    OARLOCK_ASSIGN_OR_RETURN(const int index, NormalizeAxis(axis, std::max(x.rank(), 1)));
    reduced[index] = true;
  }
  Dims lengths;
  reduction.axes.emplace();
  for (int axis = 0; axis < x.rank(); ++axis) {
    reduction.kept.push_back(reduced[axis] ? 1 : x.dim(axis));
    if (reduced[axis]) lengths.push_back(x.dim(axis));
    if (reduced[axis]) reduction.axes->push_back(axis);
    if (!reduced[axis] || keep) reduction.result.push_back(reduction.kept.back());
  }
  // Some old ops give a vector of one, and arg_max keeps the axis that it pretends a scalar has.
  if ((attr.empty() && op.type() != "mean" && op.type() != "l1_norm") ||
      (x.rank() == 0 && keep && !all && op.type().starts_with("arg_")))
    reduction.result = {1};
  reduction.count = Product(lengths);
  return reduction;
}

absl::StatusOr<Around> SplitAround(const Dims& dims, int64_t axis) {
  if (dims.empty()) return SplitAround({1}, axis);
  OARLOCK_ASSIGN_OR_RETURN(const int index, NormalizeAxis(axis, static_cast<int>(dims.size())));
  return Around{Product(dims, 0, index), dims[index], Product(dims, index + 1, std::ssize(dims))};
}

OARLOCK_SCHEMAS {
  for (const Reducer& reducer : kReducers) DefineReducer(reducer);
  Define("arg_max")
      .In("X")
      .Out("Out")
      .Takes("X", kOrdered)
      .RequiredAttr("axis", kLong)
      .Attr("keepdims", false)
      .Attr("flatten", false)
      .Attr("dtype", 3)
      .Infer(InferPlace)
      .Body(PlaceOfExtreme);
  DefineLike("arg_min", "arg_max");
  Define("joint_squared_l2_norm")
      .In("X*")
      .Out("Out*")
      .Takes("X", kReals)
      .Body([](BodyContext& op) {
        for (int i = 0; i < op.InputCount("X"); ++i)
          op.Set("Out", i, op.Call("squared_l2_norm", {op.In("X", i)}));
      })
      .Is(Trait::kOarlockOnly);
  DefineDerivedGradient(Define("norm")
                            .In("X")
                            .Out("Out Norm")
                            .Takes("X", kReals)
                            .RequiredAttr("axis", kInt)
                            .Attr("epsilon", 1e-10)
                            .Attr("is_test", false)
                            .Auxiliary("Norm")
                            .Unwritten("Norm", IsTest)
                            .Body(Normalize)
                            .InPlace("X", "Out"));
  DefineDerivedGradient(Define("nanmedian")
                            .In("X")
                            .Out("Out MedianIndex")
                            .Attr("axis", kInts)
                            .Attr("keepdim", true)
                            .Auxiliary("MedianIndex")
                            .Body(NanMedian));
}

}  // namespace oarlock::elementwise
