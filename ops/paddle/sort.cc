// Ops that order elements. NaN is the largest, and equal elements keep their order.
#include "ops/paddle/arithmetic.h"

namespace oarlock {
namespace {

// top_k has no attribute for it.
int64_t AxisOf(const OpView& op) {
  return op.type() == "top_k" || op.type() == "top_k_grad" ? -1 : op.Int("axis");
}

absl::Status InferRanking(ShapeContext& op) {
  const Type x = op.Input("X");
  OARLOCK_ASSIGN_OR_RETURN(const int axis, NormalizeAxis(AxisOf(op), std::max(x.rank(), 1)));
  Dims dims = x.dims();
  if (x.rank() > 0 && op.type() != "argsort") {
    const Dims k = op.IntsFrom("k", "K").value_or(Dims{SymbolDim(0)});
    OARLOCK_REQUIRE(k.size() == 1, "K must have one element");
    const DimExpr count = OfElement(k[0]);
    OARLOCK_REQUIRE(DemandAtLeast(count, 0) && DemandAtLeast(OfDim(dims[axis]), count), "k is ",
                    count, ", but axis ", axis, " has length ", dims[axis]);
    dims[axis] = count.dim();
  }
  op.Set("Out", x.WithDims(dims));
  op.Set("Indices", Type(DType::kI64, dims));
  return absl::OkStatus();
}

void SetPicked(BodyContext& op, Term places, bool keep) {
  const Term x = op.In("X");
  const auto shaped = [&](Term y) { return keep && x.rank() > 0 ? y : Squeeze(y, AxisOf(op)); };
  op.Set("Out", shaped(TakeAlong(WithAnAxis(x), places, AxisOf(op))));
  op.Set("Indices", shaped(places));
}

void Ranking(BodyContext& op) {
  const Term x = op.In("X");
  const bool all = op.type() == "argsort";
  const bool descending = op.type() == "top_k" || op.Bool(all ? "descending" : "largest");
  Term order = SortOrder(WithAnAxis(x), AxisOf(op), descending);
  if (!all && x.rank() > 0) order = SliceAxis(order, AxisOf(op), 0, SizesFrom(op, "k", "K")[0]);
  SetPicked(op, order, true);
}

void RankingGradient(BodyContext& op) {
  const Term places = WithAnAxis(op.In("Indices"));
  const Term dy = Reshape(op.In("Out@GRAD"), ShapeOf(places));
  const Shape shape = ShapeOf(op.In("X"));
  const Term zeros = WithAnAxis(Full(op, 0, dy.dtype(), shape));
  op.Set("X@GRAD", Reshape(PutAlong(zeros, places, dy, AxisOf(op), Combine::kAdd), shape));
}

void KthValue(BodyContext& op) {
  const Term order = SortOrder(WithAnAxis(op.In("X")), AxisOf(op));
  const Dim length = order.dim(AxisOf(op));
  const int64_t k = op.Int("k");
  Require(k >= 1 && (!IsKnown(length) || k <= length), "k is ", k, ", but X is ", op.Input("X"));
  SetPicked(op, SliceAxis(order, AxisOf(op), k - 1, 1), op.Bool("keepdim"));
}

// The smallest of the most frequent values, at the last of its places.
void Mode(BodyContext& op) {
  const Term x = WithAnAxis(op.In("X"));
  const int64_t axis = AxisOf(op);
  Require(x.dim(axis) != 0, "X is ", x.type(), ", which has nothing to choose from");
  const Term order = SortOrder(x, axis);
  const Term sorted = TakeAlong(x, order, axis);
  const Term place = IotaLike(x, axis);
  const Term repeats = sorted == TakeAlong(sorted, Max(place - 1, 0), axis);
  const Term run = place - Scan(Select(repeats, 0, place), Combine::kMax, axis);
  SetPicked(op, TakeAlong(order, ArgReduce(run, Combine::kMax, axis, true), axis),
            op.Bool("keepdim"));
}

// A binary search for all values at once.
void SearchSorted(BodyContext& op) {
  const Term values = op.In("Values");
  const Term sequence = op.In("SortedSequence");
  const int batch = sequence.rank() - 1;
  Require(batch == 0 ||
              (batch > 0 && values.rank() == sequence.rank() &&
               MayEqual(DimsOf(ShapeOf(values, 0, batch)), DimsOf(ShapeOf(sequence, 0, batch)))),
          "Values is ", values.type(), ", but SortedSequence is ", sequence.type());
  const auto less = [](Term a, Term b) { return (a < b) | (IsNan(b) & ~IsNan(a)); };
  const Term padded = PadAxis(sequence, -1, 0, 1);  // A search that has ended may look there.
  Term low = Full(op, 0, DType::kI64, ShapeOf(values));
  Term high = FullLike(low, Length(sequence, -1));
  for (int round = 0; round < Halvings(Length(sequence, -1)); ++round) {
    const Term middle = (low + high) / 2;
    const Term probe = Gather(padded, {middle}, -1, batch);
    const Term onward =
        (low < high) & (op.Bool("right") ? ~less(values, probe) : less(probe, values));
    low = Select(onward, middle + 1, low);
    high = Select(onward, high, middle);
  }
  op.Set("Out", Convert(low, op.Bool("out_int32") ? DType::kI32 : DType::kI64));
}

Schema& DefineOrdering(std::string_view type, BodyRule body) {
  return Define(type)
      .In("X")
      .Takes("X", kOrdered)
      .Out("Out Indices")
      .Differentiable()
      .Body(std::move(body));
}

}  // namespace

OARLOCK_SCHEMAS {
  DefineOrdering("top_k", Ranking).In("K?").Attr("k", 1).SetupData("K").Infer(InferRanking);
  DefineLike("top_k_v2", "top_k").Attr("axis", -1).Attr("largest", true).Attr("sorted", true);
  DefineOrdering("argsort", Ranking).Attr("axis", -1).Attr("descending", false).Infer(InferRanking);
  for (const std::string type : {"top_k", "top_k_v2", "argsort"}) {
    Schema& gradient =
        DefineWithAttrsOf(type + "_grad", type).In("X Out@GRAD Indices").Out("X@GRAD");
    gradient.ShapeOnly("X").Body(RankingGradient);
    if (type == "top_k_v2") gradient.In("K?").ShapeOnly("K");
  }
  DefineDerivedGradient(
      DefineOrdering("kthvalue", KthValue).Attr("k", 1).Attr("axis", -1).Attr("keepdim", false));
  DefineDerivedGradient(DefineOrdering("mode", Mode).Attr("axis", -1).Attr("keepdim", false));
  Define("searchsorted")
      .In("SortedSequence Values")
      .Out("Out")
      .Attr("out_int32", false)
      .Attr("right", false)
      .Body(SearchSorted);
}

}  // namespace oarlock
