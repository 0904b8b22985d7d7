#include "ops/paddle/window.h"

#include <algorithm>
#include <limits>
#include <span>

namespace oarlock {
namespace {

// Paddle holds these in an `int`, and the limit keeps their products from overflowing.
constexpr Dim kLimit = std::numeric_limits<int32_t>::max();

std::span<WindowAxis> SpatialAxes(Window& window) {
  return std::span(window.axes).last(window.rank);
}

Dims ImageDims(const Window& window, Dim channels, Dim WindowAxis::* size) {
  Dims dims = {window.batch};
  if (!window.channels_last) dims.push_back(channels);
  for (const WindowAxis& axis : std::span(window.axes).last(window.rank)) {
    dims.push_back(axis.*size);
  }
  if (window.channels_last) dims.push_back(channels);
  return dims;
}

absl::Status SetPerAxis(Window& window, Dim WindowAxis::* field, std::string_view name,
                        const Dims& values) {
  OARLOCK_REQUIRE(std::ssize(values) == window.rank, name, " must have ", window.rank,
                  " elements, not ", values.size());
  for (int i = 0; i < window.rank; ++i) {
    OARLOCK_REQUIRE(IsSymbol(values[i]) || (values[i] > 0 && values[i] <= kLimit), name,
                    " must be positive, not ", values[i]);
    SpatialAxes(window)[i].*field = OfElement(values[i]).dim();
  }
  return absl::OkStatus();
}

absl::StatusOr<Window> OverImage(const OpView& op, Type image) {
  OARLOCK_REQUIRE(image.rank() == 4 || image.rank() == 5, "the input must have rank 4 or 5, not ",
                  image);
  Window window;
  window.rank = image.rank() - 2;
  window.channels_last = IsChannelsLast(op, "data_format");
  window.batch = image.dim(0);
  window.input_channels = window.output_channels = image.dim(window.channels_last ? -1 : 1);
  for (int i = 0; i < window.rank; ++i) {
    const Dim size = image.dim(i + (window.channels_last ? 1 : 2));
    OARLOCK_REQUIRE(size <= kLimit, "the input ", image, " is too large");
    SpatialAxes(window)[i].input = size;
  }
  return window;
}

// Reads strides and paddings, once the kernel's size is set.
absl::Status ReadSliding(const OpView& op, Window& window) {
  const Dims strides = op.Ints("strides");
  OARLOCK_REQUIRE(std::ranges::none_of(strides, IsSymbol), "strides must be positive");
  OARLOCK_RETURN_IF_ERROR(SetPerAxis(window, &WindowAxis::stride, "strides", strides));
  const Dims paddings = op.Ints("paddings");
  const bool both_sides = std::ssize(paddings) == 2 * window.rank;
  OARLOCK_REQUIRE(both_sides || std::ssize(paddings) == window.rank, "paddings must have ",
                  window.rank, " or ", 2 * window.rank, " elements, not ", paddings.size());
  const std::string_view algorithm = op.String("padding_algorithm");
  for (int i = 0; i < window.rank; ++i) {
    WindowAxis& axis = SpatialAxes(window)[i];
    if (algorithm == "SAME") {
      axis.dilation = 1;
      if (!IsKnown(axis.input) || !IsKnown(axis.kernel)) continue;
      const Dim steps = (axis.input + axis.stride - 1) / axis.stride;
      const Dim total = std::max<Dim>((steps - 1) * axis.stride + axis.kernel - axis.input, 0);
      axis.pad_before = total / 2;
      axis.pad_after = total - axis.pad_before;
    } else if (algorithm != "VALID") {
      axis.pad_before = paddings[both_sides ? 2 * i : i];
      axis.pad_after = paddings[both_sides ? 2 * i + 1 : i];
      OARLOCK_REQUIRE(std::min(axis.pad_before, axis.pad_after) >= 0 &&
                          std::max(axis.pad_before, axis.pad_after) <= kLimit,
                      "paddings must not be negative or huge");
    }
  }
  return absl::OkStatus();
}

absl::Status SetOutputs(const OpView& op, Window& window, bool round_up) {
  for (WindowAxis& axis : SpatialAxes(window)) {
    axis.output = kDynamic;
    if (!IsKnown(axis.kernel)) continue;
    const DimExpr input = OfDim(axis.input);
    const DimExpr stride = OfElement(axis.stride);
    const bool same = op.String("padding_algorithm") == "SAME";
    const DimExpr padding = same ? 0 : OfElement(axis.pad_before + axis.pad_after);
    const DimExpr growth = padding - OfElement(axis.extent()) + (round_up ? stride - 1 : 0);
    // A first window may hang over the end by less than a stride, if it has a pixel.
    const DimExpr least = same ? 1 : growth.element() < 0 ? Max(1 - stride - growth, 1) : 0;
    OARLOCK_REQUIRE(DemandAtLeast(input, least), "a window of ", axis.extent(),
                    " does not fit an axis of ", axis.input);
    const DimExpr whole = (input + growth) / stride + 1;
    const bool may_hang = (least + growth).element() < 0;
    axis.output = (same       ? Max((input + stride - 1) / stride, whole)
                   : may_hang ? Max(whole, 1)
                              : whole)
                      .dim();
  }
  return absl::OkStatus();
}

absl::StatusOr<Window> OverImageAndFilter(const OpView& op, Type input) {
  OARLOCK_ASSIGN_OR_RETURN(Window window, OverImage(op, input));
  const Type filter = op.Input("Filter");
  OARLOCK_REQUIRE(filter.rank() == input.rank(), "the filter ", filter, " and the input ", input,
                  " differ in rank");
  window.groups = op.Int("groups");
  OARLOCK_REQUIRE(window.groups > 0 && window.groups <= kLimit, "groups must be positive, not ",
                  window.groups);
  OARLOCK_REQUIRE(!IsKnown(filter.dim(0)) || filter.dim(0) % window.groups == 0, "the filter ",
                  filter, " does not divide into ", window.groups, " groups");
  Dims kernel(filter.dims().begin() + 2, filter.dims().end());
  for (Dim& size : kernel) size = IsKnown(size) ? size : SymbolDim(0);
  OARLOCK_RETURN_IF_ERROR(SetPerAxis(window, &WindowAxis::kernel, "the filter's size", kernel));
  OARLOCK_RETURN_IF_ERROR(
      SetPerAxis(window, &WindowAxis::dilation, "dilations", op.Ints("dilations")));
  OARLOCK_RETURN_IF_ERROR(ReadSliding(op, window));
  return window;
}

}  // namespace

Dims Window::InputDims() const { return ImageDims(*this, input_channels, &WindowAxis::input); }
Dims Window::OutputDims() const { return ImageDims(*this, output_channels, &WindowAxis::output); }

bool IsChannelsLast(const AttrReader& op, std::string_view attr) {
  const AttrValue* format = op.Find(attr);  // Most ops have only one of the two.
  return format && (*format == AttrValue("NHWC") || *format == AttrValue("NDHWC"));
}

absl::Status CheckImageRank(const OpView& op, std::string_view slot) {
  const int rank = op.type().find("3d") == std::string_view::npos ? 4 : 5;
  OARLOCK_REQUIRE(op.Input(slot).rank() == rank, slot, " must have rank ", rank, ", not ",
                  op.Input(slot));
  return absl::OkStatus();
}

absl::Status CheckLike(const OpView& op, std::string_view slot, Type want) {
  const Type type = op.Input(slot);
  OARLOCK_REQUIRE(!type || (type.dtype() == want.dtype() && Equate(type.dims(), want.dims())), slot,
                  " is ", type, ", not ", want);
  return absl::OkStatus();
}

bool IsTransposed(const OpView& conv) {
  return conv.type().find("transpose") != std::string_view::npos;
}

bool AddsBias(const OpView& conv) {
  return conv.Has("Bias") && conv.type() == "conv2d_transpose" && conv.Bool("use_mkldnn");
}

absl::Status RefuseFusedActivation(const OpView& conv) {
  if (!conv.String("fuse_activation").empty())
    return Unsupported("fuse_activation is not supported");
  for (const char* attr : {"fuse_relu", "fuse_brelu", "fuse_relu_before_depthwise_conv"}) {
    if (conv.Bool(attr)) return Unsupported(attr, " is not supported");
  }
  return absl::OkStatus();
}

absl::StatusOr<bool> TakesMaximum(const OpView& pool) {
  const std::string_view type = pool.String("pooling_type");
  OARLOCK_REQUIRE(type == "max" || type == "avg", "pooling_type must be max or avg, not '", type,
                  "'");
  return type == "max";
}

absl::StatusOr<Window> ConvWindow(const OpView& op, Type input) {
  OARLOCK_ASSIGN_OR_RETURN(Window window, OverImageAndFilter(op, input));
  const Type filter = op.Input("Filter");
  OARLOCK_REQUIRE(Equate(window.input_channels, Product(Dims{filter.dim(1), window.groups})),
                  "the input has ", window.input_channels,
                  " channels, which do not fit the filter ", filter,
                  " with groups=", window.groups);
  window.output_channels = filter.dim(0);
  OARLOCK_RETURN_IF_ERROR(SetOutputs(op, window, /*round_up=*/false));
  return window;
}

absl::StatusOr<Window> TransposedConvWindow(const OpView& op, Type input) {
  OARLOCK_ASSIGN_OR_RETURN(Window window, OverImageAndFilter(op, input));
  const Type filter = op.Input("Filter");
  OARLOCK_REQUIRE(Equate(window.output_channels, filter.dim(0)), "the input has ",
                  window.output_channels, " channels, which do not fit the filter ", filter);
  window.input_channels = Product(Dims{filter.dim(1), window.groups});
  const Dims sizes = op.IntsFrom("output_size").value_or(Dims(window.rank, SymbolDim(0)));
  const Dims extra = op.Ints("output_padding");
  OARLOCK_REQUIRE((sizes.empty() || std::ssize(sizes) == window.rank) &&
                      (extra.empty() || std::ssize(extra) == window.rank),
                  "output_size and output_padding must be empty or have ", window.rank,
                  " elements");
  for (int i = 0; i < window.rank; ++i) {
    WindowAxis& axis = SpatialAxes(window)[i];
    axis.output = axis.input;
    const bool padding_is_known = IsKnown(axis.input) || op.String("padding_algorithm") != "SAME";
    const DimExpr stride = OfElement(axis.stride);
    const DimExpr least = IsKnown(axis.kernel) && padding_is_known
                              ? (OfDim(axis.output) - 1) * stride +
                                    OfElement(axis.extent() - axis.pad_before - axis.pad_after)
                              : DimExpr::Unknown();
    DimExpr size = least;
    if (!sizes.empty()) {
      size = OfElement(sizes[i]);
      OARLOCK_REQUIRE(DemandAtLeast(size, least) && DemandAtLeast(least + stride - 1, size),
                      "output_size ", size, " is not in [", least, ", ", least + stride, ")");
    } else if (!extra.empty()) {
      OARLOCK_REQUIRE(extra[i] >= 0 && extra[i] < std::max(axis.stride, axis.dilation),
                      "output_padding ", extra[i], " must be less than the stride or dilation");
      size = size + OfElement(extra[i]);
    }
    OARLOCK_REQUIRE(DemandAtLeast(size, 1), "the paddings leave no output");
    axis.input = size.dim();
  }
  return window;
}

absl::StatusOr<Window> PoolWindow(const OpView& op) {
  return PoolWindow(op, op.Input("X"), op.IntsFrom("ksize"));
}

absl::StatusOr<Window> PoolWindow(const OpView& op, Type input, const std::optional<Dims>& sizes) {
  OARLOCK_ASSIGN_OR_RETURN(Window window, OverImage(op, input));
  const bool global = op.Bool("global_pooling");
  if (global) {
    for (WindowAxis& axis : SpatialAxes(window)) axis.kernel = axis.input;
  } else {
    OARLOCK_RETURN_IF_ERROR(SetPerAxis(window, &WindowAxis::kernel, "ksize",
                                       sizes.value_or(Dims(window.rank, SymbolDim(0)))));
  }
  if (op.Bool("adaptive")) {
    for (WindowAxis& axis : SpatialAxes(window)) axis.output = axis.kernel;
  } else if (!global) {
    OARLOCK_RETURN_IF_ERROR(ReadSliding(op, window));
    OARLOCK_RETURN_IF_ERROR(SetOutputs(op, window, op.Bool("ceil_mode")));
  }
  return window;
}

}  // namespace oarlock
