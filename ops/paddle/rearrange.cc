// Ops that reorder or repeat all the elements of their operand.
#include "ops/paddle/rearrange.h"

#include <algorithm>

#include "ops/paddle/tensor_rules.h"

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
  std::optional<Dims> shape = op.IntsFrom("shape", "Shape", "expand_shapes_tensor");
  if (op.type().starts_with("expand_as")) {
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
      dim = IsKnown(own) && own != 1 ? own : AsDim(dim);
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
    dims[axis] = MultiplyDims(dims[axis], repeats[axis]);
  }
  return x.WithDims(dims);
}

absl::StatusOr<Type> Flipped(const OpView& op, Type x) {
  for (int64_t axis : op.IntsFrom("axis").value_or(Dims())) {
    if (!IsSymbol(axis)) OARLOCK_RETURN_IF_ERROR(NormalizeAxis(axis, x.rank()).status());
  }
  return x;
}

bool IsGradient(const OpView& op) { return op.type().ends_with("_grad"); }
bool IsChannelsLast(const OpView& op) { return op.String("data_format") == "NHWC"; }

int64_t PixelFactor(const OpView& op) {
  return op.Int(op.type().starts_with("pixel_shuffle") ? "upscale_factor" : "downscale_factor");
}

bool MovesChannelsToPixels(const OpView& op) {
  return op.type().starts_with("pixel_shuffle") != IsGradient(op);
}

absl::StatusOr<Type> PixelShuffled(const OpView& op, Type x) {
  const int64_t factor = PixelFactor(op);
  OARLOCK_REQUIRE(x.rank() == 4, "the operand is ", x, ", but must have rank 4");
  OARLOCK_REQUIRE(factor > 0 && factor < INT32_MAX, "the factor is ", factor);
  const int channel_axis = IsChannelsLast(op) ? 3 : 1;
  Dims dims = x.dims();
  for (int axis = 1; axis < 4; ++axis) {
    const int64_t by = axis == channel_axis ? factor * factor : factor;
    Dim& dim = dims[axis];
    if ((axis == channel_axis) != MovesChannelsToPixels(op)) {
      dim = MultiplyDims(dim, by);
    } else {
      OARLOCK_REQUIRE(!IsKnown(dim) || dim % by == 0, "axis ", axis, " of ", x,
                      " is no multiple of ", by);
      dim = IsKnown(dim) ? dim / by : kDynamic;
    }
  }
  return x.WithDims(dims);
}

int64_t Groups(const OpView& op) {
  return op.Int(op.type().starts_with("shuffle_channel") ? "group" : "groups");
}

absl::StatusOr<Type> ChannelShuffled(const OpView& op, Type x) {
  OARLOCK_REQUIRE(x.rank() == 4, "the operand is ", x, ", but must have rank 4");
  const Dim channels = x.dim(IsChannelsLast(op) ? 3 : 1);
  OARLOCK_REQUIRE(Groups(op) > 0 && (!IsKnown(channels) || channels % Groups(op) == 0),
                  "the channels of ", x, " do not form ", Groups(op), " groups");
  return x;
}

absl::StatusOr<Type> GridOf(const OpView& op, int count) {
  OARLOCK_ASSIGN_OR_RETURN(const std::vector<Type> inputs, UniformInputs(op, "X"));
  OARLOCK_REQUIRE(count == std::ssize(inputs), "X and Out differ in length");
  Dims dims;
  for (Type input : inputs) {
    OARLOCK_REQUIRE(input.rank() <= 1, "X has ", input, ", but must have vectors");
    dims.push_back(Product(input.dims()));
  }
  return inputs[0].WithDims(dims);
}

absl::Status InferMeshgrid(ShapeContext& op) {
  OARLOCK_ASSIGN_OR_RETURN(const Type grid, GridOf(op, op.OutputCount("Out")));
  for (int i = 0; i < grid.rank(); ++i) op.Set("Out", i, grid);
  return absl::OkStatus();
}

absl::Status InferMeshgridGrad(ShapeContext& op) {
  OARLOCK_ASSIGN_OR_RETURN(const Type grid, GridOf(op, op.InputCount("outputs@GRAD")));
  for (int i = 0; i < grid.rank(); ++i) {
    const Type given = op.Input("outputs@GRAD", i);
    OARLOCK_REQUIRE(given.dtype() == grid.dtype() && MayEqual(given.dims(), grid.dims()),
                    "a gradient is ", given, ", but must be ", grid);
    op.Set("X@GRAD", i, op.Input("X", i));
  }
  return absl::OkStatus();
}

template <SelectionRule kRule>
std::vector<int64_t> ViewOffset(const OpView& op) {
  const Type x = IsGradient(op) ? op.Output("X@GRAD") : op.Input("X");
  if (!x.IsStatic()) return {};
  const Selection selection = kRule(op, x);
  return selection.size() == x.size() ? RunOffsets({selection}, x.dtype()) : Dims();
}

void AddShuffle(Schema& schema, TypeRule rule) {
  schema.In("X").Out("Out").Infer(Forward(rule)).Differentiable();
  DefineWithAttrsOf(absl::StrCat(schema.type, "_grad"), schema.type.str())
      .In("Out@GRAD")
      .Out("X@GRAD")
      .Infer(Forward(rule, "Out@GRAD", "X@GRAD"));
}

// `sizes` are a tensor and a list that override the op's attribute.
void AddRepetition(Schema& schema, TypeRule rule, OffsetRule offset, std::string_view tensor,
                   std::string_view list) {
  schema.In("X").Out("Out").Infer(Forward(rule)).View("X", "Out", offset).Differentiable();
  for (Schema* each : {&schema, &DefineGradient(schema.type.str(), rule)}) {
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

Selection FlipSelection(const OpView& op, Type x) {
  Selection selection = Selection::Whole(x.dims());
  for (int64_t listed : op.IntsFrom("axis").value_or(Dims())) {
    const int axis = *NormalizeAxis(listed, x.rank());
    if (selection.strides[axis] > 0) selection.Narrow(axis, x.dim(axis) - 1, x.dim(axis), -1);
  }
  return selection;
}

Selection PixelShuffleSelection(const OpView& op, Type x) {
  const int64_t r = PixelFactor(op);
  const Dims& d = x.dims();
  if (MovesChannelsToPixels(op)) {
    return IsChannelsLast(op) ? Selection::Whole({d[0], d[1], d[2], d[3] / r / r, r, r})
                                    .Permuted({0, 1, 4, 2, 5, 3})
                              : Selection::Whole({d[0], d[1] / r / r, r, r, d[2], d[3]})
                                    .Permuted({0, 1, 4, 2, 5, 3});
  }
  return IsChannelsLast(op)
             ? Selection::Whole({d[0], d[1] / r, r, d[2] / r, r, d[3]}).Permuted({0, 1, 3, 5, 2, 4})
             : Selection::Whole({d[0], d[1], d[2] / r, r, d[3] / r, r})
                   .Permuted({0, 1, 3, 5, 2, 4});
}

Selection ChannelShuffleSelection(const OpView& op, Type x) {
  const int axis = IsChannelsLast(op) ? 3 : 1;
  Dims dims = {Product(x.dims(), 0, axis), Groups(op), x.dim(axis) / Groups(op),
               Product(x.dims(), axis + 1, 4)};
  if (IsGradient(op)) std::swap(dims[1], dims[2]);
  return Selection::Whole(dims).Permuted({0, 2, 1, 3});
}

OARLOCK_SCHEMAS {
  using enum AttrKind;
  Define("transpose")
      .In("X")
      .Out("Out")
      .RequiredAttr("axis", kInts)
      .Infer(Forward(Transposed))
      .View("X", "Out", ViewOffset<TransposeSelection>)
      .Differentiable();
  DefineLike("transpose2", "transpose").Out("XShape").Auxiliary("XShape");
  DefineGradient("transpose", Transposed)
      .View("Out@GRAD", "X@GRAD", ViewOffset<TransposeSelection>);
  DefineWithAttrsOf("transpose2_grad", "transpose")
      .In("XShape Out@GRAD")
      .Out("X@GRAD")
      .ShapeOnly("XShape")
      .Infer(Backward(Transposed))
      .View("Out@GRAD", "X@GRAD", ViewOffset<TransposeSelection>);

  AddRepetition(Define("expand_v2").Attr("shape", kInts), Expanded, ViewOffset<ExpandSelection>,
                "Shape", "expand_shapes_tensor");
  AddRepetition(Define("expand").Attr("expand_times", kInts), Tiled, ViewOffset<TileSelection>,
                "ExpandTimes", "expand_times_tensor");
  AddRepetition(Define("tile").Attr("repeat_times", kInts), Tiled, ViewOffset<TileSelection>,
                "RepeatTimes", "repeat_times_tensor");
  Define("expand_as_v2")
      .In("X Y?")
      .Out("Out")
      .Attr("target_shape", kInts)
      .ShapeOnly("Y")
      .Infer(Forward(Expanded))
      .View("X", "Out", ViewOffset<ExpandSelection>)
      .Differentiable();
  DefineGradient("expand_as_v2", Expanded);
  Define("meshgrid").In("X*").Out("Out*").Infer(InferMeshgrid).Differentiable();
  Define("meshgrid_grad")
      .In("X* outputs@GRAD*")
      .Out("X@GRAD*")
      .ShapeOnly("X")
      .Infer(InferMeshgridGrad);

  Define("flip")
      .In("X")
      .Out("Out")
      .RequiredAttr("axis", kInts)
      .Infer(Forward(Flipped))
      .Differentiable();
  DefineLike("reverse", "flip");

  AddShuffle(Define("pixel_shuffle").Attr("upscale_factor", 1).Attr("data_format", "NCHW"),
             PixelShuffled);
  AddShuffle(Define("pixel_unshuffle").Attr("downscale_factor", 1).Attr("data_format", "NCHW"),
             PixelShuffled);
  AddShuffle(Define("channel_shuffle").RequiredAttr("groups", kInt).Attr("data_format", "NCHW"),
             ChannelShuffled);
  AddShuffle(Define("shuffle_channel").Attr("group", 1), ChannelShuffled);
}

}  // namespace oarlock::tensor_ops
