// Fourier transforms, and the framing of signals.
#include "ops/paddle/arithmetic.h"

namespace oarlock {
namespace {

Term AsComplex(Term x) { return Convert(x, x.dtype() == DType::kF64 ? DType::kC128 : DType::kC64); }

// The attributes of a transform of x. Its gradient op goes the other way, with the same factor.
struct Transform {
  Transform(const OpView& op, Term x)
      : axes(op.Ints("axes")), inverse(op.Bool("forward") == op.type().ends_with("_grad")) {
    Require(!axes.empty(), "there are no axes");
    for (int64_t& axis : axes) axis = x.Axis(axis);
    for (int64_t axis : axes)
      Require(std::ranges::count(axes, axis) == 1, "axis ", axis, " repeats");
    last = axes.back();
    const std::string_view name = op.String("normalization");
    Require(name == "forward" || name == "backward" || name == "ortho", "normalization is '", name,
            "', not forward, backward or ortho");
    power = name == "ortho" ? -0.5 : (name == "forward") == op.Bool("forward") ? -1 : 0;
  }

  // `signal` has the full lengths.
  Term Scaled(Term y, Term signal) const {
    Size count = 1;
    for (int64_t axis : axes) count = count * Length(signal, axis);
    Require(!MustEqual(count, Size(0)), "there is nothing to transform in ", signal.type());
    if (power == 0) return y;
    return y * Convert(Pow(Full(y.emitter(), count, DType::kF64), power), y.dtype());
  }
  Term AlongOthers(Term z) const {
    for (size_t i = 0; i + 1 < axes.size(); ++i) z = Fft(z, axes[i], inverse);
    return z;
  }
  Term OfComplex(Term z) const { return Scaled(AlongOthers(Fft(z, last, inverse)), z); }
  // The half of the spectrum from which the rest follows.
  Term OfReal(Term x) const {
    Require(x.dim(last) != 0, "there is nothing to transform in ", x.type());
    const Term half = SliceAxis(Fft(AsComplex(x), last, inverse), last, 0, Length(x, last) / 2 + 1);
    return Scaled(AlongOthers(half), x);
  }
  // Doubles each frequency of such a half that stands for its mirror image too.
  Term WithMirrored(Term half, const Size& length) const {
    const Term frequency = Iota(half.emitter(), {Length(half, last)});
    const Term weights = Select((frequency == 0) | (frequency * 2 == length), 1, 2);
    return half * BroadcastTo(Convert(weights, half.dtype()), ShapeOf(half), {last});
  }

  Dims axes;
  bool inverse;
  int64_t last;
  double power;  // Of the number of points, by which the result is scaled.
};

void RealToComplex(BodyContext& op) {
  const Term x = op.In("X");
  const Transform transform(op, x);
  op.Set("Out", op.Bool("onesided") ? transform.OfReal(x) : transform.OfComplex(AsComplex(x)));
}

void ComplexToReal(BodyContext& op) {
  Term half = op.In("X");
  const Transform transform(op, half);
  const int64_t axis = transform.last;
  const int64_t wanted = op.Int("last_dim_size");
  const Size length = wanted != 0 ? wanted : (Length(half, axis) - 1) * 2;
  Require(!length.known() || length.number() > 0, "the result would have no elements");
  half = SliceAxis(half, axis, 0, Min(Length(half, axis), length / 2 + 1));
  half = transform.WithMirrored(transform.AlongOthers(half), length);
  Term whole = PadAxis(half, axis, 0, length - Length(half, axis));
  whole = ReshapeAxes(whole, axis, axis + 1, {length});
  op.Set("Out", transform.Scaled(Scalar1("real", Fft(whole, axis, transform.inverse)), whole));
}

// It is not told the shape of X, and takes that to fit the result.
void ComplexToRealGradient(BodyContext& op) {
  const Term dy = op.In("Out@GRAD");
  const Transform transform(op, dy);
  op.Set("X@GRAD", transform.WithMirrored(transform.OfReal(dy), Length(dy, transform.last)));
}

int64_t HopOf(const OpView& op) {
  Require(op.Int("hop_length") > 0, "hop_length is ", op.Int("hop_length"), ", not positive");
  return op.Int("hop_length");
}

// Frames are counted along the first axis, or else along the last.
bool CountsFirst(const OpView& op) {
  Require(op.Int("axis") == 0 || op.Int("axis") == -1, "axis is ", op.Int("axis"), ", not 0 or -1");
  return op.Int("axis") == 0;
}

Term Frames(const OpView& op, Term x, int64_t axis, int64_t size) {
  Require(size > 0 && (!IsKnown(x.dim(axis)) || size <= x.dim(axis)), "a frame of length ", size,
          " does not fit ", x.type());
  return Windows(x, axis, size, HopOf(op));
}

void Frame(BodyContext& op) {
  const Term frames = Frames(op, op.In("X"), op.Int("axis"), op.Int("frame_length"));
  op.Set("Out", CountsFirst(op) ? frames : SwapAxes(frames, -1, -2));
}

void OverlapAdd(BodyContext& op) {
  Require(op.In("X").rank() >= 2, "X is ", op.Input("X"), ", which has no frames");
  const Term x = CountsFirst(op) ? op.In("X") : SwapAxes(op.In("X"), -1, -2);
  const int axis = CountsFirst(op) ? 0 : x.rank() - 2;
  const Shape grid = ShapeOf(x, axis, axis + 2);
  const Size length = Max((grid[0] - 1) * HopOf(op) + grid[1], 0);
  const Shape shape = Joined({ShapeOf(x, 0, axis), {length}, ShapeOf(x, axis + 2, x.rank())});
  const Term places = Iota(op, grid, 0) * HopOf(op) + Iota(op, grid, 1);
  op.Set("Out", Scatter(Full(op, 0, x.dtype(), shape), {places}, x, Combine::kAdd, axis));
}

void ShortTimeTransform(BodyContext& op) {
  const Term frames = Frames(op, op.In("X"), -1, op.Int("n_fft"));
  const Term spectra = op.Call("fft_r2c", {frames * Reshape(op.In("Window"), {op.Int("n_fft")})},
                               {{"axes", Dims{-1}},
                                {"normalization", op.Bool("normalized") ? "ortho" : "backward"},
                                {"forward", true},
                                {"onesided", op.Bool("onesided")}});
  op.Set("Out", SwapAxes(spectra, -1, -2));
}

Schema& DefineTransform(std::string_view type, Elements elements, BodyRule body) {
  Schema& schema = Define(type).In("X").Out("Out").Takes("X", elements).Body(std::move(body));
  schema.RequiredAttr("axes", AttrKind::kLongs).RequiredAttr("normalization", AttrKind::kString);
  return schema.RequiredAttr("forward", AttrKind::kBool).Differentiable();
}

BodyRule ComplexToComplex(std::string_view input, std::string_view output) {
  return
      [=](BodyContext& op) { op.Set(output, Transform(op, op.In(input)).OfComplex(op.In(input))); };
}

}  // namespace

OARLOCK_SCHEMAS {
  using enum AttrKind;
  DefineDerivedGradient(
      DefineTransform("fft_r2c", kReals, RealToComplex).RequiredAttr("onesided", kBool));
  DefineTransform("fft_c2c", kComplexes, ComplexToComplex("X", "Out"));
  DefineTransform("fft_c2r", kComplexes, ComplexToReal).Attr("last_dim_size", int64_t{0});
  DefineWithAttrsOf("fft_c2c_grad", "fft_c2c")
      .In("Out@GRAD")
      .Out("X@GRAD")
      .Body(ComplexToComplex("Out@GRAD", "X@GRAD"));
  DefineWithAttrsOf("fft_c2r_grad", "fft_c2r")
      .In("Out@GRAD")
      .Out("X@GRAD")
      .Takes("Out@GRAD", kReals)
      .Body(ComplexToRealGradient);

  const auto define = [](std::string_view type, BodyRule body) -> Schema& {
    return Define(type).In("X").Out("Out").RequiredAttr("hop_length", kInt).Body(std::move(body));
  };
  DefineDerivedGradient(define("frame", Frame).RequiredAttr("frame_length", kInt).Attr("axis", -1));
  DefineDerivedGradient(define("overlap_add", OverlapAdd).Attr("axis", -1));
  DefineDerivedGradient(define("stft", ShortTimeTransform)
                            .In("Window")
                            .RequiredAttr("n_fft", kInt)
                            .RequiredAttr("normalized", kBool)
                            .RequiredAttr("onesided", kBool));
}

}  // namespace oarlock
