// Stores the weights of convolutions, products and tables as int8, with a scale for each channel.
// What is left of the budget goes to rounding the inputs of those ops, which lets them multiply
// integers. Both are written as Paddle writes them, with quantize_linear and dequantize_linear.
#include <algorithm>
#include <cmath>

#include "ir/program.h"
#include "ir/regions.h"
#include "ir/schema.h"
#include "llvm/ADT/STLExtras.h"
#include "ops/fused/packed.h"
#include "ops/fused/stored_weight.h"
#include "ops/paddle/normalization.h"
#include "support/raise.h"
#include "verify/precision/rounding.h"
#include "verify/precision/search.h"
#include "verify/precision/weights.h"

namespace oarlock::precision {
namespace {

// What the op multiplies by its weight; null for a table.
Use* InputOf(const Op& op) {
  const std::span<Use> uses = op.Inputs(op.Input("X") ? "X" : "Input");
  return uses.empty() ? nullptr : uses.data();
}

// Not so a convolution over few channels, such as a depthwise one or that of an image's colours.
bool GainsFromIntegers(const Use& weight) {
  const Op& op = weight.user();
  const Use* input = InputOf(op);
  if (!input || !input->get() || input->get()->type().dtype() != DType::kF32 ||
      ConstantWeight(*input->get()) || !TakesStored(weight, {weight.get()}))
    return false;
  const Op* source = input->get()->op();
  return !(source && IsQuantizer(*source)) &&
         (weight.get()->type().rank() == 2 || weight.get()->type().dim(1) > kMaxPlanes);
}

class Linear {
 public:
  Linear(Rewriter& rewriter, std::string_view name, int axis)
      : rewriter_(rewriter), name_(name), axis_(axis) {}

  Value& Add(Op& before, std::string_view type, Value& x, Value& scale, Value& zero) const {
    const Type result = x.type().WithDType(DType::kF32);
    Declaration declared{WithoutSymbols(result)};
    if (x.stop_gradient()) declared.flags.stop_gradient = Flag::kTrue;
    Variable& home = rewriter_.Edit().AddFreshVariable(
        before.block(), absl::StrCat(name_, type[0] == 'q' ? ".quantized" : ".dequantized"),
        declared);
    OpSpec spec(type);
    spec.In("X", &x).In("Scale", &scale).In("ZeroPoint", &zero).Out("Y", &home, result);
    for (const char* unused : {"OutScale", "OutState", "OutAccum"})
      spec.Out(unused, std::span<const OpSpec::Result>());
    return *rewriter_.Create(before, spec.Attr("quant_axis", axis_)).Output("Y");
  }

  // Gives the readers of a weight that is now i8 its floats, in each block that has some.
  void Restore(Value& weight, Value& scale, Value& zero) const {
    std::vector<Use*> uses;
    std::vector<Value*> captures;
    for (Use& use : weight.uses()) {
      const bool captured = use.user().SlotOf(use).kind == SlotKind::kRegion;
      captured ? captures.push_back(&ArgumentOf(use)) : uses.push_back(&use);
    }
    if (!uses.empty()) {
      Use* first = std::ranges::min(
          uses, [](const Use* a, const Use* b) { return a->user().IsBefore(b->user()); });
      Value& floats = Add(first->user(), "dequantize_linear", weight, scale, zero);
      for (Use* use : uses) rewriter_.SetOperand(*use, &floats);
    }
    for (Value* inner : captures) {
      const Block& region = inner->block();
      rewriter_.EditArguments(*region.owner(), {.capture = {&scale, &zero}});
      const auto inside = [&](const Value& outer) -> Value& {
        return **std::ranges::find(region.arguments(), outer.home(), &Value::home);
      };
      Restore(*inner, inside(scale), inside(zero));
    }
  }

 private:
  Rewriter& rewriter_;
  const std::string name_;
  const int axis_;
};

Tensor ZerosLike(const Tensor& tensor) {
  return Tensor::FromDoubles(DType::kF32, tensor.dims(), std::array{0.0});
}

class Quantize {
 public:
  explicit Quantize(PassContext& context)
      : context_(context), ops_(EditableOps(context.graph())), search_(context) {}

  void Run() {
    FindConversions();
    Calibrate();
    const Search::Convert convert = std::bind_front(&Quantize::Convert, this);
    std::vector<int> some;
    for (int i = 0; i < std::ssize(weights_); ++i) some.push_back(i);
    search_.Add(some, convert);
    some.clear();
    for (int i = 0; i < std::ssize(inputs_); ++i) {
      if (search_.IsChosen(inputs_[i].weight))
        some.push_back(i + static_cast<int>(weights_.size()));
    }
    search_.Add(some, convert);
    search_.Finish(convert, "tensor", [&](int i) {
      if (i < std::ssize(weights_))
        return absl::StrCat("the weight ", weights_[i].value->name(), " stays f32");
      const Op& op = *ops_[inputs_[i - weights_.size()].position];
      return absl::StrCat("the input of ", NameOp(context_, op), " stays f32");
    });
  }

 private:
  struct Weight {
    const Value* value;
    int axis;
    const Op* reader;  // The one for whose input it is rounded; may be null.
    QuantizedWeight quantized;
    std::vector<float> smoothing;
  };
  struct Input {
    int position;  // Of the op.
    int weight;
    float scale = 0;
  };

  void FindConversions() {
    llvm::DenseMap<const Use*, int> weights;
    for (const Value* value : context_.graph().top().arguments()) {
      for (const Use* use : ReadersOf(*value)) weights[use] = value->index();
    }
    std::map<int, int> found;  // By argument.
    for (int position = 0; position < std::ssize(ops_); ++position) {
      const Op& op = *ops_[position];
      for (const Use& use : op.operands()) {
        const int axis = weights.contains(&use) ? WeightAxis(use) : -1;
        if (axis < 0) continue;
        const int argument = weights[&use];
        const auto [entry, added] = found.try_emplace(argument, weights_.size());
        if (added) weights_.push_back({context_.graph().top().arguments()[argument], axis});
        Weight& weight = weights_[entry->second];
        if (weight.axis != axis || !GainsFromIntegers(use)) continue;
        if (!weight.reader) weight.reader = &op;
        inputs_.push_back({position, entry->second});
      }
    }
  }

  // Its one product, and any look-ups, can undo the smoothing.
  static bool MaySmooth(const Weight& weight) {
    const auto can_undo = [&](const Use* use) {
      const Op& op = use->user();
      return &op.block() == &op.block().graph().top() && WeightAxis(*use) == weight.axis &&
             (&op == weight.reader ||
              (!InputOf(op) && std::ranges::none_of(op.Output("Out")->uses(), &Use::BindsName)));
    };
    return weight.value->type().rank() == 2 &&
           std::ranges::all_of(ReadersOf(*weight.value), can_undo);
  }

  // Calls `see` with the number of an Input, and what its op is given.
  void Observe(llvm::function_ref<void(int, const Op&, const Tensor&)> see) {
    llvm::DenseMap<const Op*, int> numbers;
    for (int i = 0; i < std::ssize(inputs_); ++i) numbers[ops_[inputs_[i].position]] = i;
    search_.Observe([&](const Op& op, std::span<const Tensor> operands, std::span<Tensor>) {
      if (numbers.contains(&op) && operands[InputOf(op)->index()])
        see(numbers[&op], op, operands[InputOf(op)->index()]);
    });
  }

  void Calibrate() {
    std::vector<Moments> moments(weights_.size());
    Observe([&](int i, const Op& op, const Tensor& x) {
      const Type type(x.dtype(), x.dims());
      const bool image = !InputsFor(op, SlotRole::kFilter).empty();
      if (&op == weights_[inputs_[i].weight].reader)
        moments[inputs_[i].weight].Add(x, image ? ChannelAxis(OpView(op), type) : type.rank() - 1);
    });
    for (int i = 0; i < std::ssize(weights_); ++i) {
      Weight& weight = weights_[i];
      const Tensor& floats = weight.value->home()->weight();
      if (!std::ranges::all_of(moments[i].squares, [](double x) { return std::isfinite(x); }))
        moments[i] = {};
      if (MaySmooth(weight)) weight.smoothing = Smoothing(floats, weight.axis, moments[i]);
      weight.quantized = QuantizeWeight(floats, weight.axis, moments[i], weight.smoothing);
      if (!weight.quantized.integers) search_.Exclude(i, "it is empty or not finite");
    }
    std::vector<Histogram> sizes(inputs_.size());
    Observe([&](int i, const Op&, const Tensor& x) {
      sizes[i].Add(x, weights_[inputs_[i].weight].smoothing);
    });
    for (int i = 0; i < std::ssize(inputs_); ++i) {
      inputs_[i].scale = sizes[i].Scale();
      if (sizes[i].finite() && inputs_[i].scale > 0) continue;
      search_.Exclude(i + static_cast<int>(weights_.size()),
                      sizes[i].finite() ? "the data shows no range for it" : "it is not finite");
    }
  }

  void Convert(PassContext& context, std::span<const int> chosen) const {
    Rewriter& rewriter = context.rewriter();
    const std::vector<Op*> ops = EditableOps(context.graph());
    const auto arguments = llvm::to_vector(context.graph().top().arguments());
    llvm::DenseMap<const Value*, Value*> rounded;
    for (const int i : chosen) {
      if (i < std::ssize(weights_)) {
        ConvertWeight(rewriter, *arguments[weights_[i].value->index()], weights_[i]);
        continue;
      }
      const Input& input = inputs_[i - weights_.size()];
      const Weight& weight = weights_[input.weight];
      Value& stored = *arguments[weight.value->index()];
      // Its scale is for the smoothed input, also where it is tried alone.
      if (!weight.smoothing.empty() && stored.type().dtype() == DType::kF32)
        ConvertWeight(rewriter, stored, weight);
      Op& op = *ops[input.position];
      rewriter.Apply("input", op, [&] {
        Value& x = *InputOf(op)->get();
        Value*& result = rounded[&x];
        if (!result) result = Round(rewriter, op, x, input.scale);
        if (result) rewriter.SetOperand(*InputOf(op), result);
        return result != nullptr;
      });
    }
  }

  static void ConvertWeight(Rewriter& rewriter, Value& value, const Weight& weight) {
    const std::vector<Use*> readers = ReadersOf(value);
    rewriter.Apply("weight", readers[0]->user(), [&] {
      const auto add = [&](std::string_view suffix, const Tensor& tensor) -> Value& {
        return AddWeight(rewriter.graph(), absl::StrCat(value.name(), suffix), tensor,
                         {Flag::kTrue, Flag::kFalse, Flag::kTrue});
      };
      StoreAs(rewriter, value, weight.quantized.integers);
      Value& scale = add("@scale", weight.quantized.scales);
      Value& zero = add("@zero_point", ZerosLike(weight.quantized.scales));
      Linear(rewriter, value.name(), weight.axis).Restore(value, scale, zero);
      if (weight.smoothing.empty()) return true;
      Tensor factors(DType::kF32, Dims{std::ssize(weight.smoothing)});
      std::ranges::transform(weight.smoothing, factors.mutable_data<float>(),
                             [](float x) { return 1 / x; });
      Value& undo = add("@smoothing", factors);
      for (const Use* use : readers) Unsmooth(rewriter, use->user(), undo);
      return true;
    });
  }

  // Scales what a product multiplies by the weight, or the rows that have been looked up in it.
  static void Unsmooth(Rewriter& rewriter, Op& op, Value& factors) {
    Use* input = InputOf(op);
    Value& x = input ? *input->get() : *op.Output("Out");
    const auto uses = llvm::to_vector(llvm::make_pointer_range(x.uses()));
    Value& scaled = *MainResult(rewriter.Create(
        input ? op : *op.next(), OpSpec("elementwise_mul").In("X", &x).In("Y", &factors)));
    for (Use* use : uses) {
      if (!input || use == input) rewriter.SetOperand(*use, &scaled);
    }
    // By its name, `compare` finds the rows as they were.
    if (input) return;
    Variable* home = x.home();
    rewriter.Edit().SetHome(x, scaled.home());
    rewriter.Edit().SetHome(scaled, home);
  }

  static Value* Round(Rewriter& rewriter, Op& reader, Value& x, double scale) {
    const Tensor one = Tensor::FromDoubles(DType::kF32, Dims{1}, {&scale, 1});
    Value* range = rewriter.CreateWeight(one, {}, absl::StrCat(x.name(), "@scale"));
    Value* zero = rewriter.CreateWeight(ZerosLike(one), {}, absl::StrCat(x.name(), "@zero_point"));
    if (!range || !zero) return nullptr;
    const Linear linear(rewriter, x.name(), -1);
    return &linear.Add(reader, "dequantize_linear",
                       linear.Add(reader, "quantize_linear", x, *range, *zero), *range, *zero);
  }

  PassContext& context_;
  const std::vector<Op*> ops_;
  Search search_;
  // The conversions are numbered through these two.
  std::vector<Weight> weights_;
  std::vector<Input> inputs_;
};

}  // namespace

OARLOCK_PASSES {
  DefineLossyPass("quantize", "Stores weights and multiplies in int8, as far as an error allows")
      .Run([](PassContext& context) {
        OARLOCK_REQUIRE(
            !HasBackwardPart(context.graph()) && context.rewriter().goal() != Goal::kTraining,
            "int8 weights cannot be trained; put `to-inference` first");
        Quantize(context).Run();
        return absl::OkStatus();
      });
}

}  // namespace oarlock::precision
