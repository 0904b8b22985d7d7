// Pooling that Paddle 2.6 lacks. Its own padding cannot be one-sided, so the image is padded first.
#include <cmath>
#include <limits>

#include "converters/pir/expansion.h"
#include "ir/dims.h"

namespace oarlock::pir {
namespace {

using Name = Composer::Name;

struct Pooling {
  Dims kernel;
  Dims strides;
  Dims paddings;  // The same on both sides.
  Dims overhang;  // The further pixels at the end with which rounding down gives `ceil_mode`.
};

absl::StatusOr<Pooling> ReadPooling(Expansion& e) {
  Pooling pooling = {e.Ints("kernel_size"), e.Ints("strides"), e.Ints("paddings")};
  // Some releases have it as an operand.
  if (pooling.kernel.empty())
    pooling.kernel = e.lowering.Fold(e.List(1)).value_or(AttrKind::kInts).ToInts();
  const size_t count = e.lowering.TypeOf(e.In(0)).rank() - 2;
  const std::string_view algorithm = e.from.attrs().String("padding_algorithm");
  OARLOCK_REQUIRE(pooling.kernel.size() == count && pooling.strides.size() == count &&
                      pooling.paddings.size() == count && e.Number("adaptive") == 0 &&
                      e.Number("global_pooling") == 0 &&
                      (algorithm.empty() || algorithm == "EXPLICIT"),
                  "its windows are not given by a size, a stride and a padding for each axis");
  for (const int64_t stride : pooling.strides)
    pooling.overhang.push_back(e.Number("ceil_mode") != 0 ? stride - 1 : 0);
  return pooling;
}

Name Padded(Expansion& e, const Name& x, int first, const Dims& both, const Dims& end,
            double value) {
  Dims paddings(2 * (both.size() + 2));
  for (size_t i = 0; i < both.size(); ++i) {
    paddings[2 * (first + i)] = both[i];
    paddings[2 * (first + i) + 1] = both[i] + end[i];
  }
  return e.Unary("pad", x, {{"paddings", paddings}, {"pad_value", value}});
}

absl::Status PowerPool(Expansion& e) {
  OARLOCK_ASSIGN_OR_RETURN(const Pooling pooling, ReadPooling(e));
  const double power = e.Number("norm_type");
  OARLOCK_REQUIRE(power > 0 && std::isfinite(power), "its norm_type is ", power);
  const std::string layout(e.from.attrs().String("data_format"));
  const Name powers = Padded(e, e.Unary("pow", e.In(0), {{"factor", power}}),
                             layout.ends_with('C') ? 1 : 2, pooling.paddings, pooling.overhang, 0);
  const Name means = e.Unary("pool2d", powers,
                             {{"pooling_type", "avg"},
                              {"ksize", pooling.kernel},
                              {"strides", pooling.strides},
                              {"data_format", layout}});
  const Name sums = e.Scale(means, static_cast<double>(Product(pooling.kernel)));
  e.Yield(0, e.Unary("pow", sums, {{"factor", 1 / power}}));
  return absl::OkStatus();
}

// With `ceil_mode`.
absl::Status MaxPoolWithIndex(Expansion& e) {
  OARLOCK_ASSIGN_OR_RETURN(const Pooling pooling, ReadPooling(e));
  const Name x = e.In(0);
  const int count = static_cast<int>(pooling.kernel.size());
  const Name padded =
      Padded(e, x, 2, Dims(count), pooling.overhang, -std::numeric_limits<double>::infinity());
  Name rest = e.Fresh(Type::Unranked(TypeKind::kDense, DType::kI32));
  const Name largest = e.Apply(
      {std::string(BaseName(e.from)),
       {{"X", {padded}}},
       {{"Mask", {rest}}},
       {{"ksize", pooling.kernel}, {"strides", pooling.strides}, {"paddings", pooling.paddings}}},
      e.DTypeOf(x));
  // The indices count the pixels of the padded image.
  Name index = e.Constant(0, DType::kI32);
  Name stride = e.Constant(1, DType::kI32);
  for (int axis = count + 1; axis >= 2; --axis) {
    const Name length = e.Lengths(padded, axis, axis + 1);
    index = e.Add(index, e.Multiply(e.Binary("elementwise_mod", rest, length), stride));
    rest = e.Binary("elementwise_floordiv", rest, length);
    stride = e.Multiply(stride, e.Lengths(x, axis, axis + 1));
  }
  e.Yield(1, index);
  e.Yield(0, largest);
  return absl::OkStatus();
}

constexpr Formula kFormulas[] = {
    {"lp_pool2d", "T*", PowerPool},
    {"max_pool2d_with_index max_pool3d_with_index", "T", MaxPoolWithIndex},
};

}  // namespace

std::span<const Formula> PoolingFormulas() { return kFormulas; }

}  // namespace oarlock::pir
