// The ops that runtimes have fast kernels for, and look for when they fuse. Each rule takes only
// the forms in which ONNX means the same; the op's body serves the rest.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "absl/strings/str_split.h"
#include "converters/onnx/writer.h"
#include "ir/dims.h"
#include "ir/infer.h"
#include "llvm/ADT/STLExtras.h"
#include "ops/paddle/window.h"

namespace oarlock::to_onnx {
namespace {

using enum DType;

bool Unary(const Node& op, std::string_view type, const AttrList& attrs = {}) {
  return op.Set("Out", op.w(type, {op.In("X")}, attrs));
}

bool Clip(const Node& op, double low, double high) {
  return low <= high &&
         op.Set("Out", op.w("Clip", {op.In("X"), op.w.Number(low), op.w.Number(high)}));
}

// x * gate(x), which runtimes fuse.
bool Gated(const Node& op, std::string_view gate, const AttrList& attrs = {}) {
  return op.Set("Out", op.w("Mul", {op.In("X"), op.w(gate, {op.In("X")}, attrs)}));
}

bool Gelu(const Node& op) {
  Writer& w = op.w;
  const bool approximate = op.Bool("approximate");
  if (w.scope.opset >= 20)
    return Unary(op, "Gelu", {{"approximate", approximate ? "tanh" : "none"}});
  if (approximate) return false;
  const Name curve =
      w("Add", {w("Erf", {w("Div", {op.In("X"), w.Number(std::sqrt(2))})}), w.Number(1)});
  return op.Set("Out", w("Mul", {w("Mul", {op.In("X"), curve}), w.Number(0.5)}));
}

bool Scale(const Node& op) {
  Name x = op.In("X");
  const auto apply = [&](const char* type, double number, double neutral) {
    if (number != neutral) x = op.w(type, {x, op.w.Number(number)});
  };
  const bool after = op.Bool("bias_after_scale");
  if (!after) apply("Add", op.Float("bias"), 0);
  apply("Mul", op.Float("scale"), 1);
  if (after) apply("Add", op.Float("bias"), 0);
  return op.Set("Out", x);
}

bool Arithmetic(const Node& op, std::string_view type) {
  Names operands = {op.In("X"), op.In("Y")};
  const int ranks[] = {op.Input("X").rank(), op.Input("Y").rank()};
  const int smaller = ranks[1] < ranks[0];
  const int64_t missing = std::abs(ranks[0] - ranks[1]);
  const int64_t axis = op.Int("axis") == -1 ? missing : op.Int("axis");
  if (axis < 0 || axis > missing) return false;
  Dims trailing(missing - axis);
  std::iota(trailing.begin(), trailing.end(), ranks[smaller]);
  operands[smaller] = op.w.Unsqueeze(operands[smaller], trailing);
  return op.Set("Out", op.w(type, operands));
}

bool Product(const Node& op) {
  Names operands;
  for (const auto& [slot, attr] : {std::pair("X", "trans_x"), {"Y", "trans_y"}}) {
    Dims order(op.Input(slot).rank());
    if (order.size() < 2) return false;
    std::iota(order.begin(), order.end(), 0);
    std::iter_swap(order.rbegin(), order.rbegin() + 1);
    operands.push_back(op.Bool(attr) ? op.w("Transpose", {op.In(slot)}, {{"perm", order}})
                                     : op.In(slot));
  }
  return op.Set("Out", op.w("MatMul", operands));
}

bool Softmax(const Node& op, std::string_view type) {
  return op.Input("X").rank() > 0 && Unary(op, type, {{"axis", op.Int("axis")}});
}

// Moves the channels from the last axis to the second, or back.
Name Turned(const Node& op, const Name& x, int rank, bool channels_last, bool back) {
  if (!channels_last || rank == 2) return x;
  Dims order(rank);
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin() + 1, back ? order.begin() + 2 : order.end() - 1, order.end());
  return op.w("Transpose", {x}, {{"perm", order}});
}

Dims Along(const Window& window, Dim WindowAxis::* field) {
  Dims values;
  for (int i = 0; i < window.rank; ++i) values.push_back(window.spatial(i).*field);
  return values;
}

// Nothing if they depend on open sizes.
std::optional<AttrList> WindowAttrs(const Window& window) {
  Dims pads = Along(window, &WindowAxis::pad_before);
  llvm::append_range(pads, Along(window, &WindowAxis::pad_after));
  const Dims kernel = Along(window, &WindowAxis::kernel);
  if (!std::ranges::all_of(pads, IsKnown) || !std::ranges::all_of(kernel, IsKnown))
    return std::nullopt;
  return AttrList{
      {"pads", pads}, {"strides", Along(window, &WindowAxis::stride)}, {"kernel_shape", kernel}};
}

// A window that is longer than its padded axis is Paddle's alone.
bool Fits(const Node& op, const Window& window) {
  for (int i = 0; i < window.rank; ++i) {
    const WindowAxis& axis = window.spatial(i);
    if (IsKnown(axis.input) ? axis.input + axis.pad_before + axis.pad_after < axis.extent()
                            : op.String("padding_algorithm") == "SAME")
      return false;
  }
  return true;
}

bool Convolution(const Node& op) {
  OrRaise(RefuseFusedActivation(op));
  const bool transposed = IsTransposed(op);
  const Type x = op.Input("Input");
  const Window window = OrRaise((transposed ? TransposedConvWindow : ConvWindow)(op, x));
  std::optional<AttrList> attrs = WindowAttrs(window);
  if (!attrs || AddsBias(op) || !Fits(op, window)) return false;
  if (transposed && (!op.Ints("output_size").empty() ||
                     std::ranges::any_of(op.Ints("output_padding"), std::identity())))
    return false;
  attrs->push_back({"dilations", Along(window, &WindowAxis::dilation)});
  attrs->push_back({"group", window.groups});
  const Name image = Turned(op, op.In("Input"), x.rank(), window.channels_last, false);
  const Name y = op.w(transposed ? "ConvTranspose" : "Conv", {image, op.In("Filter")}, *attrs);
  return op.Set("Output", Turned(op, y, x.rank(), window.channels_last, true));
}

bool Pool(const Node& op) {
  const Window window = OrRaise(PoolWindow(op));
  const bool maximum = OrRaise(TakesMaximum(op));
  const int rank = window.rank + 2;
  const Name x = Turned(op, op.In("X"), rank, window.channels_last, false);
  const auto give = [&](const Name& y) {
    return op.Set("Out", Turned(op, y, rank, window.channels_last, true));
  };
  // With both attributes, each pixel is a window.
  if (op.Bool("adaptive") ? !op.Bool("global_pooling") && op.Ints("ksize") == Dims(window.rank, 1)
                          : op.Bool("global_pooling"))
    return give(op.w(maximum ? "GlobalMaxPool" : "GlobalAveragePool", {x}));
  std::optional<AttrList> attrs = op.Bool("adaptive") ? std::nullopt : WindowAttrs(window);
  if (!attrs || !Fits(op, window)) return false;
  const bool counts_padding = !maximum && !op.Bool("exclusive");
  for (int i = 0; i < window.rank; ++i) {
    const WindowAxis& axis = window.spatial(i);
    const bool padded = axis.pad_before + axis.pad_after > 0;
    // With ceil_mode, the two differ in a last window that begins past the image, or is cut short.
    const bool ragged =
        op.Bool("ceil_mode") && (!maximum || axis.stride + axis.pad_after > axis.kernel);
    if (ragged || std::max(axis.pad_before, axis.pad_after) >= axis.kernel ||
        (counts_padding && padded && axis.pad_before != axis.pad_after))
      return false;
  }
  attrs->push_back({"ceil_mode", op.Bool("ceil_mode")});
  if (!maximum) attrs->push_back({"count_include_pad", counts_padding});
  return give(op.w(maximum ? "MaxPool" : "AveragePool", {x}, *attrs));
}

bool BatchNorm(const Node& op) {
  const bool frozen =
      op.Bool("use_global_stats") || (op.Bool("is_test") && !op.Bool("trainable_statistics"));
  if (!frozen || !op.Has("Scale") || !op.Has("Bias") || op.IsRead("SavedMean") ||
      op.IsRead("SavedVariance") || op.IsRead("ReserveSpace") || op.Input("X").rank() < 2)
    return false;
  const int rank = op.Input("X").rank();
  const bool last = IsChannelsLast(op, "data_layout");
  const Name y = op.w("BatchNormalization",
                      {Turned(op, op.In("X"), rank, last, false), op.In("Scale"), op.In("Bias"),
                       op.In("Mean"), op.In("Variance")},
                      {{"epsilon", op.Float("epsilon")}});
  return op.Set("Y", Turned(op, y, rank, last, true)) && op.Set("MeanOut", op.In("Mean")) &&
         op.Set("VarianceOut", op.In("Variance"));
}

bool LayerNorm(const Node& op) {
  const Dims& dims = op.Input("X").dims();
  const int64_t axis = op.Int("begin_norm_axis");
  if (op.w.scope.opset < 17 || !op.Has("Scale") || op.IsRead("Mean") || op.IsRead("Variance") ||
      axis < 0)
    return false;
  const Dims shape(dims.begin() + axis, dims.end());
  if (!std::ranges::all_of(shape, IsKnown)) return false;
  Names operands = {op.In("X")};
  for (const char* slot : {"Scale", "Bias"}) {
    if (op.Has(slot))
      operands.push_back(op.Input(slot).dims() == shape
                             ? op.In(slot)
                             : op.w("Reshape", {op.In(slot), op.w.List(shape)}));
  }
  return op.Set("Y", op.w("LayerNormalization", operands,
                          {{"axis", axis}, {"epsilon", op.Float("epsilon")}}));
}

// Where the nearest pixel is a tie, only a power of two is sure to round as Paddle does.
bool Resize(const Node& op) {
  Writer& w = op.w;
  const bool nearest = op.String("interp_method") == "nearest";
  const bool corners = op.Bool("align_corners");
  if (op.Input("X").rank() != 4 || IsChannelsLast(op, "data_layout") || op.Has("Scale") ||
      op.InputCount("SizeTensor") == 1 ||
      (nearest ? corners : op.String("interp_method") != "bilinear"))
    return false;
  std::vector<double> scales = op.Floats("scale");
  std::erase_if(scales, [](double scale) { return scale <= 0; });
  const bool given = op.Has("OutSize") || op.Has("SizeTensor");
  Names operands = {op.In("X"), "", "", ""};
  const auto is_exact = [](double scale) {
    return scale >= 1 && std::exp2(std::round(std::log2(scale))) == scale;
  };
  if (!scales.empty()) {
    scales.resize(2, scales[0]);
    if (given || !std::ranges::all_of(scales, is_exact)) return false;
    operands = {op.In("X"), "",
                w.Constant(Tensor::FromDoubles(kF32, Dims{4},
                                               std::vector{1.0, 1.0, scales[0], scales[1]}))};
  } else {
    for (const int axis : {2, 3}) {
      const Dim from = op.Input("X").dim(axis);
      const Dim to = op.Output("Out").dim(axis);
      if (nearest && !(IsKnown(from) && IsKnown(to) &&
                       is_exact(static_cast<double>(to) / static_cast<double>(from))))
        return false;
    }
    Names parts = {w.Length(op.In("X"), 0), w.Length(op.In("X"), 1)};
    for (int i = 0; i < op.InputCount("SizeTensor"); ++i)
      parts.push_back(w("Reshape", {op.InAs(kI64, "SizeTensor", i), w.List({1})}));
    if (parts.size() == 2)
      parts.push_back(given ? w("Reshape", {op.InAs(kI64, "OutSize"), w.List({2})})
                            : w.List({op.Int("out_h"), op.Int("out_w")}));
    operands[3] = w("Concat", parts, {{"axis", 0}});
  }
  const char* mapping = corners                                ? "align_corners"
                        : nearest || op.Int("align_mode") != 0 ? "asymmetric"
                                                               : "pytorch_half_pixel";
  return op.Set("Out", w("Resize", operands,
                         {{"mode", nearest ? "nearest" : "linear"},
                          {"nearest_mode", "floor"},
                          {"coordinate_transformation_mode", mapping}}));
}

// Whether an op reads the weight beside another operand that has been quantised.
bool MeetsIntegers(const Value& weight) {
  const auto is_quantized = [&](const Use& use) {
    const Op* source = use.get() && use.get() != &weight ? use.get()->op() : nullptr;
    return source && source->Is("dequantize_linear");
  };
  return std::ranges::any_of(weight.uses(), [&](const Use& use) {
    return std::ranges::any_of(use.user().operands(), is_quantized);
  });
}

// Paddle keeps the integers in floats, and its scale is that of the whole range.
bool Linear(const Node& op, bool quantizes) {
  Writer& w = op.w;
  const Tensor* range = ConstantWeight(*op.op().Input("Scale"));
  if (!range || op.Int("bit_length") != 8 || op.Int("round_type") != 0 || !op.Bool("is_test") ||
      op.Bool("only_observer") || op.Output("Y").dtype() != kF32)
    return false;
  for (const Value& result : op.op().results()) {
    if (result.HasUses() && &result != op.op().Output("Y")) return false;
  }
  std::vector<double> steps = range->ToDoubles();
  for (double& step : steps) step /= 127;
  if (!std::ranges::all_of(steps, [](double step) { return step > 1e-20; })) return false;
  const Dims dims = steps.size() == 1 ? Dims() : Dims{std::ssize(steps)};
  const auto apply = [&](const char* type, const Name& x, double zero = 0) {
    const Name zeros = w.Constant(Tensor::FromDoubles(zero == 0 ? kI8 : kU8, dims, {&zero, 1}));
    return w(type, {x, w.Constant(Tensor::FromDoubles(kF32, dims, steps)), zeros},
             {{"axis", std::max<int64_t>(op.Int("quant_axis"), 0)}});
  };
  const Value* x = op.op().Input("X");
  if (quantizes) {
    if (x->type().dtype() != kF32) return false;
    const Name integers = w.scope.quantized[op.op().Output("Y")] =
        apply("QuantizeLinear", op.In("X"));
    return op.Set("Y", w.Cast(integers, kI8, kF32));
  }
  const Tensor* weight = ConstantWeight(*x);
  const Name activation = x->type().dtype() == kI8 ? op.In("X") : w.scope.quantized.lookup(x);
  if (!weight && !activation.empty()) return op.Set("Y", apply("DequantizeLinear", activation));
  // ONNX Runtime fails on such a node in a subgraph whose weight is outside.
  if (weight && !w.scope.trial && !op.op().block().owner() &&
      (weight->dtype() == kI8 || weight->Cast(kI8).ToDoubles() == weight->ToDoubles())) {
    // On a processor without VNNI, its products with signed weights saturate.
    const bool raised = MeetsIntegers(*op.op().Output("Y"));
    Tensor integers = weight->Cast(kI8).Copy();
    for (uint8_t& byte : std::span(integers.mutable_data<uint8_t>(), raised ? integers.size() : 0))
      byte ^= 0x80;
    const Name name = w.scope.Fresh(absl::StrCat(x->name(), ".int8"));
    w.scope.weights.push_back({name, {raised ? kU8 : kI8, weight->dims(), integers.shared_data()}});
    return op.Set("Y", apply("DequantizeLinear", name, raised ? 128 : 0));
  }
  Dims shape(dims.empty() ? 0 : x->type().rank() - op.Int("quant_axis"), 1);
  if (!dims.empty()) shape[0] = dims[0];
  return op.Set(
      "Y", w("Mul", {op.InAs(kF32, "X"), w.Constant(Tensor::FromDoubles(kF32, shape, steps))}));
}

using Rule = bool (*)(const Node&);
using N = const Node&;

// With the slots that the rule knows. Those of floats must be f32.
const std::map<std::string_view, std::pair<std::string_view, Rule>>& Rules() {
  static const auto& rules = *new std::map<std::string_view, std::pair<std::string_view, Rule>>{
      {"relu", {"X", [](N op) { return Unary(op, "Relu"); }}},
      {"sigmoid", {"X", [](N op) { return Unary(op, "Sigmoid"); }}},
      {"leaky_relu",
       {"X", [](N op) { return Unary(op, "LeakyRelu", {{"alpha", op.Float("alpha")}}); }}},
      {"hard_sigmoid",
       {"X",
        [](N op) {
          return Unary(op, "HardSigmoid",
                       {{"alpha", op.Float("slope")}, {"beta", op.Float("offset")}});
        }}},
      {"hard_swish",
       {"X",
        [](N op) {
          return op.Float("threshold") == 6 && op.Float("scale") == 6 && op.Float("offset") == 3 &&
                 Gated(op, "HardSigmoid", {{"alpha", 1.0 / 6}, {"beta", 0.5}});
        }}},
      {"silu", {"X", [](N op) { return Gated(op, "Sigmoid"); }}},
      {"swish",
       {"X",
        [](N op) {
          return (!op.HasAttr("beta") || op.Float("beta") == 1) && Gated(op, "Sigmoid");
        }}},
      {"relu6",
       {"X",
        [](N op) {
          return (!op.HasAttr("threshold") || op.Float("threshold") == 6) && Clip(op, 0, 6);
        }}},
      {"clip", {"X", [](N op) { return Clip(op, op.Float("min"), op.Float("max")); }}},
      {"gelu", {"X", Gelu}},
      {"scale", {"X", Scale}},
      {"elementwise_add", {"X Y", [](N op) { return Arithmetic(op, "Add"); }}},
      {"elementwise_sub", {"X Y", [](N op) { return Arithmetic(op, "Sub"); }}},
      {"elementwise_mul", {"X Y", [](N op) { return Arithmetic(op, "Mul"); }}},
      {"elementwise_div", {"X Y", [](N op) { return Arithmetic(op, "Div"); }}},
      {"matmul_v2", {"X Y", Product}},
      {"softmax", {"X", [](N op) { return Softmax(op, "Softmax"); }}},
      {"log_softmax", {"X", [](N op) { return Softmax(op, "LogSoftmax"); }}},
      {"conv2d", {"Input Filter", Convolution}},
      {"conv3d", {"Input Filter", Convolution}},
      {"depthwise_conv2d", {"Input Filter", Convolution}},
      {"conv2d_transpose", {"Input Filter", Convolution}},
      {"depthwise_conv2d_transpose", {"Input Filter", Convolution}},
      {"pool2d", {"X", Pool}},
      {"pool3d", {"X", Pool}},
      {"batch_norm", {"X Scale Bias Mean Variance", BatchNorm}},
      {"layer_norm", {"X Scale Bias", LayerNorm}},
      {"nearest_interp", {"X OutSize SizeTensor", Resize}},
      {"nearest_interp_v2", {"X OutSize SizeTensor", Resize}},
      {"bilinear_interp", {"X OutSize SizeTensor", Resize}},
      {"bilinear_interp_v2", {"X OutSize SizeTensor", Resize}}};
  return rules;
}

}  // namespace

bool WriteNative(const Node& op) {
  if (op.type() == "quantize_linear" || op.type() == "dequantize_linear")
    return Linear(op, op.type()[0] == 'q');
  const auto found = Rules().find(op.type());
  if (found == Rules().end()) return false;
  const auto& [slots, rule] = found->second;
  // Runtimes' own kernels are uneven with empty tensors.
  const auto is_plain = [](Type type) {
    return type.dense() && type.ranked() && !llvm::is_contained(type.dims(), 0);
  };
  for (const Use& use : op.op().operands()) {
    const Slot& slot = op.op().SlotOf(use);
    if (!use.get() || slot.kind == SlotKind::kKept) continue;
    const Type type = use.get()->type();
    const bool is_size = slot.name == "OutSize" || slot.name == "SizeTensor";
    if (!llvm::is_contained(absl::StrSplit(slots, ' '), slot.name.str()) || !is_plain(type) ||
        (!is_size && type.dtype() != kF32))
      return false;
  }
  return rule(op);
}

}  // namespace oarlock::to_onnx
