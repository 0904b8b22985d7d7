// The other ops on corresponding elements of several tensors: where, sum, lerp and the like.
#include <algorithm>
#include <numeric>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "ir/axis_rule.h"
#include "ir/regions.h"
#include "ops/paddle/arithmetic.h"
#include "ops/paddle/elementwise.h"

namespace oarlock::elementwise {
namespace {

absl::Status InferWhere(ShapeContext& op) {
  const Type x = op.Input("X");
  for (const char* slot : {"Out", "X@GRAD", "Y@GRAD"}) op.Set(slot, x);
  for (const char* slot : {"Condition", "Y"}) {
    OARLOCK_REQUIRE(Equate(op.Input(slot).dims(), x.dims()), slot, " is ", op.Input(slot),
                    ", but X is ", x);
  }
  OARLOCK_RETURN_IF_ERROR(RequireDType(op, "Condition", DType::kBool));
  return RequireAlike(op, "X Y Out@GRAD");
}

// Empty operands count for nothing. SelectedRows give a dense sum unless all are such.
absl::Status InferSum(ShapeContext& op) {
  std::vector<Type> terms = op.Inputs("X");
  std::erase(terms, Type());
  if (terms.empty()) return absl::OkStatus();
  const auto is_empty = [](Type term) { return term.size() == 0; };
  const auto may_be_empty = [](Type term) { return term.dense() && term.size() <= 0; };
  const auto is_filled = [](Type term) { return term.dense() && term.size() > 0; };
  const bool all_empty = std::ranges::all_of(terms, is_empty);
  // With open dimensions the result may be like any one of the terms, and like no other.
  if (terms[0].kind() == TypeKind::kArray ||
      (!all_empty && std::ranges::all_of(terms, may_be_empty))) {
    op.Set("Out", std::accumulate(terms.begin(), terms.end(), Type(), Join));
    return absl::OkStatus();
  }
  if (std::ranges::any_of(terms, is_filled)) std::erase_if(terms, may_be_empty);
  if (!all_empty) std::erase_if(terms, is_empty);
  const auto dense = std::ranges::find_if(terms, &Type::dense);
  const Type first = dense == terms.end() ? terms[0] : *dense;
  Dims dims = first.dims();
  for (Type term : terms) {
    const bool sparse = term.kind() == TypeKind::kSelectedRows && term.rank() > 0;
    Dims own = term.dims();
    if (sparse) own[0] = kDynamic;
    OARLOCK_REQUIRE(
        (sparse || term.dense()) && term.dtype() == first.dtype() && MayEqual(own, dims),
        "cannot add ", term, " to ", first);
    for (size_t i = 0; i < dims.size(); ++i) {
      if (IsKnown(own[i]) || !first.dense()) dims[i] = own[i];
    }
  }
  op.Set("Out", first.WithDims(dims));
  return absl::OkStatus();
}

void AddUp(BodyContext& op) {
  Terms terms = op.Ins("X");
  std::erase_if(terms, [](Term term) { return !term; });
  const auto is_empty = [](Term term) { return Product(term.dims()) == 0; };
  if (!std::ranges::all_of(terms, is_empty)) std::erase_if(terms, is_empty);
  Term total;
  for (Term term : terms) {
    if (!MustEqual(term.dims(), terms[0].dims())) Raise(Undecided("an operand may be empty"));
    total = total ? total + term : term;
  }
  op.Set("Out", total);
}

void WhereGradient(BodyContext& op) {
  const Term dy = Reshape(op.In("Out@GRAD"), ShapeOf(op.In("X")));
  op.Set("X@GRAD", Select(op.In("Condition"), dy, 0));
  op.Set("Y@GRAD", Select(op.In("Condition"), 0, dy));
}

void Atan2(BodyContext& op) {
  const auto real = [](Term x) { return IsInexact(x) ? x : Convert(x, DType::kF64); };
  RequireOneShape(op.In("X1"), op.In("X2"));
  OrRaise(RequireDType(op, "X2", op.In("X1").dtype()));
  op.Set("Out", Scalar2("atan2", real(op.In("X1")), real(op.In("X2"))));
}

void Lerp(BodyContext& op) {
  op.Set("Out", op.In("X") + op.In("Weight") * (op.In("Y") - op.In("X")));
}

Term Tolerance(const OpTerms& op, std::string_view attr, std::string_view tensor) {
  if (op.Has(tensor)) return NumberFrom(op, DType::kF64, attr, tensor);
  double value = 0;
  Require(absl::SimpleAtod(op.String(attr), &value), attr, " is '", op.String(attr),
          "', not a number");
  return Full(op, value, DType::kF64);
}

void Close(BodyContext& op) {
  RequireOneShape(op.In("Input"), op.In("Other"));
  const Term x = Convert(op.In("Input"), DType::kF64);
  const Term y = Convert(op.In("Other"), DType::kF64);
  const Term room = Tolerance(op, "atol", "Atol") + Tolerance(op, "rtol", "Rtol") * Abs(y);
  Term close = (x == y) | ((Abs(x - y) <= room) & IsFinite(y));
  if (op.Bool("equal_nan")) close = close | (IsNan(x) & IsNan(y));
  op.Set("Out", op.type() == "isclose" ? close : Reduce(close, Combine::kMin, AllAxes(close)));
}

void EqualAll(BodyContext& op) {
  const Term x = op.In("X");
  const Term y = op.In("Y");
  OrRaise(RequireDType(op, "Y", x.dtype()));
  if (!MayEqual(x.dims(), y.dims())) return op.Set("Out", Full(op, 0, DType::kBool));
  Size alike = 1;
  Shape common;
  for (int64_t axis : AllAxes(x)) {
    alike = IfEqual(Length(x, axis), Length(y, axis), alike, 0);
    common.push_back(Min(Length(x, axis), Length(y, axis)));
  }
  const Shape origin(x.rank(), 0);
  const Term same = Slice(x, origin, common) == Slice(y, origin, common);
  op.Set("Out", Reduce(same, Combine::kMin, AllAxes(x)) & Full(op, alike, DType::kBool));
}

// fused_elemwise_activation is unary(binary(X, Y)) or binary(X, unary(Y)).
struct Functors {
  explicit Functors(const OpTerms& op) : op(op) {
    const std::vector<std::string> list = op.Strings("functor_list");
    Require(list.size() == 2, "functor_list has ", list.size(), " names, not 2");
    unary_last = !list[0].starts_with("elementwise_");
    unary = absl::StripSuffix(list[unary_last ? 0 : 1], "_grad");
    binary = absl::StripSuffix(list[unary_last ? 1 : 0], "_grad");
    Require((binary == "elementwise_add" || binary == "elementwise_mul") &&
                llvm::is_contained({"relu", "scale", "sigmoid", "tanh", "gelu"}, unary),
            "the functors ", unary, " and ", binary, " do not go together");
  }

  Term Unary(Term x) const {
    if (unary == "scale") return op.Call(unary, {x}, {{"scale", op.Float("scale")}});
    return unary == "gelu" ? op.Call(unary, {x}, {{"approximate", true}}) : op.Call(unary, {x});
  }

  const OpTerms& op;
  std::string unary;
  std::string binary;
  bool unary_last;
};

void Fused(BodyContext& op) {
  const Functors functors(op);
  const Term y = functors.unary_last ? op.In("Y") : functors.Unary(op.In("Y"));
  const Term combined = op.Call(functors.binary, {op.In("X"), y}, {{"axis", op.Int("axis")}});
  op.Set("IntermediateOut", functors.unary_last ? combined : y);
  op.Set("Out", functors.unary_last ? functors.Unary(combined) : combined);
}

// X is gone by now, so the activation's slope has to be told from its result.
void FusedGradient(BodyContext& op) {
  const Functors functors(op);
  if (functors.binary != "elementwise_add" || functors.unary == "gelu")
    Raise(Unsupported("the functors ", functors.unary, " and ", functors.binary,
                      " are not supported"));
  const auto through = [&](Term dy, Term y) {
    if (functors.unary == "scale") return functors.Unary(dy);
    return op.emitter().Emit(functors.unary + "_grad", {{"Out@GRAD", {dy}}, {"Out", {y}}}).main();
  };
  const Term dy =
      functors.unary_last ? through(op.In("Out@GRAD"), op.In("Out")) : op.In("Out@GRAD");
  const Emitted parts = op.emitter().Emit(
      "elementwise_add_grad", {{"X", {op.In("X")}}, {"Y", {op.In("Y")}}, {"Out@GRAD", {dy}}},
      {{"axis", op.Int("axis")}});
  const Term second = parts["Y@GRAD"];
  op.Set("X@GRAD", parts["X@GRAD"]);
  op.Set("Y@GRAD", functors.unary_last ? second : through(second, functors.Unary(op.In("Y"))));
  op.Set("IntermediateOut@GRAD", functors.unary_last ? dy : second);
}

constexpr AxisRule kAlikeAxes = {.carried = "Condition X Y X1 X2 Out"};

}  // namespace

OARLOCK_SCHEMAS {
  Define("where")
      .In("Condition X Y")
      .Takes("Condition", kBooleans)
      .Out("Out")
      .Infer(InferWhere)
      .Body([](BodyContext& op) {
        op.Set("Out", Select(op.In("Condition"), op.In("X"), op.In("Y")));
      })
      .Axes(kAlikeAxes)
      .InPlace("X", "Out")
      .InPlace("Y", "Out")
      .Differentiable();
  Define("where_grad")
      .In("Condition X Y Out@GRAD")
      .Out("X@GRAD Y@GRAD")
      .ShapeOnly("X Y")
      .Infer(InferWhere)
      .Body(WhereGradient)
      .Axes(kAlikeAxes)
      .InPlace("Out@GRAD", "X@GRAD")
      .InPlace("Out@GRAD", "Y@GRAD");
  Define("sum")
      .In("X*")
      .Out("Out")
      .MayBeUndefined("X")
      .AnyKind()
      .Infer(InferSum)
      .Body(AddUp)
      .Axes(kAlikeAxes)
      .InPlace("X", "Out")
      .Differentiable();

  DefineDerivedGradient(
      Define("atan2").In("X1 X2").Out("Out").Body(Atan2).Axes(kAlikeAxes).InPlace("X1", "Out"),
      "X1 X2");
  DefineDerivedGradient(Define("lerp").In("X Y Weight").Out("Out").Body(Lerp).InPlace("X", "Out"),
                        "X Y");
  Define("nextafter").In("x y").Out("out").Is(Trait::kRoundsAsStored).Body([](BodyContext& op) {
    op.Set("out", Scalar2("nextafter", op.In("x"), op.In("y")));
  });

  Define("isclose")
      .In("Input Other Rtol? Atol?")
      .Out("Out")
      .Takes("Input Other", kReals)
      .Attr("rtol", "1e-5")
      .Attr("atol", "1e-8")
      .Attr("equal_nan", false)
      .Body(Close);
  DefineLike("allclose", "isclose");
  Define("equal_all").In("X Y").Out("Out").Body(EqualAll);

  Define("fused_elemwise_activation")
      .In("X Y")
      .Out("Out IntermediateOut")
      .Attr("axis", -1)
      .Attr("scale", 0.0)
      .Attr("save_intermediate_out", false)
      .RequiredAttr("functor_list", AttrKind::kStrings)
      .Auxiliary("IntermediateOut")
      .Unwritten("IntermediateOut",
                 [](const OpView& op) { return !op.Bool("save_intermediate_out"); })
      .Body(Fused)
      .InPlace("X", "Out")
      .InPlace("Y", "Out");
  DefineLike("fused_elemwise_add_activation", "fused_elemwise_activation");
  DefineWithAttrsOf("fused_elemwise_add_activation_grad", "fused_elemwise_activation")
      .In("X Y Out IntermediateOut? Out@GRAD")
      .Out("X@GRAD Y@GRAD IntermediateOut@GRAD")
      .ShapeOnly("X IntermediateOut")
      .MayBeUndefined("IntermediateOut")
      .Body(FusedGradient)
      .InPlace("Out@GRAD", "X@GRAD");
}

}  // namespace oarlock::elementwise
