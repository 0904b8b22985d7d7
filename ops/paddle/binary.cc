// Ops on corresponding elements of X and Y, which are broadcast. A row defines the gradient op too.
#include <algorithm>

#include "ir/axis_rule.h"
#include "ops/paddle/arithmetic.h"
#include "ops/paddle/elementwise.h"
#include "ops/paddle/formula.h"
#include "ops/prim/size_arithmetic.h"

namespace oarlock::elementwise {
namespace {

enum Flags : uint8_t {
  kAxis = 1,
  kCommutative = 2,
  kGradient = 4,
  kGivesBool = 8,
  kComparison = kAxis | kGivesBool,
};

struct Binary {
  std::string_view type;
  std::string_view formula;  // In kernels/formulas, if it has one.
  int flags;
  Elements elements;
  Term (*value)(Term x, Term y);
  // For x and y, from the result z, before they are summed. By default those of `value`.
  Terms (*gradients)(Term dz, Term x, Term y, Term z) = nullptr;
};

// Whether x / y, rounded towards zero, lies above its floor.
Term Overshoots(Term x, Term y) { return (x % y != 0) & ((x % y < 0) ^ (y < 0)); }

Term FloorDivide(Term x, Term y) {
  const Term excess = Convert(Overshoots(x, y), x.dtype());
  if (!IsInexact(x)) return x / y - excess;
  // From the exact remainder, so that x / y is never rounded up to the next integer.
  return Select(y == 0, x / y, Scalar1("round", (x - x % y) / y - excess));
}

constexpr Elements kLine = kIntegers | kReals;
constexpr Elements kBits = kBooleans | kIntegers;

// clang-format off
constexpr Binary kBinaries[] = {
    {"elementwise_add", "add", kAxis | kCommutative | kGradient, kAnyElements,
     [](Term x, Term y) { return x + y; }, [](Term dz, Term, Term, Term) { return Terms{dz, dz}; }},
    {"elementwise_sub", "sub", kAxis | kGradient, kNumbers,
     [](Term x, Term y) { return x - y; }, [](Term dz, Term, Term, Term) { return Terms{dz, -dz}; }},
    {"elementwise_mul", "mul", kAxis | kCommutative | kGradient, kAnyElements,
     [](Term x, Term y) { return x * y; },
     [](Term dz, Term x, Term y, Term) { return Terms{dz * Conj(y), dz * Conj(x)}; }},
    {"elementwise_div", "div", kAxis | kGradient, kNumbers, [](Term x, Term y) { return x / y; },
     [](Term dz, Term, Term y, Term z) { return Terms{dz / Conj(y), -dz * Conj(z) / Conj(y)}; }},
    // Not commutative: in Paddle 2.6, what they make of NaN depends on the order.
    {"elementwise_max", "max", kAxis | kGradient, kOrdered, [](Term x, Term y) { return Max(x, y); },
     [](Term dz, Term x, Term y, Term) { return Terms{Select(x > y, dz, 0), Select(x <= y, dz, 0)}; }},
    {"elementwise_min", "min", kAxis | kGradient, kOrdered, [](Term x, Term y) { return Min(x, y); },
     [](Term dz, Term x, Term y, Term) { return Terms{Select(x < y, dz, 0), Select(x >= y, dz, 0)}; }},
    {"elementwise_pow", "pow", kAxis | kGradient, kNumbers, [](Term x, Term y) { return Pow(x, y); }},
    {"elementwise_mod", "mod", kAxis, kLine,
     [](Term x, Term y) { return Select(Overshoots(x, y), x % y + y, x % y); }},
    {"elementwise_floordiv", "floordiv", kAxis, kLine, FloorDivide},
    {"elementwise_fmax", "", kGradient, kOrdered,
     [](Term x, Term y) { return Select((x >= y) | IsNan(y), x, y); }},
    {"elementwise_fmin", "", kGradient, kOrdered,
     [](Term x, Term y) { return Select((x <= y) | IsNan(y), x, y); }},
    {"elementwise_heaviside", "", kGradient, kLine,
     [](Term x, Term y) { return Select(x == 0, y, Convert(x > 0, x.dtype())); }},
    {"grad_add", "add", kAxis | kCommutative, kAnyElements, [](Term x, Term y) { return x + y; }},
    {"minus", "sub", 0, kNumbers, [](Term x, Term y) { return x - y; }},
    {"equal", "equal", kComparison | kCommutative, kAnyElements, [](Term x, Term y) { return x == y; }},
    {"not_equal", "not_equal", kComparison | kCommutative, kAnyElements,
     [](Term x, Term y) { return x != y; }},
    {"less_than", "less_than", kComparison, kOrdered, [](Term x, Term y) { return x < y; }},
    {"less_equal", "less_equal", kComparison, kOrdered, [](Term x, Term y) { return x <= y; }},
    {"greater_than", "greater_than", kComparison, kOrdered, [](Term x, Term y) { return x > y; }},
    {"greater_equal", "greater_equal", kComparison, kOrdered, [](Term x, Term y) { return x >= y; }},
    {"logical_and", "logical_and", kGivesBool | kCommutative, kAnyElements,
     [](Term x, Term y) { return IsTrue(x) & IsTrue(y); }},
    {"logical_or", "logical_or", kGivesBool | kCommutative, kAnyElements,
     [](Term x, Term y) { return IsTrue(x) | IsTrue(y); }},
    {"logical_xor", "logical_xor", kGivesBool | kCommutative, kAnyElements,
     [](Term x, Term y) { return IsTrue(x) ^ IsTrue(y); }},
    {"bitwise_and", "bitwise_and", kCommutative, kBits, [](Term x, Term y) { return x & y; }},
    {"bitwise_or", "bitwise_or", kCommutative, kBits, [](Term x, Term y) { return x | y; }},
    {"bitwise_xor", "bitwise_xor", kCommutative, kBits, [](Term x, Term y) { return x ^ y; }},
};
// clang-format on

// The shape in which X or Y broadcasts as in NumPy to where `axis` puts it. See AlignDims.
Shape AlignedShape(const OpTerms& op, std::string_view slot) {
  Shape shape = ShapeOf(op.In(slot));
  const int rank = std::max(op.In("X").rank(), op.In("Y").rank());
  const int64_t axis = BroadcastAxis(op);
  if (axis == -1 || std::ssize(shape) >= rank) return shape;
  Require(axis >= 0 && axis <= rank, "the axis ", axis, " does not fit the rank ", rank);
  shape.resize(rank - axis, 1);
  return shape;
}

Term Aligned(const OpTerms& op, std::string_view slot) {
  return Reshape(op.In(slot), AlignedShape(op, slot));
}

void BinaryGradient(const Binary& binary, BodyContext& op) {
  const Shape shape = BroadcastShapes(AlignedShape(op, "X"), AlignedShape(op, "Y"));
  const Term dz = Reshape(op.In("Out@GRAD"), shape);
  const Term x = BroadcastTo(Aligned(op, "X"), shape);
  const Term y = BroadcastTo(Aligned(op, "Y"), shape);
  const Terms gradients =
      binary.gradients
          ? binary.gradients(dz, x, y, op.Has("Out") ? Reshape(op.In("Out"), shape) : Term())
          : Pullback({binary.value(x, y)}, {dz}, {x, y});
  for (const char* slot : {"X", "Y"}) {
    op.Set(absl::StrCat(slot, "@GRAD"),
           Reshape(SumTo(gradients[*slot - 'X'], AlignedShape(op, slot)), ShapeOf(op.In(slot))));
  }
}

std::vector<FormulaOp> ListOps() {
  std::vector<FormulaOp> ops = {
      {"where", "where", {"Condition", "X", "Y"}},
      {"atan2", "atan2", {"X1", "X2"}},
  };
  for (const Binary& binary : kBinaries) {
    if (binary.formula.empty()) continue;
    ops.push_back({std::string(binary.type), std::string(binary.formula), {"X", "Y"}});
  }
  return ops;
}

absl::StatusOr<Type> BroadcastType(const OpView& op) {
  const Type x = op.Input("X");
  OARLOCK_RETURN_IF_ERROR(RequireDense(op, "Y"));
  if (op.Input("Y").dtype() != x.dtype()) return RequireDType(op, "Y", x.dtype());
  if (x.kind() == TypeKind::kSelectedRows) {
    OARLOCK_RETURN_IF_ERROR(RequireElements(op, "Y", 1));
    return x;
  }
  OARLOCK_RETURN_IF_ERROR(RequireDense(op, "X"));
  if (x == op.Input("Y")) return x;
  OARLOCK_ASSIGN_OR_RETURN(const Operands operands, AlignOperands(op));
  return x.WithDims(operands.result);
}

absl::Status InferArithmetic(const Binary& binary, ShapeContext& op) {
  OARLOCK_ASSIGN_OR_RETURN(const Type out, BroadcastType(op));
  op.Set("Out", out);
  FollowSizes(op, binary.formula);
  return absl::OkStatus();
}

absl::Status InferComparison(ShapeContext& op) {
  OARLOCK_ASSIGN_OR_RETURN(const Type out, BroadcastType(op));
  op.Set("Out", out.WithDType(DType::kBool));
  return absl::OkStatus();
}

absl::Status InferGradient(ShapeContext& op) {
  OARLOCK_ASSIGN_OR_RETURN(const Type out, BroadcastType(op));
  op.Set("X@GRAD", op.Input("X"));
  op.Set("Y@GRAD", op.Input("Y"));
  OARLOCK_RETURN_IF_ERROR(RequireDType(op, "Out@GRAD", out.dtype()));
  return RequireElementsOf(op, "Out@GRAD Out", out.dims());
}

std::vector<int64_t> ViewIfNotSummed(const OpView& op) {
  if (op.Input("X").size() != op.Input("Out@GRAD").size()) return {};
  return {0};
}

constexpr AxisRule kBinaryAxes = {.carried = "Out", .broadcast = "X Y"};

void DefineBinary(const Binary& binary) {
  Schema& forward =
      Define(binary.type).In("X Y").Out("Out").InPlace("X", "Out").InPlace("Y", "Out");
  forward.Infer(std::bind_front(InferArithmetic, std::cref(binary))).Axes(kBinaryAxes);
  if (binary.flags & kGivesBool) forward.Infer(InferComparison);
  forward.Takes("X Y", binary.elements).Body([&binary](BodyContext& op) {
    op.Set("Out", binary.value(Aligned(op, "X"), Aligned(op, "Y")));
  });
  if (binary.flags & kAxis) forward.Attr("axis", -1);
  if (!(binary.flags & kAxis)) forward.OptionalAttr("axis", AttrKind::kInt);
  if (binary.type == "minus") forward.Differentiable();  // By `scale` ops.
  if ((binary.flags & kComparison) == kComparison) forward.Attr("force_cpu", false);
  if (binary.flags & kCommutative) forward.Is(Trait::kCommutative);
  if (binary.formula == "mul") forward.AnyKind();  // Gradient clipping scales SelectedRows.
  if (!(binary.flags & kGradient)) return;
  forward.Differentiable();

  Schema& backward = DefineWithAttrsOf(absl::StrCat(binary.type, "_grad"), binary.type);
  backward.In("X Y Out? Out@GRAD").Out("X@GRAD Y@GRAD").Infer(InferGradient).Axes(kBinaryAxes);
  backward.Takes("Out@GRAD", binary.gradients ? kNumbers : kInexact);
  backward.Body(std::bind_front(BinaryGradient, std::cref(binary)));
  if (binary.formula == "add" || binary.formula == "sub") {
    backward.ShapeOnly("X Y Out").View("Out@GRAD", "X@GRAD", ViewIfNotSummed);
    backward.InPlace("Out@GRAD", "Y@GRAD",
                     [](const OpView& op) { return !op.HasOutput("X@GRAD"); });
    return;
  }
  backward.ShapeOnly(binary.formula == "div" ? "X" : "Out");
  backward.InPlace("Out@GRAD", "X@GRAD").InPlace("Out@GRAD", "Y@GRAD").InPlace("Y", "Y@GRAD");
}

}  // namespace

std::span<const FormulaOp> BinaryOps() {
  static const auto& ops = *new std::vector(ListOps());
  return ops;
}

OARLOCK_SCHEMAS {
  for (const Binary& binary : kBinaries) DefineBinary(binary);
}

}  // namespace oarlock::elementwise
