// Folds a map y * factor[c] + term[c] over the channels into the weight and bias of the convolution
// or matrix product before it:
//
//   batch_norm(conv(x, w) + b)  ->  conv(x, w') + b'
//
// The weights are new, so that other readers of the old ones see no change. Folding rounds each of
// them once more, which is small beside the rounding of the products, unless those were exact.
#include <algorithm>
#include <cmath>

#include "ir/dims.h"
#include "ir/program.h"
#include "ir/schema.h"
#include "ops/fused/packed.h"
#include "ops/fused/stored_weight.h"
#include "ops/paddle/matmul.h"
#include "ops/paddle/normalization.h"
#include "ops/paddle/scale.h"
#include "passes/fusion/arithmetic.h"
#include "passes/pass.h"

namespace oarlock {
namespace {

constexpr std::string_view kConvolutions =
    "conv2d depthwise_conv2d conv3d conv2d_transpose depthwise_conv2d_transpose conv3d_transpose";
constexpr std::string_view kProducts = "matmul_v2 matmul mul";

// A weight as [groups, rows, channels of a group, run].
struct WeightLayout {
  std::string_view slot;
  int axis = 1;  // Of the channels in the result.
  int64_t groups = 1;
  int64_t rows = 1;
  int64_t columns = 1;
  int64_t run = 1;

  int64_t channels() const { return groups * columns; }
};

struct ChannelMap {
  std::vector<double> factors;
  std::vector<double> terms;
  std::vector<const Value*> factor_sources;
  std::vector<const Value*> term_sources;
};

std::optional<WeightLayout> LayoutOf(const Op& op, const Dims& dims, Type result) {
  if (!result.ranked() || result.rank() < 2 || dims.size() < 2 || Product(dims) == 0)
    return std::nullopt;
  const OpView view(op);
  WeightLayout layout;
  if (const std::span<Use> filter = InputsFor(op, SlotRole::kFilter); !filter.empty()) {
    layout = {op.SlotOf(filter[0]).name.str(), ChannelAxis(view, result), 1, 1, dims[0],
              Product(dims) / dims[0]};
    if (op.Is("conv2d_transpose") || op.Is("depthwise_conv2d_transpose") ||
        op.Is("conv3d_transpose")) {
      const int64_t groups = std::max<int64_t>(view.Int("groups"), 1);
      if (dims[0] % groups != 0) return std::nullopt;
      layout = {layout.slot, layout.axis, groups, dims[0] / groups, dims[1], layout.run / dims[1]};
    }
  } else {
    const absl::StatusOr<MatrixProduct> product = MatrixProductOf(view);
    if (!product.ok() || dims.size() != 2) return std::nullopt;
    layout = product->transpose_y ? WeightLayout{"Y", result.rank() - 1, 1, 1, dims[0], dims[1]}
                                  : WeightLayout{"Y", result.rank() - 1, 1, dims[0], dims[1], 1};
  }
  return result.dim(layout.axis) == layout.channels() ? std::optional(layout) : std::nullopt;
}

// What a constant operand of an elementwise op holds for each channel; empty if it varies
// otherwise.
std::vector<double> PerChannel(const Op& op, const Value& operand, const Value& data,
                               const Tensor& tensor, const WeightLayout& layout) {
  const std::optional<Dims> dims = AlignedDims(op, operand, data);
  if (!dims) return {};
  std::vector<double> values = tensor.ToDoubles();
  if (values.size() == 1) values.resize(layout.channels(), values[0]);
  const bool along = tensor.size() == 1 || (*dims)[layout.axis] == tensor.size();
  return along && std::ssize(values) == layout.channels() ? values : std::vector<double>();
}

// Calls body(channel, position) for each element of a weight.
template <typename Body>
void ForEachWeight(const WeightLayout& layout, const Body& body) {
  int64_t position = 0;
  for (int64_t row = 0; row < layout.groups * layout.rows; ++row) {
    const int64_t first = row / layout.rows * layout.columns;
    for (int64_t channel = first; channel < first + layout.columns; ++channel) {
      for (const int64_t end = position + layout.run; position < end; ++position)
        body(channel, position);
    }
  }
}

// False if an element is not finite.
Tensor ScaleWeight(const Tensor& weight, const WeightLayout& layout,
                   std::span<const double> factors) {
  Tensor scaled = weight.Copy();
  float* elements = scaled.mutable_data<float>();
  bool finite = true;
  ForEachWeight(layout, [&](int64_t channel, int64_t i) {
    elements[i] = static_cast<float>(elements[i] * factors[channel]);
    finite &= std::isfinite(elements[i]);
  });
  return finite ? scaled : Tensor();
}

// Whether some channel takes a difference exactly, and would not after folding. Trained weights
// never do; weights such as [1, -1], or a 1 with a large term to centre the data, are made for it.
bool LosesExactDifference(const Tensor& weight, const WeightLayout& layout, const ChannelMap& map) {
  struct Channel {
    bool exact = true;
    double sum = 0;
    double magnitude = 0;
  };
  std::vector<Channel> channels(layout.channels());
  const Tensor aligned = weight.Aligned();
  const float* elements = reinterpret_cast<const float*>(aligned.data());
  ForEachWeight(layout, [&](int64_t c, int64_t i) {
    Channel& channel = channels[c];
    if (!channel.exact) return;
    channel = {HasFewBits(elements[i]), channel.sum + elements[i],
               channel.magnitude + std::abs(elements[i])};
  });
  // A smaller term costs at most four bits for data of ordinary size.
  constexpr double kLargeTerm = 16;
  for (int64_t c = 0; c < layout.channels(); ++c) {
    const auto [exact, sum, magnitude] = channels[c];
    const double factor = std::abs(map.factors[c]);
    if (!exact || magnitude == 0 || factor == 0) continue;
    const bool only_shifts = factor == std::exp2(std::ilogb(factor));
    const bool centres = std::abs(map.terms[c]) > kLargeTerm * magnitude * factor;
    const bool subtracts = std::abs(sum) < magnitude;
    if (centres && (!only_shifts || static_cast<float>(map.terms[c]) != map.terms[c])) return true;
    if (subtracts && !only_shifts) return true;
  }
  return false;
}

// The ops in front of the map.
struct Head {
  explicit Head(std::string_view types)
      : linear(m::Op(types, {m::F32(), m::Either({weight, dequantized})}).AnyAttrs()),
        add(m::Op("elementwise_add", {linear, bias}).AnyAttrs()),
        result(m::Either({linear, add})) {}

  Pattern weight = m::Constant().Element(DType::kF32);
  Pattern dequantized = m::Op("dequantize_linear").AnyInputs().AnyAttrs().Shared();
  Pattern bias = m::Constant();
  Pattern linear;
  Pattern add;
  Pattern result;
};

// Gives the map, or declines.
using MapReader = std::function<bool(const Match&, const WeightLayout&, Rewriter&, ChannelMap&)>;

// For an i8 weight the factors go into its scales. Other runtimes want those to be positive.
Value* ScaleStored(const Match& match, const Head& head, const WeightLayout& layout,
                   std::span<const double> factors, Rewriter& rewriter) {
  const std::optional<StoredWeight> stored = StoredWeightOf(match[head.dequantized]);
  const Use& use = match.op(head.linear).Inputs(layout.slot)[0];
  if (rewriter.goal() != Goal::kRun || !stored || !TakesStored(use, *stored)) return nullptr;
  const Tensor scales = Tensor::FromDoubles(DType::kF32, Dims{layout.channels()},
                                            ConstantWeight(*stored->scales)->ToDoubles());
  const Tensor scaled = ScaleWeight(scales, {.columns = layout.channels()}, factors);
  Value* each =
      scaled ? rewriter.CreateWeight(scaled, std::array<const Value*, 1>{stored->scales}) : nullptr;
  if (!each) return nullptr;
  OpSpec spec(match.op(head.dequantized));
  spec.outputs.clear();
  return &rewriter.Create(spec.In("Scale", each).Attr("quant_axis", WeightAxis(use)));
}

bool Emit(const Match& match, const Head& head, const WeightLayout& layout, ChannelMap& map,
          Rewriter& rewriter) {
  Value* weight = match.Find(head.weight);
  if (!weight) {
    weight = ScaleStored(match, head, layout, map.factors, rewriter);
    if (!weight) return rewriter.Decline("its weight is quantised");
  } else if (!map.factor_sources.empty() ||
             std::ranges::count(map.factors, 1) != layout.channels()) {
    map.factor_sources.insert(map.factor_sources.begin(), weight);
    Tensor scaled = ScaleWeight(match.tensor(head.weight), layout, map.factors);
    if (!scaled) return rewriter.Decline("a folded weight is not finite");
    weight = rewriter.CreateWeight(std::move(scaled), map.factor_sources);
    if (!weight) return rewriter.Decline("its block cannot take a new weight");
  }
  OpSpec linear(match.op(head.linear));
  linear.outputs.clear();
  std::erase_if(linear.attrs, [](const Attr& attr) { return attr.name == "out_threshold"; });
  Value& product = rewriter.Create(linear.In(layout.slot, weight));
  if (map.term_sources.empty() && std::ranges::count(map.terms, 0) == layout.channels())
    return rewriter.Replace(match.root(), product);
  if (map.term_sources.empty()) map.term_sources = map.factor_sources;
  Value* bias = rewriter.CreateWeight(
      Tensor::FromDoubles(DType::kF32, Dims{layout.channels()}, map.terms), map.term_sources);
  if (!bias) return rewriter.Decline("its block cannot take a new weight");
  const bool last = layout.axis == match.result().type().rank() - 1;
  return rewriter.Replace(match.root(), OpSpec("elementwise_add")
                                            .In("X", &product)
                                            .In("Y", bias)
                                            .Attr("axis", last ? -1 : layout.axis));
}

Rule Fold(Symbol name, const Head& head, const Pattern& source, const MapReader& read_map) {
  return {
      name, source, [=](const Match& match, Rewriter& rewriter) {
        const Op& linear = match.op(head.linear);
        for (const Op* op : {&linear, static_cast<const Op*>(&match.root())}) {
          const AttrReader attrs(op->stored_attrs(), nullptr);  // No schema has these.
          if (attrs.Bool("fuse_relu") || attrs.Bool("fuse_with_relu") ||
              !attrs.String("fuse_activation").empty())
            return rewriter.Decline(op->type(), " has an activation fused into it");
        }
        const bool plain = match.Find(head.weight) != nullptr;
        const Type weight = match[plain ? head.weight : head.dequantized].type();
        const std::optional<WeightLayout> layout =
            LayoutOf(linear, weight.IsStatic() ? weight.dims() : Dims(), match[head.linear].type());
        ChannelMap map;
        if (!layout || !read_map(match, *layout, rewriter, map)) return false;
        if (match.Find(head.add)) {
          const std::vector<double> bias =
              PerChannel(match.op(head.add), match[head.bias], match[head.linear],
                         match.tensor(head.bias), *layout);
          if (bias.empty())
            return rewriter.Decline(match[head.bias].name(), " does not go by channel");
          for (size_t c = 0; c < bias.size(); ++c) map.terms[c] += bias[c] * map.factors[c];
          map.term_sources.insert(map.term_sources.begin(), &match[head.bias]);
        }
        const auto finite = [](double value) { return std::isfinite(static_cast<float>(value)); };
        if (!std::ranges::all_of(map.factors, finite) || !std::ranges::all_of(map.terms, finite))
          return rewriter.Decline("a factor or a term is not finite");
        if (plain && LosesExactDifference(match.tensor(head.weight), *layout, map))
          return rewriter.Decline(
              "its weights take a difference exactly, and folded ones would not");
        map.term_sources.insert(
            map.term_sources.end(), map.factor_sources.begin(),
            map.term_sources.empty() ? map.factor_sources.begin() : map.factor_sources.end());
        return Emit(match, head, *layout, map, rewriter);
      }};
}

// Of batch_norm, and of affine_channel, which has no statistics.
bool ReadNormalization(const Match& match, const WeightLayout& layout, Rewriter& rewriter,
                       ChannelMap& map) {
  const Op& op = match.root();
  const OpView view(op);
  if (op.Input("Mean") && !UsesRunningStatistics(view))
    return rewriter.Decline("batch_norm is in training mode");
  if (ChannelAxis(view, view.Input("X")) != layout.axis)
    return rewriter.Decline("the two ops have their channels on different axes");
  bool known = true;
  const auto read = [&](std::string_view slot, double fallback,
                        std::vector<const Value*>& sources) {
    const Value* value = op.Input(slot);
    if (!value) return std::vector<double>(layout.channels(), fallback);
    sources.push_back(value);
    const Tensor tensor = rewriter.Constant(*value);
    if (!tensor || tensor.size() != layout.channels() || tensor.dtype() != DType::kF32)
      known = rewriter.Decline(value->name(), " is not a constant");
    return known ? tensor.ToDoubles() : std::vector<double>();
  };
  map.factors = read("Scale", 1, map.factor_sources);
  map.terms = read("Bias", 0, map.term_sources);
  const std::vector<double> mean = read("Mean", 0, map.term_sources);
  const std::vector<double> variance = read("Variance", 1, map.factor_sources);
  const double epsilon = op.Input("Variance") ? view.Float("epsilon") : 0;
  for (int64_t c = 0; known && c < layout.channels(); ++c) {
    map.factors[c] /= std::sqrt(variance[c] + epsilon);
    map.terms[c] -= mean[c] * map.factors[c];
  }
  return known;
}

Rule FoldNormalization(Symbol name, std::string_view types) {
  const Head head(types);
  return Fold(name, head, m::Op("batch_norm affine_channel", {head.result}).AnyAttrs().AnyInputs(),
              ReadNormalization);
}

Rule FoldScale(Symbol name, std::string_view types) {
  const Head head(types);
  return Fold(name, head, m::Op("scale", {head.result}).AnyAttrs(),
              [](const Match& match, const WeightLayout& layout, Rewriter&, ChannelMap& map) {
                const ScaleAndBias scale = ScaleAndBiasOf(match.root().attrs());
                map.factors.assign(layout.channels(), scale.scale);
                map.terms.assign(layout.channels(), scale.bias);
                // The op that remains would be no cheaper than the scale.
                return match.root().Input("X")->op()->Is("elementwise_add") ||
                       (scale.bias == 0 && scale.scale != 1);
              });
}

Rule FoldElementwise(Symbol name, std::string_view types) {
  const Head head(types);
  const Pattern operand = m::Constant();
  const Pattern source = m::Either({m::Op("elementwise_mul", {head.result, operand}).AnyAttrs(),
                                    m::Op("elementwise_add", {head.add, operand}).AnyAttrs()});
  return Fold(name, head, source,
              [=](const Match& match, const WeightLayout& layout, Rewriter&, ChannelMap& map) {
                const bool product = match.root().Is("elementwise_mul");
                map.factors.assign(layout.channels(), 1);
                map.terms.assign(layout.channels(), 0);
                std::vector<double>& values = product ? map.factors : map.terms;
                values = PerChannel(match.root(), match[operand], match[head.linear],
                                    match.tensor(operand), layout);
                (product ? map.factor_sources : map.term_sources).push_back(&match[operand]);
                return !values.empty();
              });
}

}  // namespace

OARLOCK_PASSES {
  DefinePass("fuse-conv-bn", "Folds batch_norm, and other factors per channel, into convolutions")
      .Add(FoldNormalization("conv_bn", kConvolutions))
      .Add(FoldScale("conv_scale", kConvolutions))
      .Add(FoldElementwise("conv_elementwise", kConvolutions));
  DefinePass("fuse-matmul-weights",
             "Folds scale and batch_norm into the weights of matrix products")
      .Add(FoldNormalization("matmul_bn", kProducts))
      .Add(FoldScale("matmul_scale", kProducts))
      .Add(FoldElementwise("matmul_elementwise", kProducts));
}

}  // namespace oarlock
