// Pooling that Paddle 2.6 lacks. Its own padding cannot be one-sided, so the image is padded first.
#include <cmath>

#include "converters/pir/lowering.h"

namespace oarlock::pir {
namespace {

struct Pooling {
  Dims kernel;
  Dims strides;
  Dims paddings;  // The same on both sides.
  Dims overhang;  // The further pixels at the end with which rounding down gives `ceil_mode`.
};

Pooling ReadPooling(PirOp& op) {
  Pooling pooling = {op.Ints("kernel_size"), op.Ints("strides"), op.Ints("paddings")};
  // Some releases have it as an operand.
  if (pooling.kernel.empty())
    pooling.kernel = op.lowering.Fold(op.List(1)).value_or(AttrKind::kInts).ToInts();
  const size_t count = op[0].rank() - 2;
  const std::string_view algorithm = op.from.attrs().String("padding_algorithm");
  Require(pooling.kernel.size() == count && pooling.strides.size() == count &&
              pooling.paddings.size() == count && op.Number("adaptive") == 0 &&
              op.Number("global_pooling") == 0 && (algorithm.empty() || algorithm == "EXPLICIT"),
          "its windows are not given by a size, a stride and a padding for each axis");
  for (const int64_t stride : pooling.strides)
    pooling.overhang.push_back(op.Number("ceil_mode") != 0 ? stride - 1 : 0);
  return pooling;
}

Term Padded(Term x, int first, const Dims& both, const Dims& end, double value) {
  Dims paddings(2 * (both.size() + 2));
  for (size_t i = 0; i < both.size(); ++i) {
    paddings[2 * (first + i)] = both[i];
    paddings[2 * (first + i) + 1] = both[i] + end[i];
  }
  return Call("pad", {x}, {{"paddings", paddings}, {"pad_value", value}});
}

void PowerPool(PirOp& op) {
  const Pooling pooling = ReadPooling(op);
  const double power = op.Number("norm_type");
  Require(power > 0 && std::isfinite(power), "its norm_type is ", power);
  const std::string_view layout = op.from.attrs().String("data_format");
  const Term powers = Padded(Call("pow", {op[0]}, {{"factor", power}}),
                             layout.ends_with('C') ? 1 : 2, pooling.paddings, pooling.overhang, 0);
  const Term means = Call("pool2d", {powers},
                          {{"pooling_type", "avg"},
                           {"ksize", pooling.kernel},
                           {"strides", pooling.strides},
                           {"data_format", layout}});
  const Term sums = Scale(means, static_cast<double>(Product(pooling.kernel)));
  op.Give(0, Call("pow", {sums}, {{"factor", 1 / power}}));
}

// With `ceil_mode`.
void MaxPoolWithIndex(PirOp& op) {
  const Pooling pooling = ReadPooling(op);
  const Term x = op[0];
  const Term padded = Padded(x, 2, Dims(x.rank() - 2), pooling.overhang, -INFINITY);
  const Emitted pooled = Emit(
      BaseName(op.from), {{"X", {padded}}},
      {{"ksize", pooling.kernel}, {"strides", pooling.strides}, {"paddings", pooling.paddings}},
      {"Out", "Mask"});
  // The indices count the pixels of the padded image.
  Term rest = pooled["Mask"];
  Term index = Constant(op.emitter, 0, DType::kI32);
  Term stride = Constant(op.emitter, 1, DType::kI32);
  for (int axis = x.rank() - 1; axis >= 2; --axis) {
    const Term length = Lengths(padded, axis, axis + 1);
    index = index + Call("elementwise_mod", {rest, length}) * stride;
    rest = Call("elementwise_floordiv", {rest, length});
    stride = stride * Lengths(x, axis, axis + 1);
  }
  op.Give(0, pooled["Out"]);
  op.Give(1, index);
}

constexpr Substitute kSubstitutes[] = {
    {"lp_pool2d", "T*", PowerPool},
    {"max_pool2d_with_index max_pool3d_with_index", "T", MaxPoolWithIndex},
};

}  // namespace

std::span<const Substitute> PoolingSubstitutes() { return kSubstitutes; }

}  // namespace oarlock::pir
