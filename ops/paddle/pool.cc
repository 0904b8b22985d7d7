// Pooling, and the ops that put pooled maxima back where they were found.
#include "ir/axis_rule.h"
#include "ops/paddle/layers.h"

namespace oarlock::layers {
namespace {

// What a window of nothing but padding gives in Paddle.
constexpr double kEmptyMaximum = std::numeric_limits<float>::lowest();

absl::Status InferPool(ShapeContext& op) {
  OARLOCK_RETURN_IF_ERROR(CheckImageRank(op, "X"));
  OARLOCK_ASSIGN_OR_RETURN(const Window window, PoolWindow(op));
  const Type result = op.Input("X").WithDims(window.OutputDims());
  op.Set("Out", result);
  op.Set("Mask", result.WithDType(DType::kI32));
  op.Set("X@GRAD", op.Input("X"));
  OARLOCK_RETURN_IF_ERROR(CheckLike(op, "Out", result));
  OARLOCK_RETURN_IF_ERROR(CheckLike(op, "Mask", result.WithDType(DType::kI32)));
  return CheckLike(op, "Out@GRAD", result);
}

// Where the windows on one axis begin and end, which may be outside the image.
struct Spans {
  Term begin;
  Term end;
  Size widest;
};

struct Pooled {
  Term values;
  Term places;  // Of the maxima among the pixels of their image, or -1.
};

// Pools x [batch, channels, ...] one axis at a time. The last goes first, so that of equal maxima
// the first wins.
Pooled PoolSpans(Term x, const std::vector<Spans>& spans, bool maximum, bool exclusive) {
  Emitter& emitter = x.emitter();
  const Shape image = ShapeOf(x, 2, x.rank());
  Term places = Reshape(Iota(emitter, {Count(image)}, 0, DType::kI32), image);
  places = BroadcastTo(places, ShapeOf(x));
  Terms divisors;
  for (int axis = x.rank() - 1; axis >= 2; --axis) {
    const auto& [begin, end, widest] = spans[axis - 2];
    const Size length = image[axis - 2];
    const Term first = Max(begin, 0);
    const Term count = Min(end, length) - first;
    const Term taps = Iota(emitter, {Max(Min(widest, length), 1)});
    // Taps that a window lacks read one more pixel, which counts for nothing.
    const Term indices = Select(taps < Unsqueeze(count, 1), Unsqueeze(first, 1) + taps, length);
    const auto windows = [&](Term of, double nothing) {
      return Gather(PadAxis(of, axis, 0, 1, nothing), {indices}, axis);
    };
    if (maximum) {
      const Term best = ArgReduce(windows(x, -kInf), Combine::kMax, axis + 1, true);
      x = Squeeze(TakeAlong(windows(x, -kInf), best, axis + 1), axis + 1);
      places = Squeeze(TakeAlong(windows(places, -1), best, axis + 1), axis + 1);
    } else {
      x = Sum(windows(x, 0), {axis + 1});
      divisors.push_back(Along(Convert(exclusive ? count : end - begin, x.dtype()), x, axis));
    }
  }
  // Only now, so that a window that is empty along any axis has no mean.
  for (Term divisor : divisors) x = x / divisor;
  return {maximum ? Select(places < 0, kEmptyMaximum, x) : x, places};
}

void Pool(BodyContext& op) {
  const Window window = OrRaise(PoolWindow(op));
  const bool indexed = op.type().ends_with("index");
  const bool maximum = indexed || OrRaise(TakesMaximum(op));
  const bool adaptive = op.Bool("adaptive");
  const bool global = op.Bool("global_pooling");
  const int channels = window.channels_last ? -1 : 1;
  const Term x = MoveAxis(Wide(op.In("X")), channels, 1);
  const Shape kernels = global ? ShapeOf(x, 2, x.rank()) : SizesFrom(op, "ksize");
  std::vector<Spans> spans;
  Shape before = {0, 0};
  Shape after = {0, 0};
  Dims strides;
  Dims spatial;
  bool whole = true;                  // There is one window, which is the image.
  bool slides = maximum && !indexed;  // prim.window gives the result.
  for (int i = 0; i < window.rank; ++i) {
    const WindowAxis& axis = window.spatial(i);
    const Size length = Length(x, i + 2);
    const Size& kernel = kernels[i];
    spatial.push_back(i + 2);
    if (adaptive || global) {
      const Size bins = adaptive ? kernel : 1;
      const Term bin = Iota(op, {bins});
      const Size least = length / bins;
      spans.push_back({bin * length / bins, ((bin + 1) * length + (bins - 1)) / bins,
                       IfEqual(least * bins, length, least, least + 2)});
      whole &= MustEqual(bins, Size(1));
      slides = false;
      continue;
    }
    const Padding padding = CoveringPadding(op, axis, length, kernel, op.Bool("ceil_mode"));
    const Size count = (length + padding.before + padding.after - kernel) / axis.stride + 1;
    const Term begin = Iota(op, {count}) * axis.stride - padding.before;
    // Paddle 2 and 3 take the first padding for both sides here, and models were trained so.
    spans.push_back({begin, Min(begin + kernel, length + padding.before), kernel});
    before.push_back(padding.before);
    after.push_back(padding.after);
    strides.push_back(axis.stride);
    whole = false;
    // No window may be nothing but padding.
    slides = slides && kernel.known() && padding.after.known() && padding.before.known() &&
             axis.input != 0 && Max(padding.before, padding.after).number() < kernel.number();
  }
  Pooled pooled;
  if (whole && !maximum) {
    pooled.values = Mean(x, spatial, true);
  } else if (slides) {
    const Term padded = Pad(x, -kInf, before, after);
    pooled.values = ReduceWindow(padded, Combine::kMax, DimsOf(kernels), strides);
  } else {
    pooled = PoolSpans(x, spans, maximum, !maximum && op.Bool("exclusive"));
  }
  op.Set("Out", Convert(MoveAxis(pooled.values, 1, channels), op.In("X").dtype()));
  if (indexed) op.Set("Mask", MoveAxis(pooled.places, 1, channels));
}

Term Planes(Term x) { return ReshapeAxes(x, 2, x.rank(), {Count(ShapeOf(x, 2, x.rank()))}); }

void IndexedPoolGradient(BodyContext& op) {
  const int channels = IsChannelsLast(op, "data_format") ? -1 : 1;
  const auto first = [&](Term image) { return MoveAxis(image, channels, 1); };
  const Term zeros = first(FullLike(op.In("X"), 0));
  const Term places = Planes(first(op.In("Mask")));
  const Term shares = Select(places == -1, 0, Planes(first(op.In("Out@GRAD"))));
  const Term sums =
      Scatter(Planes(zeros), {Select(places == -1, 0, places)}, shares, Combine::kAdd, 2, 2);
  op.Set("X@GRAD", MoveAxis(Like(sums, zeros), 1, channels));
}

// Level n divides each axis into 2^n windows.
void PyramidPool(BodyContext& op) {
  RequireShape(op, "X", Dims(4, kDynamic));
  const int64_t levels = op.Int("pyramid_height");
  Require(levels > 0 && levels <= 16, "pyramid_height is ", levels, ", not from 1 to 16");
  const Term x = Wide(op.In("X"));
  Terms parts;
  for (int64_t bins = 1; bins < 1 << levels; bins *= 2) {
    std::vector<Spans> spans;
    for (const Size& length : ShapeOf(x, 2, 4)) {
      const Size kernel = (length + bins - 1) / bins;
      const Term begin = Iota(op, {bins}) * kernel - (kernel * bins - length + 1) / 2;
      spans.push_back({begin, begin + kernel, kernel});
    }
    const Term level = PoolSpans(x, spans, OrRaise(TakesMaximum(op)), true).values;
    parts.push_back(ReshapeAxes(level, 1, 4, {Length(x, 1) * bins * bins}));
  }
  op.Set("Out", Convert(Concat(parts, 1), op.In("X").dtype()));
}

// The p-th root of the sum of p-th powers, or for an infinite p the maximum.
void PowerPool(BodyContext& op) {
  RequireShape(op, "x", Dims(4, kDynamic));
  const double power = op.Float("norm_type");
  Require(power != 0 && power > -kInf, "norm_type is ", power);
  if (op.Bool("adaptive") || op.Bool("global_pooling"))
    Raise(Unsupported("adaptive and global_pooling are not supported"));
  const Dims kernel = KnownInts(op, "kernel_size", "KernelSizeTensor", "KernelSizeTensorList");
  const Window window = OrRaise(PoolWindow(op, op.Input("x"), kernel));
  const bool maximum = power == kInf;
  const int channels = window.channels_last ? -1 : 1;
  Term x = MoveAxis(Wide(op.In("x")), channels, 1);
  if (!maximum) x = Pow(x, power);
  for (int i = 0; i < 2; ++i) {
    const auto [before, after] =
        CoveringPadding(op, window.spatial(i), Length(x, i + 2), kernel[i], op.Bool("ceil_mode"));
    x = PadAxis(x, i + 2, before, after, maximum ? -kInf : 0);
  }
  x = ReduceWindow(x, maximum ? Combine::kMax : Combine::kAdd, kernel, op.Ints("strides"));
  op.Set("out",
         Convert(MoveAxis(maximum ? x : Pow(x, 1 / power), 1, channels), op.In("x").dtype()));
}

// Paddle reads only output_size. The window's attributes are for readers that work it out.
Term Unpooled(const OpTerms& op, Term x) {
  OrRaise(CheckImageRank(op, "X"));
  RequireShape(op, "Indices", x.dims());
  const Shape image = SizesFrom(op, "output_size");
  Require(std::ssize(image) + 2 == x.rank(), "output_size must be ", x.rank() - 2, " numbers");
  const Shape planes = ShapeOf(x, 0, 2);
  // The index -1 is that of a window without a number. Where an index repeats, the last counts.
  const Term places = Planes(op.In("Indices"));
  const Term sources = Scatter(
      Full(op, 0, DType::kI64, Joined({planes, {Count(image)}})), {Select(places == -1, 0, places)},
      Select(places == -1, 0, IotaLike(places, 2) + 1), Combine::kMax, 2, 2);
  return Reshape(Gather(PadAxis(Planes(x), 2, 1, 0), {sources}, 2, 2), Joined({planes, image}));
}

constexpr AxisRule kPoolAxes = {.carried = "X Out", .format_attr = "data_format"};

Schema& DefineWindowed(std::string_view type, int rank) {
  return Define(type).Attr("strides", Dims(rank, 1)).Attr("paddings", Dims(rank, 0));
}

Schema& WithPoolAttrs(Schema& schema, int rank) {
  return schema.Attr("ceil_mode", false)
      .Attr("exclusive", true)
      .Attr("data_format", rank == 3 ? "NCDHW" : "NCHW")
      .Attr("pooling_type", "")
      .Attr("padding_algorithm", "EXPLICIT");
}

void DefinePools(int rank) {
  using enum AttrKind;
  const auto define = [&](std::string_view type) -> Schema& {
    return DefineWindowed(type, rank).In("X").RequiredAttr("ksize", kInts).Differentiable();
  };
  const auto define_pool = [&](std::string_view type) -> Schema& {
    return define(type)
        .Takes("X", kReals)
        .Attr("global_pooling", false)
        .Attr("adaptive", false)
        .Infer(InferPool)
        .Body(Pool);
  };
  const std::string pool = absl::StrCat("pool", rank, "d");
  WithPoolAttrs(define_pool(pool), rank).Out("Out").Attr("use_cudnn", false).Axes(kPoolAxes);
  DefineWithAttrsOf(pool + "_grad", pool)
      .In("X Out Out@GRAD")
      .Out("X@GRAD")
      .Infer(InferPool)
      .Body(DerivedGradient)
      .Axes(kPoolAxes);

  const std::string indexed = absl::StrCat("max_", pool, "_with_index");
  define_pool(indexed)
      .Out("Out Mask")
      .OptionalAttr("ceil_mode", kBool)
      .OptionalAttr("exclusive", kBool)
      .OptionalAttr("data_format", kString)
      .OptionalAttr("padding_algorithm", kString);
  DefineWithAttrsOf(indexed + "_grad", indexed)
      .In("X Mask Out@GRAD")
      .Out("X@GRAD")
      .ShapeOnly("X")
      .Infer(InferPool)
      .Body(IndexedPoolGradient);

  const std::string unpool = rank == 2 ? "unpool" : "unpool3d";
  Schema& schema = define(unpool)
                       .In("Indices")
                       .Out("Out")
                       .Takes("Indices", kIntegers)
                       .Attr("output_size", Dims(rank, 0))
                       .Attr("data_format", rank == 3 ? "NCDHW" : "NCHW")
                       .Body([](BodyContext& op) { op.Set("Out", Unpooled(op, op.In("X"))); });
  if (rank == 2) schema.Attr("unpooling_type", "max");
  DefineDerivedGradient(schema).ShapeOnly("X").Body([](BodyContext& op) {
    const auto unpooled = [&](Term x) { return Unpooled(op, x); };
    op.Set("X@GRAD", LinearGradient(unpooled, op.In("X"), op.In("Out@GRAD")));
  });
}

}  // namespace

OARLOCK_SCHEMAS {
  DefinePools(2);
  DefinePools(3);
  DefineDerivedGradient(Define("spp")
                            .In("X")
                            .Out("Out")
                            .Takes("X", kReals)
                            .RequiredAttr("pyramid_height", AttrKind::kInt)
                            .RequiredAttr("pooling_type", AttrKind::kString)
                            .Body(PyramidPool));
  DefineDerivedGradient(WithPoolAttrs(DefineWindowed("lp_pool2d", 2), 2)
                            .In("x KernelSizeTensor? KernelSizeTensorList*")
                            .Out("out")
                            .Takes("x", kReals)
                            .SetupData("KernelSizeTensor KernelSizeTensorList")
                            .Attr("kernel_size", AttrKind::kLongs)
                            .Attr("global_pooling", false)
                            .Attr("adaptive", false)
                            .Attr("norm_type", 0.0)
                            .Is(Trait::kOarlockOnly)
                            .Body(PowerPool),
                        "x", "out")
      .Is(Trait::kOarlockOnly);
}

}  // namespace oarlock::layers
