// Ops that put elements into groups: of equal ones, by bins, or by given numbers.
#include "ops/paddle/arithmetic.h"

namespace oarlock {
namespace {

using enum Combine;

Term Previous(Term x) { return Gather(x, {Max(Iota(x.emitter(), {Length(x, 0)}) - 1, 0)}); }

Term Totals(const Size& count, Term groups, Term terms) {
  const Shape shape = Joined({{count}, ShapeOf(terms, 1, terms.rank())});
  return Scatter(Full(terms.emitter(), 0, terms.dtype(), shape), {groups}, terms, kAdd);
}

// In each column, how many distinct values lie below each element. NaN equals itself.
Term Ranks(Term matrix) {
  const Term order = SortOrder(matrix, 0);
  const Term sorted = TakeAlong(matrix, order, 0);
  const Term rises =
      (sorted != Previous(sorted)) & ~IsNan(Previous(sorted)) & (IotaLike(order, 0) > 0);
  return PutAlong(order, order, Scan(Convert(rises, DType::kI64), kAdd, 0), 0, kSet);
}

// Numbers that compare as the rows do. Each round makes one column of two.
Term RowKeys(Term rows) {
  Size width = Max(Length(rows, 1), 1);
  Term keys = Ranks(PadAxis(rows, 1, 0, width - Length(rows, 1)));
  for (int rounds = Halvings(width - 1); rounds > 0; --rounds) {
    width = (width + 1) / 2;
    keys = PadAxis(keys, 1, 0, width * 2 - Length(keys, 1));
    keys =
        Ranks(SliceAxis(keys, 1, 0, width, 2) * Length(rows, 0) + SliceAxis(keys, 1, 1, width, 2));
  }
  return Reshape(keys, {Length(rows, 0)});
}

// The slices of X along an axis, or its elements, in groups.
struct Slices {
  Slices(const OpTerms& op, const Dims& axes)
      : x(axes.empty() ? Flatten(op.In("X")) : op.In("X")),
        axis(axes.empty() ? 0 : x.Axis(axes[0])) {
    const Term turned = SwapAxes(x, axis, 0);
    rows = Reshape(turned, {Length(turned, 0), Count(ShapeOf(turned, 1, turned.rank()))});
  }

  void Set(BodyContext& op, std::string_view counts) const {
    const Term ones = Full(op, 1, IndexType(op), ShapeOf(group));
    const bool scalar = op.In("X").rank() == 0 && op.type() == "unique" && !op.Bool("is_sorted");
    op.Set("Out", Gather(x, {firsts}, axis));
    op.Set("Index", Convert(scalar ? Squeeze(group, 0) : group, IndexType(op)));
    op.Set(counts, Totals(Length(firsts, 0), group, ones));
  }

  Term x;
  int axis;
  Term rows;    // A row for each slice.
  Term group;   // Of each slice.
  Term firsts;  // The first slice of each group.
};

// The groups are in the order of their values if `sorted`, and otherwise as they first appear.
Slices EqualSlices(const OpTerms& op, const Dims& axes, bool sorted) {
  Slices slices(op, axes);
  slices.group = RowKeys(slices.rows);
  const Term place = IotaLike(slices.group, 0);
  const Size count = Length(place, 0);
  const Term firsts = Scatter(FullLike(place, count), {slices.group}, place, kMin);
  slices.firsts = Gather(firsts, {Nonzero(firsts < count)});
  if (sorted) return slices;
  const Term order = SortOrder(slices.firsts, 0);
  slices.firsts = Gather(slices.firsts, {order});
  slices.group = Gather(SortOrder(order, 0), {slices.group});
  return slices;
}

void Unique(BodyContext& op) {
  const Slices slices = EqualSlices(op, op.Ints("axis"), op.Bool("is_sorted"));
  slices.Set(op, "Counts");
  op.Set("Indices", Convert(slices.firsts, IndexType(op)));
}

void UniqueConsecutive(BodyContext& op) {
  Slices slices(op, op.Ints("axis"));
  const Term differs = Reduce(slices.rows != Previous(slices.rows), kMax, {1});
  const Term starts = differs | (IotaLike(differs, 0) == 0);
  slices.group = Scan(Convert(starts, DType::kI64), kAdd, 0) - 1;
  slices.firsts = Nonzero(starts);
  slices.Set(op, "Counts");
}

// Equal bounds stand for those of the elements.
void Histogram(BodyContext& op) {
  const Term x = Roomy(Flatten(op.In("X")));
  const int64_t bins = op.Int("bins");
  Require(bins > 0, "bins is ", bins, ", not positive");
  Require(op.Int("min") <= op.Int("max"), "min is above max");
  const bool given = op.Int("min") < op.Int("max");
  const Term least = given ? Full(op, op.Int("min"), x.dtype()) : Reduce(x, kMin, {0});
  const Term most = given ? Full(op, op.Int("max"), x.dtype()) : Reduce(x, kMax, {0});
  const Term low = Select(least == most, least - 1, least);
  const Term high = Select(least == most, most + 1, most);
  const Term bin = Clamp(Convert((x - low) * bins / (high - low), DType::kI64), 0, bins - 1);
  op.Set("Out", Totals(bins, bin, Convert((x >= low) & (x <= high), DType::kI64)));
}

Size GroupCount(Term groups) {
  Require(groups.rank() == 1, groups.type(), " is not a vector");
  return Size(Max(Reduce(Roomy(groups), kMax, {0}), -1) + 1);
}

void BinCount(BodyContext& op) {
  const Term x = op.In("X");
  const Shape least = SizesFrom(op, "minlength");
  Require(least.size() == 1 && (!least[0].known() || least[0].number() >= 0),
          "minlength must be one number, and not negative");
  Term weights = op.In("Weights");
  if (weights) RequireOneShape(x, weights);
  if (weights && weights.dtype() != DType::kF32) weights = Convert(weights, DType::kF64);
  op.Set("Out", Totals(Max(GroupCount(x), least[0]), x,
                       weights ? weights : Full(op, 1, DType::kI64, ShapeOf(x))));
}

Term SegmentSizes(const OpTerms& op, int rank) {
  const Term ids = op.In("SegmentIds");
  Shape shape(rank, 1);
  shape[0] = GroupCount(ids);
  return Reshape(Totals(shape[0], ids, Full(op, 1, DType::kI64, ShapeOf(ids))), shape);
}

// A segment without rows gives 0.
void SegmentPool(BodyContext& op) {
  const Term x = op.In("X");
  const Term ids = op.In("SegmentIds");
  const std::string_view kind = op.String("pooltype");
  Require(llvm::is_contained({"SUM", "MEAN", "MAX", "MIN"}, kind), "pooltype is '", kind,
          "', not SUM, MEAN, MAX or MIN");
  Require(Equate(ids.dims(), {x.dim(0)}), "SegmentIds is ", ids.type(), ", but X is ", x.type());
  Term out = Totals(GroupCount(ids), ids, x);
  if (kind == "MEAN") out = out / Convert(Max(SegmentSizes(op, x.rank()), 1), x.dtype());
  if (kind == "MAX" || kind == "MIN")
    out = Scatter(Scatter(FullLike(out, 0), {ids}, x, kSet), {ids}, x, kind == "MAX" ? kMax : kMin);
  op.Set("Out", out);
  op.Set("SummedIds", Convert(SegmentSizes(op, 2), x.dtype()));
}

// Each of equal extremes gets the whole gradient.
void SegmentPoolGradient(GradientContext& op) {
  const Term x = op.In("X");
  const auto spread = [&](Term pooled) { return Gather(pooled, {op.In("SegmentIds")}); };
  const std::string_view kind = op.String("pooltype");
  const Term dy = spread(op.Gradient());
  op.Give("X", kind == "SUM"    ? dy
               : kind == "MEAN" ? dy / Convert(spread(SegmentSizes(op, x.rank())), x.dtype())
                                : Select(x == spread(op.Out()), dy, 0));
}

}  // namespace

OARLOCK_SCHEMAS {
  using enum AttrKind;
  Define("unique")
      .In("X")
      .Out("Out Indices Index Counts")
      .Attr("return_index", false)
      .Attr("return_inverse", false)
      .Attr("return_counts", false)
      .Attr("axis", kInts)
      .Attr("dtype", 3)
      .Attr("is_sorted", false)
      .Body(Unique);
  Define("unique_with_counts")
      .In("X")
      .Out("Out Index Count")
      .RequiredAttr("dtype", kInt)
      .Body([](BodyContext& op) { EqualSlices(op, {}, false).Set(op, "Count"); });
  Define("unique_consecutive")
      .In("X")
      .Out("Out Index Counts")
      .Attr("return_inverse", false)
      .Attr("return_counts", false)
      .Attr("axis", kInts)
      .Attr("dtype", 5)
      .Body(UniqueConsecutive);
  Define("histogram")
      .In("X")
      .Out("Out")
      .Takes("X", kIntegers | kReals)
      .Attr("bins", int64_t{100})
      .Attr("min", 0)
      .Attr("max", 0)
      .Is(Trait::kRoundsAsStored)
      .Body(Histogram);
  Define("bincount")
      .In("X Weights?")
      .Out("Out")
      .Takes("X", kIntegers)
      .Attr("minlength", 0)
      .Body(BinCount);
  DefineDerivedGradient(Define("segment_pool")
                            .In("X SegmentIds")
                            .Out("Out SummedIds")
                            .Takes("SegmentIds", kIntegers)
                            .Attr("pooltype", "SUM")
                            .Auxiliary("SummedIds")
                            .Body(SegmentPool)
                            .Gradient(SegmentPoolGradient));
}

}  // namespace oarlock
