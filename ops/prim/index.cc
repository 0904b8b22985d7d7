// The primitives that find elements by indices: gather, scatter and nonzero.
#include "ops/prim/define.h"

namespace oarlock {
namespace {

constexpr std::string_view kCombines[] = {"add", "mul", "max", "min", "set"};

Type InferGather(ShapeContext& op) {
  const Type x = op.Input("X");
  const std::vector<Type> indices = op.Inputs("Indices");
  const int axis = prim::AxisAttr(op, x.rank());
  const int64_t end = axis + std::ssize(indices);
  Require(!indices.empty() && end <= x.rank(), "there are ", indices.size(), " indices for ", x,
          " from axis ", axis);
  Dims picks = indices[0].dims();
  for (Type index : indices) {
    Require(bool{index}, "an index is missing");
    picks = prim::Merged(picks, index.dims());
  }
  const int64_t batch = op.Int("batch");
  Require(batch >= 0 && batch <= axis && batch <= std::ssize(picks), "there are no ", batch,
          " batch axes");
  const auto own = x.dims().begin();
  Dims dims = prim::Merged({own, own + batch}, {picks.begin(), picks.begin() + batch});
  dims.insert(dims.end(), own + batch, own + axis);
  dims.insert(dims.end(), picks.begin() + batch, picks.end());
  dims.insert(dims.end(), own + end, x.dims().end());
  return x.WithDims(dims);
}

Type InferScatter(ShapeContext& op) {
  const Type picked = InferGather(op);
  const Combine combine = CombineOf(op);
  Require(ElementsOf(picked.dtype()) != kComplexes ||
              (combine != Combine::kMax && combine != Combine::kMin),
          "complex numbers have no order");
  prim::RequireSameElements(picked, op.Input("Updates"));
  prim::Merged(picked.dims(), op.Input("Updates").dims());
  return op.Input("X");
}

Terms InOneShape(Term x, const Terms& indices, int batch) {
  Shape shape;
  for (Term index : indices) shape = BroadcastShapes(shape, ShapeOf(index));
  Require(batch <= std::ssize(shape), "the indices have too few axes");
  for (int axis = 0; axis < batch; ++axis) shape[axis] = Length(x, axis);
  Terms aligned;
  for (Term index : indices) aligned.push_back(BroadcastTo(index, shape));
  return aligned;
}

// The index along `axis`, between those that count along the others.
Terms IndicesAlong(Term x, Term index, int64_t axis) {
  Require(index.rank() == x.rank(), "the index ", index.type(), " and ", x.type(),
          " differ in rank");
  Terms indices;
  for (int i = 0; i < x.rank(); ++i)
    indices.push_back(i == x.Axis(axis) ? index : IotaLike(index, i));
  return indices;
}

void ScatterGradient(GradientContext& op) {
  const Terms indices = op.Ins("Indices");
  const int64_t axis = op.Int("axis");
  const int batch = static_cast<int>(op.Int("batch"));
  const auto gather = [&](Term from) { return Gather(from, indices, axis, batch); };
  const auto scatter = [&](Term into, const Arg& updates, Combine combine) {
    return Scatter(into, indices, updates, combine, axis, batch);
  };
  const Term x = op.In("X");
  const Term updates = op.In("Updates");
  const Term dy = op.Gradient();
  const auto count = [&](Term of_x, Term of_updates) {
    return scatter(Convert(of_x, x.dtype()), Convert(of_updates, x.dtype()), Combine::kAdd);
  };
  const auto give = [&](Term to_x, Term to_updates) {
    op.Give("X", to_x);
    op.Give("Updates", to_updates);
  };
  switch (CombineOf(op)) {
    case Combine::kAdd:
      return give(dy, gather(dy));
    case Combine::kSet: {
      const Term numbers = Reshape(Iota(op, {Count(ShapeOf(updates))}), ShapeOf(updates));
      const Term winners = scatter(Full(op, -1, DType::kI64, ShapeOf(x)), numbers, Combine::kSet);
      return give(Select(winners < 0, dy, 0), Select(gather(winners) == numbers, gather(dy), 0));
    }
    case Combine::kMul: {
      // A factor's gradient is the product of the others, which is 0 if one of them is.
      const auto nonzero = [](Term factor) { return Select(factor == 0, 1, factor); };
      const Term product = scatter(nonzero(x), nonzero(updates), Combine::kMul);
      const Term zeros = count(x == 0, updates == 0);
      const auto share = [&](Term factor, Term all, Term all_zeros, Term gradient) {
        return Select(all_zeros == Convert(factor == 0, x.dtype()),
                      gradient * Conj(all / nonzero(factor)), 0);
      };
      return give(share(x, product, zeros, dy),
                  share(updates, gather(product), gather(zeros), gather(dy)));
    }
    default: {
      const Term x_wins = x == op.Out();
      const Term update_wins = updates == gather(op.Out());
      const Term share = dy / count(x_wins, update_wins);
      return give(Select(x_wins, share, 0), Select(update_wins, gather(share), 0));
    }
  }
}

}  // namespace

std::string_view NameOf(Combine combine) { return kCombines[static_cast<int>(combine)]; }

Combine CombineOf(const OpView& primitive) {
  const std::string_view name = primitive.String("combine");
  const auto* found = std::ranges::find(kCombines, name);
  Require(found != std::end(kCombines), "combine is '", name, "', not add, mul, max, min or set");
  return static_cast<Combine>(found - kCombines);
}

Term Gather(Term x, const Terms& indices, int64_t axis, int batch) {
  return x.emitter()
      .Emit("prim.gather", {{"X", {x}}, {"Indices", InOneShape(x, indices, batch)}},
            {{"axis", x.Axis(axis)}, {"batch", batch}})
      .main();
}

Term Scatter(Term x, const Terms& indices, const Arg& updates, Combine combine, int64_t axis,
             int batch) {
  const Terms aligned = InOneShape(x, indices, batch);
  Require(!aligned.empty(), "there are no indices");
  const int end = x.Axis(axis) + static_cast<int>(indices.size());
  const Shape shape =
      Joined({ShapeOf(x, 0, x.Axis(axis)), ShapeOf(aligned[0], batch, aligned[0].rank()),
              ShapeOf(x, end, x.rank())});
  const Term values = updates.typed() ? BroadcastTo(updates.term(), shape)
                                      : Full(x.emitter(), updates, x.dtype(), shape);
  return x.emitter()
      .Emit("prim.scatter", {{"X", {x}}, {"Updates", {values}}, {"Indices", aligned}},
            {{"axis", x.Axis(axis)}, {"batch", batch}, {"combine", NameOf(combine)}})
      .main();
}

Term TakeAlong(Term x, Term index, int64_t axis) { return Gather(x, IndicesAlong(x, index, axis)); }

Term PutAlong(Term x, Term index, const Arg& updates, int64_t axis, Combine combine) {
  return Scatter(x, IndicesAlong(x, index, axis), updates, combine);
}

Term Nonzero(Term mask) { return mask.emitter().Call("prim.nonzero", {mask}); }

Term FromEnd(Term index, const Size& length) { return Select(index < 0, index + length, index); }

OARLOCK_SCHEMAS {
  prim::DefinePrimitive("gather", "X Indices*", InferGather)
      .Takes("Indices", kIntegers)
      .Attr("axis", 0)
      .Attr("batch", 0)
      .Gradient([](GradientContext& op) {
        op.Give("X", Scatter(FullLike(op.In("X"), 0), op.Ins("Indices"), op.Gradient(),
                             Combine::kAdd, op.Int("axis"), static_cast<int>(op.Int("batch"))));
      });
  prim::DefinePrimitive("scatter", "X Updates Indices*", InferScatter)
      .Takes("Indices", kIntegers)
      .Attr("axis", 0)
      .Attr("batch", 0)
      .RequiredAttr("combine", AttrKind::kString)
      .InPlace("X", "Out")
      .Gradient(ScatterGradient);
  prim::DefinePrimitive("nonzero", "X", [](ShapeContext& op) {
    Require(op.Input("X").rank() == 1, "X is ", op.Input("X"), ", not a vector");
    return Type(DType::kI64, {kDynamic});
  }).Takes("X", kBooleans);
}

}  // namespace oarlock
