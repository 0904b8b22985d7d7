// Removes ops that change nothing, and merges chains of casts, scales, reshapes and transposes.
// NaN and infinity come out as before, so x * 0 and x - x stay. Merged factors round differently.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "ir/dims.h"
#include "passes/pass.h"

namespace oarlock {
namespace {

constexpr std::string_view kReshapes =
    "reshape2 reshape squeeze2 squeeze unsqueeze2 unsqueeze flatten2 flatten "
    "flatten_contiguous_range";

bool IsSameTensorType(Type a, Type b) {
  return a.dense() && b.dense() && a.ranked() && b.ranked() && a.dtype() == b.dtype() &&
         a.dtype() != DType::kUnknown && MustEqual(a.dims(), b.dims());
}

// For ops whose result is their operand whenever the two have one type.
Rule SameTypeIdentity(Symbol name, std::string_view types) {
  const Pattern x = m::Any();
  return {name, m::Op(types, {x}).AnyAttrs().AnyInputs(),
          [=](const Match& match, Rewriter& rewriter) {
            return IsSameTensorType(match[x].type(), match.result().type()) &&
                   rewriter.Replace(match.root(), match[x]);
          }};
}

Rule Copy() {
  const Pattern x =
      m::Any().Where("a dense tensor", [](const Value& value) { return value.type().dense(); });
  // A concat makes a vector of a scalar, which an operand of unknown rank may be.
  const Pattern concat =
      m::Op("concat", {x}).AnyAttrs().Where("an operand with axes", [](const Value& value) {
        const Value* operand = value.op()->Input("X");
        return operand && operand->type().ranked() && operand->type().rank() > 0;
      });
  return {"copy",
          m::Either(
              {m::Op("assign sum", {x}).AnyAttrs(), concat, m::Op("pow", {x}).Attr("factor", 1.0)}),
          x};
}

bool IsAll(const Tensor& tensor, double value) {
  if (tensor.size() == 0) return false;
  // The first element spares nearly every large weight its conversion.
  if (Tensor(tensor.dtype(), {}, tensor.shared_data()).ToDoubles() != std::vector{value})
    return false;
  return std::ranges::count(tensor.ToDoubles(), value) == tensor.size();
}

Rule NeutralOperand(Symbol name, std::string_view types, double neutral) {
  const Pattern x = m::Any();
  const Pattern constant = m::Constant();
  return {
      name, m::Op(types, {x, constant}).AnyAttrs(), [=](const Match& match, Rewriter& rewriter) {
        // A weight that happens to be neutral may yet be trained, unless the goal says
        // otherwise.
        if (rewriter.goal() < Goal::kInference && match[constant].home()->persistable())
          return false;
        if (!IsSameTensorType(match[x].type(), match.result().type())) return false;
        return IsAll(match.tensor(constant), neutral) && rewriter.Replace(match.root(), match[x]);
      }};
}

Rule IdentityScale() {
  const Pattern x = m::Any();
  return {"identity-scale", m::Op("scale", {x}).AnyAttrs("bias_after_scale"), x};
}

// What a `scale` op does, in its order: (x + before) * factor + after.
struct ScaleSteps {
  explicit ScaleSteps(const AttrReader& attrs) : factor(attrs.Float("scale")) {
    (attrs.Bool("bias_after_scale") ? after : before) = attrs.Float("bias");
  }

  double before = 0;
  double factor;
  double after = 0;
};

// Only factors merge. A bias keeps its place among the steps: (x - c) * s is exact near c, where
// x * s - c * s has lost its digits.
Rule ScaleChain() {
  // The attributes are f32, and integers are truncated at each step.
  const Pattern x = m::Any().Element(DType::kF32);
  const Pattern inner = m::Op("scale", {x}).AnyAttrs();
  return {"scale-chain", m::Op("scale", {inner}).AnyAttrs(),
          [=](const Match& match, Rewriter& rewriter) {
            const ScaleSteps first(match.attrs(inner));
            const ScaleSteps second(match.root().attrs());
            const std::array biases = {first.before, first.after, second.before, second.after};
            if (std::ranges::count(biases, 0) < 3) return rewriter.Decline("it has two biases");
            const double between = first.after + second.before;
            if (between != 0 && first.factor != 1 && second.factor != 1)
              return rewriter.Decline("a bias stands between the two factors");
            const double factor = first.factor * second.factor;
            if (!std::isnormal(static_cast<float>(factor)))
              return rewriter.Decline("the merged factor is out of range");
            const bool bias_first = first.before != 0 || (between != 0 && second.factor != 1);
            OpSpec spec("scale");
            spec.In("X", &match[x]).Attr("scale", factor);
            spec.Attr("bias", first.before + between + second.after);
            return rewriter.Replace(match.root(), spec.Attr("bias_after_scale", !bias_first));
          }};
}

Rule CastChain() {
  const Pattern x = m::Any();
  const Pattern inner = m::Op("cast", {x}).AnyAttrs().Shared();
  return {"cast-chain", m::Op("cast", {inner}).AnyAttrs(),
          [=](const Match& match, Rewriter& rewriter) {
            const DType from = match[x].type().dtype();
            const DType through = match[inner].type().dtype();
            const DType to = match.result().type().dtype();
            if (!Widens(from, through))
              return rewriter.Decline("the cast from ", from, " to ", through, " loses values");
            if (from == to) return rewriter.Replace(match.root(), match[x]);
            // Out of range, a float and an integer turn into a narrower integer in different ways.
            if (IsFloat(from) != IsFloat(through) && !Widens(from, to)) return false;
            return rewriter.Replace(match.root(), OpSpec("cast")
                                                      .In("X", &match[x])
                                                      .Attr("in_dtype", static_cast<int>(from))
                                                      .Attr("out_dtype", static_cast<int>(to)));
          }};
}

// A `shape` attribute that gives the op's result from any tensor of its size.
std::optional<Dims> AbsoluteShape(const Op& reshape, Type result) {
  if ((reshape.Is("reshape2") || reshape.Is("reshape")) && reshape.operands().size() == 1) {
    const Dims shape = reshape.attrs().Ints("shape");
    if (!shape.empty() && std::ranges::count(shape, 0) == 0) return shape;
  }
  Dims shape = result.dims();
  for (Dim& dim : shape) dim = IsKnown(dim) ? dim : kDynamic;
  const bool fits =
      std::ranges::all_of(shape, [](Dim dim) { return dim != 0 && std::in_range<int32_t>(dim); });
  if (shape.empty() || !fits || std::ranges::count(shape, kDynamic) > 1) return std::nullopt;
  return shape;
}

Rule ReshapeChain() {
  const Pattern x = m::Any();
  const Pattern inner = m::Op(kReshapes, {x}).AnyAttrs().AnyInputs();
  return {
      "reshape-chain", m::Op(kReshapes, {inner}).AnyAttrs().AnyInputs(),
      [=](const Match& match, Rewriter& rewriter) {
        const Type result = match.result().type();
        if (IsSameTensorType(match[x].type(), result))
          return rewriter.Replace(match.root(), match[x]);
        const std::optional<Dims> shape = AbsoluteShape(match.root(), result);
        if (!shape) return rewriter.Decline("no one shape attribute gives ", result);
        return rewriter.Replace(
            match.root(),
            OpSpec("reshape2").In("X", &match[x]).Out("Out").Out("XShape").Attr("shape", *shape));
      }};
}

// Empty unless it is a permutation.
Dims Permutation(const Op& transpose) {
  Dims axes = transpose.attrs().Ints("axis");
  for (Dim& axis : axes) axis += axis < 0 ? std::ssize(axes) : 0;
  Dims identity(axes.size());
  std::iota(identity.begin(), identity.end(), 0);
  return std::ranges::is_permutation(axes, identity) ? axes : Dims();
}

Rule IdentityTranspose() {
  const Pattern x = m::Any();
  return {"identity-transpose", m::Op("transpose2 transpose", {x}).AnyAttrs(),
          [=](const Match& match, Rewriter& rewriter) {
            const Dims axes = Permutation(match.root());
            return !axes.empty() && std::ranges::is_sorted(axes) &&
                   rewriter.Replace(match.root(), match[x]);
          }};
}

Rule TransposeChain() {
  const Pattern x = m::Any();
  const Pattern inner = m::Op("transpose2 transpose", {x}).AnyAttrs().Shared();
  return {
      "transpose-chain", m::Op("transpose2 transpose", {inner}).AnyAttrs(),
      [=](const Match& match, Rewriter& rewriter) {
        const Dims first = Permutation(match.op(inner));
        Dims axes = Permutation(match.root());
        if (axes.empty() || axes.size() != first.size()) return false;
        for (Dim& axis : axes) axis = first[axis];
        if (std::ranges::is_sorted(axes)) return rewriter.Replace(match.root(), match[x]);
        if (!match[inner].HasOneUse())
          return rewriter.Decline(match[inner].name(), " has other readers");
        return rewriter.Replace(
            match.root(),
            OpSpec("transpose2").In("X", &match[x]).Out("Out").Out("XShape").Attr("axis", axes));
      }};
}

Rule TestModeDropout() {
  const Pattern x = m::Any();
  return {"test-mode-dropout", m::Op("dropout", {x}).Attr("is_test", true).AnyAttrs(),
          [=](const Match& match, Rewriter& rewriter) {
            const AttrReader attrs = match.root().attrs();
            if (attrs.String("dropout_implementation") == "upscale_in_train")
              return rewriter.Replace(match.root(), match[x]);
            const double kept = 1.0F - static_cast<float>(attrs.Float("dropout_prob"));
            return rewriter.Replace(match.root(),
                                    OpSpec("scale").In("X", &match[x]).Attr("scale", kept));
          }};
}

// For `outer`, which leaves all that an op of the types `inner` can give as it is.
Rule Absorbed(Symbol name, std::string_view outer, std::string_view inner) {
  const Pattern first = m::Op(inner, {m::Any()}).Shared();
  return {name, m::Op(outer, {first}), first};
}

Rule SquareOfAbs() {
  const Pattern x = m::Any();
  return {"square-of-abs", m::Op("square", {m::Op("abs", {x})}), m::Op("square", {x})};
}

Rule DoubleNot() {
  const Pattern x = m::Any().Element(DType::kBool);
  return {"double-not", m::Op("logical_not", {m::Op("logical_not", {x}).Shared()}), x};
}

// The orders have no such opposites, since a NaN fails them all.
Rule Opposite(Symbol name, std::string_view test, std::string_view opposite) {
  const Pattern x = m::Any();
  const Pattern y = m::Any();
  return {name, m::Op("logical_not", {m::Op(test, {x, y})}), m::Op(opposite, {x, y})};
}

}  // namespace

OARLOCK_PASSES {
  DefinePass("canonicalize", "Removes ops that change nothing, and merges chains of like ops")
      .KeepsGradients()
      .Add(Copy())
      .Add(IdentityScale())
      .Add(SameTypeIdentity("identity-cast", "cast"))
      .Add(SameTypeIdentity("identity-reshape", kReshapes))
      .Add(SameTypeIdentity("identity-slice", "slice expand_v2 expand tile"))
      .Add(IdentityTranspose())
      .Add(NeutralOperand("plus-zero", "elementwise_add elementwise_sub", 0))
      .Add(NeutralOperand("times-one", "elementwise_mul elementwise_div", 1))
      .Add(TestModeDropout())
      .Add(ScaleChain())
      .Add(CastChain())
      .Add(ReshapeChain())
      .Add(TransposeChain())
      .Add(Absorbed("double-relu", "relu", "relu"))
      .Add(Absorbed("idle-abs", "abs", "abs relu"))
      .Add(Absorbed("idle-floor", "floor ceil", "floor ceil"))
      .Add(SquareOfAbs())
      .Add(DoubleNot())
      .Add(Opposite("not-equal", "equal", "not_equal"))
      .Add(Opposite("not-unequal", "not_equal", "equal"));
}

}  // namespace oarlock
