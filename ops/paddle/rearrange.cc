// Ops that reorder or repeat all the elements of their operand.
#include "ops/paddle/rearrange.h"

#include <algorithm>
#include <set>

#include "ops/paddle/tensor_bodies.h"

namespace oarlock::tensor_ops {
namespace {

absl::StatusOr<std::vector<int64_t>> Permutation(const OpView& op, int rank) {
  std::vector<int64_t> order = op.Ints("axis");
  std::vector<bool> seen(rank);
  for (int64_t& axis : order) {
    OARLOCK_ASSIGN_OR_RETURN(axis, NormalizeAxis(axis, rank));
    seen[axis] = true;
  }
  OARLOCK_REQUIRE(std::ssize(order) == rank && std::ranges::count(seen, true) == rank, "axis ",
                  ToString(order), " is no permutation of ", rank, " axes");
  return order;
}

absl::StatusOr<Type> Transposed(const OpView& op, Type x) {
  OARLOCK_ASSIGN_OR_RETURN(Dims dims, Permutation(op, x.rank()));
  for (Dim& dim : dims) dim = x.dim(dim);
  return x.WithDims(dims);
}

absl::StatusOr<Type> Expanded(const OpView& op, Type x) {
  std::optional<Dims> shape;
  if (!op.type().starts_with("expand_as")) {
    shape = op.IntsFrom("shape", "Shape", "expand_shapes_tensor");
  } else {
    shape = op.Ints("target_shape");
    if (op.Has("Y")) shape = op.Input("Y").dims();
    if (op.Has("Out@GRAD")) shape = op.Input("Out@GRAD").dims();
    // In a type -1 is unknown, while in a shape it keeps the operand's dimension.
    if (op.Has("Y") || op.Has("Out@GRAD")) std::ranges::replace(*shape, kDynamic, SymbolDim(0));
  }
  if (!shape) return UnknownRank(x.dtype());
  const int64_t added = std::ssize(*shape) - x.rank();
  const auto misfit = [&] { return Invalid(x, " does not expand to ", ToString(*shape)); };
  if (added < 0) return misfit();
  Dims dims = *shape;
  for (int64_t axis = 0; axis < std::ssize(dims); ++axis) {
    const Dim own = axis < added ? 1 : x.dim(axis - added);
    Dim& dim = dims[axis];
    if (dim == -1 && axis >= added) {
      dim = own;
    } else if (IsSymbol(dim)) {
      // It may turn out to be -1.
      if (axis >= added && !MustBeAtLeast(OfElement(dim), 0)) dim = kDynamic;
      Demand({Constraint::kBroadcasts, OfDim(own), OfDim(dim)});
      dim = IsKnown(own) && own != 1 ? own : OfDim(dim).dim();
    } else if (dim < 0 || (own != 1 && !MayEqual(own, dim))) {
      return misfit();
    }
  }
  return x.WithDims(dims);
}

std::optional<Dims> Repeats(const OpView& op) {
  return op.type().starts_with("tile")
             ? op.IntsFrom("repeat_times", "RepeatTimes", "repeat_times_tensor")
             : op.IntsFrom("expand_times", "ExpandTimes", "expand_times_tensor");
}

Dims WithLeadingOnes(Dims dims, size_t rank) {
  if (dims.size() < rank) dims.insert(dims.begin(), rank - dims.size(), 1);
  return dims;
}

absl::StatusOr<Type> Tiled(const OpView& op, Type x) {
  const std::optional<Dims> values = Repeats(op);
  if (!values) return UnknownRank(x.dtype());
  OARLOCK_ASSIGN_OR_RETURN(const Dims repeats, AsDims(WithLeadingOnes(*values, x.rank())));
  Dims dims = WithLeadingOnes(x.dims(), repeats.size());
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    dims[axis] = Product(Dims{dims[axis], repeats[axis]});
  }
  return x.WithDims(dims);
}

absl::StatusOr<Type> Flipped(const OpView& op, Type x) {
  for (int64_t axis : op.IntsFrom("axis").value_or(Dims())) {
    if (!IsSymbol(axis)) OARLOCK_RETURN_IF_ERROR(NormalizeAxis(axis, x.rank()).status());
  }
  return x;
}

Term TransposeAsListed(const OpTerms& op, Term x) { return Transpose(x, op.Ints("axis")); }

// A size of -1 keeps the operand's own.
Term ExpandTo(Term x, Shape shape) {
  Require(std::ssize(shape) >= x.rank(), x.type(), " does not expand to fewer axes");
  for (int i = 1; i <= x.rank(); ++i) {
    Size& size = shape[shape.size() - i];
    const Size own = Length(x, -i);
    size = own.known() && own.number() != 1 ? own : IfEqual(size, -1, own, size);
  }
  return BroadcastTo(x, shape);
}

Term ExpandAsListed(const OpTerms& op, Term x) {
  return ExpandTo(x, SizesFrom(op, "shape", "Shape", "expand_shapes_tensor"));
}

Term ExpandAs(const OpTerms& op, Term x) {
  for (std::string_view slot : {"Out@GRAD", "Y"}) {
    if (op.Has(slot)) return BroadcastTo(x, ShapeOf(op.In(slot)));
  }
  return ExpandTo(x, AsShape(op.Ints("target_shape")));
}

Term Tile(const OpTerms& op, Term x) {
  const Shape repeats = op.type().starts_with("tile")
                            ? SizesFrom(op, "repeat_times", "RepeatTimes", "repeat_times_tensor")
                            : SizesFrom(op, "expand_times", "ExpandTimes", "expand_times_tensor");
  const int count = static_cast<int>(repeats.size());
  x = ReshapeAxes(x, 0, 0, Shape(std::max(count - x.rank(), 0), 1));
  for (int i = 0, axis = x.rank() - count; i < count; ++i, ++axis) {
    if (repeats[i].dim() == 1) continue;
    Shape shape = ShapeOf(x);
    const Size length = shape[axis] * repeats[i];
    shape.insert(shape.begin() + axis, repeats[i]);
    x = ReshapeAxes(BroadcastTo(Unsqueeze(x, axis), shape), axis, axis + 2, {length});
  }
  return x;
}

// An axis that is listed twice is flipped once.
Term Flip(const OpTerms& op, Term x) {
  std::set<int64_t> axes;
  for (int64_t axis : KnownInts(op, "axis")) axes.insert(x.Axis(axis));
  return Reverse(x, {axes.begin(), axes.end()});
}

Shape GridOf(const BodyContext& op) {
  OrRaise(UniformInputs(op, "X"));
  Shape grid;
  for (Term x : op.Ins("X")) {
    Require(x.rank() <= 1, "X has ", x.type(), ", but must have vectors");
    grid.push_back(Count(ShapeOf(x)));
  }
  return grid;
}

void Meshgrid(BodyContext& op) {
  const Shape grid = GridOf(op);
  Terms lines;
  for (Term x : op.Ins("X")) lines.push_back(BroadcastTo(Flatten(x), grid, {std::ssize(lines)}));
  op.SetAll("Out", lines);
}

void MeshgridGradient(BodyContext& op) {
  const Shape grid = GridOf(op);
  for (int i = 0; i < std::ssize(grid); ++i) {
    const Term dy = Reshape(op.In("outputs@GRAD", i), grid);
    Dims others = AllAxes(dy);
    std::erase(others, i);
    op.Set("X@GRAD", i, Reshape(Sum(dy, others), ShapeOf(op.In("X", i))));
  }
}

void BroadcastTogether(BodyContext& op) {
  Terms parts = op.Ins("X");
  Shape shape;
  for (Term x : parts) shape = BroadcastShapes(shape, ShapeOf(x));
  for (Term& x : parts) x = BroadcastTo(x, shape);
  op.SetAll("Out", parts);
}

void BroadcastTogetherGradient(BodyContext& op) {
  for (int i = 0; i < op.InputCount("X"); ++i) {
    const Term x = op.In("X", i);
    const Term dy = op.In("Out@GRAD", i);
    op.Set("X@GRAD", i, dy ? SumTo(dy, ShapeOf(x)) : FullLike(x, 0));
  }
}

template <SelectionRule kRule>
std::vector<int64_t> ViewOffset(const OpView& op) {
  const Type x = op.Has("Out@GRAD") ? op.Output("X@GRAD") : op.Input("X");
  if (!x.IsStatic()) return {};
  const Selection selection = kRule(op, x);
  return selection.size() == x.size() ? RunOffsets({selection}, x.dtype()) : Dims();
}

// `tensor` and `list` override the op's attribute.
void AddRepetition(Schema& schema, TypeRule rule, TermRule body, OffsetRule offset,
                   std::string_view tensor, std::string_view list) {
  schema.In("X")
      .Out("Out")
      .Infer(Forward(rule))
      .Body(Applying(body))
      .View("X", "Out", offset)
      .Differentiable();
  for (Schema* each :
       {&schema, &DefineGradient(schema.type.str(), rule).Body(LinearGradient(body))}) {
    each->In(absl::StrCat(tensor, "? ", list, "*")).SetupData(absl::StrCat(tensor, " ", list));
  }
}

}  // namespace

Selection TransposeSelection(const OpView& op, Type x) {
  return Selection::Whole(x.dims()).Permuted(*Permutation(op, x.rank()));
}

Selection ExpandSelection(const OpView& op, Type x) {
  return Selection::Broadcast(x.dims(), Expanded(op, x)->dims());
}

Selection TileSelection(const OpView& op, Type x) {
  const Dims repeats = WithLeadingOnes(*Repeats(op), x.rank());
  const Selection whole = Selection::Whole(WithLeadingOnes(x.dims(), repeats.size()));
  Selection selection;
  for (size_t axis = 0; axis < repeats.size(); ++axis) {
    selection.dims.insert(selection.dims.end(), {repeats[axis], whole.dims[axis]});
    selection.strides.insert(selection.strides.end(), {0, whole.strides[axis]});
  }
  return selection;
}

OARLOCK_SCHEMAS {
  using enum AttrKind;
  Define("transpose")
      .In("X")
      .Out("Out")
      .RequiredAttr("axis", kInts)
      .Infer(Forward(Transposed))
      .Body(Applying(TransposeAsListed))
      .View("X", "Out", ViewOffset<TransposeSelection>)
      .Differentiable();
  DefineLike("transpose2", "transpose").Out("XShape").Auxiliary("XShape");
  DefineGradient("transpose", Transposed)
      .Body(LinearGradient(TransposeAsListed))
      .View("Out@GRAD", "X@GRAD", ViewOffset<TransposeSelection>);
  DefineWithAttrsOf("transpose2_grad", "transpose")
      .In("XShape Out@GRAD")
      .Out("X@GRAD")
      .ShapeOnly("XShape")
      .Infer(Backward(Transposed))
      .Body(LinearGradient(TransposeAsListed))
      .View("Out@GRAD", "X@GRAD", ViewOffset<TransposeSelection>);

  AddRepetition(Define("expand_v2").Attr("shape", kInts), Expanded, ExpandAsListed,
                ViewOffset<ExpandSelection>, "Shape", "expand_shapes_tensor");
  AddRepetition(Define("expand").Attr("expand_times", kInts), Tiled, Tile,
                ViewOffset<TileSelection>, "ExpandTimes", "expand_times_tensor");
  AddRepetition(Define("tile").Attr("repeat_times", kInts), Tiled, Tile, ViewOffset<TileSelection>,
                "RepeatTimes", "repeat_times_tensor");
  Define("expand_as_v2")
      .In("X Y?")
      .Out("Out")
      .Attr("target_shape", kInts)
      .ShapeOnly("Y")
      .Infer(Forward(Expanded))
      .Body(Applying(ExpandAs))
      .View("X", "Out", ViewOffset<ExpandSelection>)
      .Differentiable();
  DefineGradient("expand_as_v2", Expanded).Body(LinearGradient(ExpandAs));
  Define("meshgrid").In("X*").Out("Out*").Body(Meshgrid).Differentiable();
  Define("meshgrid_grad")
      .In("X* outputs@GRAD*")
      .Out("X@GRAD*")
      .ShapeOnly("X")
      .Body(MeshgridGradient);
  DefineDerivedGradient(Define("broadcast_tensors").In("X*").Out("Out*").Body(BroadcastTogether))
      .ShapeOnly("X")
      .Body(BroadcastTogetherGradient);

  Define("flip")
      .In("X")
      .Out("Out")
      .RequiredAttr("axis", kInts)
      .Infer(Forward(Flipped))
      .Body(Applying(Flip))
      .Differentiable();
  DefineLike("reverse", "flip");
}

}  // namespace oarlock::tensor_ops
