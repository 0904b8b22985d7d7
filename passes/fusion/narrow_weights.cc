// Brings ops on half or quantised weights into one form, an f32 op on a StoredWeight, which the
// later passes know and the packed kernels take as it is stored.
#include <algorithm>
#include <cmath>

#include "ops/fused/stored_weight.h"
#include "ops/paddle/quantize.h"
#include "ops/retype.h"
#include "passes/pass.h"

namespace oarlock::tuning {
namespace {

bool FitsI8(const Tensor& numbers) {
  const Tensor floats = numbers.Aligned();
  return std::ranges::all_of(
      std::span(reinterpret_cast<const float*>(floats.data()), floats.size()),
      [](float x) { return x >= -128 && x <= 127 && x == std::trunc(x); });
}

OpSpec Dequantize(Value& integers, Value& scales, int axis) {
  OpSpec spec("dequantize_linear");
  spec.In("X", &integers).In("Scale", &scales).In("ZeroPoint", &scales).Attr("quant_axis", axis);
  return spec;
}

// Paddle keeps the integers in floats, or only rounds a weight as the program runs.
bool StoreAsI8(const Match& match, Rewriter& rewriter) {
  Op& op = match.root();
  const Value& weight = *op.Input("X");
  const Tensor* floats = ConstantWeight(weight);
  const auto uses = match.result().uses();
  if (!floats || floats->dtype() != DType::kF32 || !rewriter.evaluator() ||
      std::ranges::none_of(uses, [](const Use& use) { return WeightAxis(use) >= 0; }))
    return false;
  const elementwise::Quantization steps((OpView(op)));
  Tensor numbers = *floats;
  Value* scales = op.Input("Scale");
  if (steps.levels != 127 || !steps.restores || (scales && !ConstantWeight(*scales))) return false;
  if (steps.rounds) {
    // The op without `dequantize` in its name stops at the integers.
    OpSpec rounding(op);
    rounding.type = steps.axis < 0 ? "fake_quantize_abs_max" : "fake_channel_wise_quantize_abs_max";
    rounding.outputs.clear();
    std::erase_if(rounding.attrs, [](const Attr& attr) { return attr.name == "is_test"; });
    const Op& made = rewriter.Create(op, rounding.Out("Out").Out("OutScale"));
    const auto results = rewriter.evaluator()(made, {floats, 1});
    if (!results.ok()) return false;
    numbers = (*results)[made.Output("Out")->index()];
    scales = rewriter.CreateWeight((*results)[made.Output("OutScale")->index()], {});
  }
  if (!FitsI8(numbers)) return rewriter.Decline(weight.name(), " does not fit into i8");
  Value* integers = rewriter.CreateWeight(numbers.Cast(DType::kI8), std::array{&weight});
  return integers && scales && rewriter.Replace(op, Dequantize(*integers, *scales, steps.axis));
}

// Looks the rows up first, and widens only those.
bool LookUpStored(const Match& match, Rewriter& rewriter) {
  Op& op = match.root();
  const std::optional<StoredWeight> table = StoredWeightOf(*op.Input("W"));
  if (!table || !TakesStored(op.Inputs("W")[0], *table)) return false;
  const auto look_up = [&](Value& rows) {
    return &rewriter.Create(OpSpec(op).In("W", &rows).Out("Out"));
  };
  OpSpec widen("cast");
  widen.In("X", look_up(*table->elements)).Attr("out_dtype", static_cast<int>(DType::kF32));
  if (!table->scales) return rewriter.Replace(op, widen);
  std::vector<double> factors = ConstantWeight(*table->scales)->ToDoubles();
  for (double& factor : factors) factor /= 127;
  Value* column = rewriter.CreateWeight(
      Tensor::FromDoubles(DType::kF32, Dims{table->elements->type().dim(0), 1}, factors), {});
  return column &&
         rewriter.Replace(
             op,
             OpSpec("elementwise_mul").In("X", &rewriter.Create(widen)).In("Y", look_up(*column)));
}

// The one op that reads the value, if it can become part of the product that gives it.
Op* EpilogueOf(const Value& value) {
  if (!value.HasOneUse()) return nullptr;
  Op& reader = (*value.uses().begin()).user();
  const bool fuses = reader.Is("elementwise_add") || reader.Is("relu") || reader.Is("relu6") ||
                     reader.Is("hard_swish") || reader.Is("hard_sigmoid");
  return fuses ? &reader : nullptr;
}

// A product on a half weight computes in f32 with the ops that it can take in, and rounds once.
void WidenProduct(Op& product, Rewriter& rewriter) {
  const auto is_half_weight = [](const Use& use) {
    return use.get() && IsHalf(use.get()->type().dtype()) && ConstantWeight(*use.get()) &&
           TakesStored(use, {use.get()});
  };
  if (product.Input("Ids") || std::ranges::none_of(product.operands(), is_half_weight)) return;
  const Value* main = MainResult(product);
  const DType half = main ? main->type().dtype() : DType::kUnknown;
  std::vector<Op*> chain;
  for (Op* op = &product; op && IsHalf(half) && CanRetype(*op, half, DType::kF32);
       op = EpilogueOf(*MainResult(*op)))
    chain.push_back(op);
  if (chain.empty()) return;
  rewriter.Apply("widen", *chain.back(), [&] {
    std::vector<Value*> results;
    Value* unrounded = nullptr;
    const Value* rounded = nullptr;
    for (Op* op : chain) {
      results = Retyped(rewriter, *op, half, DType::kF32, {rounded, unrounded});
      rounded = MainResult(*op);
      unrounded = results[rounded->index()]->op()->Input("X");
    }
    return rewriter.Replace(*chain.back(), results);
  });
}

}  // namespace

OARLOCK_PASSES {
  const auto any = [](std::string_view types) { return m::Op(types).AnyInputs().AnyAttrs(); };
  DefinePass("narrow-weights", "Readies half and int8 weights for kernels that keep them small")
      .DefaultGoal(Goal::kRun)
      .Add({"store-as-i8",
            any("dequantize_linear fake_quantize_dequantize_abs_max "
                "fake_channel_wise_quantize_dequantize_abs_max"),
            StoreAsI8})
      .Add({"look-up-stored", any("lookup_table lookup_table_v2"), LookUpStored})
      .Run([](PassContext& context) {
        for (Op* op : EditableOps(context.graph())) {
          if (!op->erased()) WidenProduct(*op, context.rewriter());
        }
        return absl::OkStatus();
      });
}

}  // namespace oarlock::tuning
