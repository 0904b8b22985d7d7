// Has a program apply the gradients of its parameters.
#include <algorithm>
#include <cmath>

#include "ir/emitter.h"
#include "ir/program.h"
#include "ir/schema.h"
#include "llvm/ADT/STLExtras.h"
#include "passes/edit/cut.h"
#include "passes/edit/updates.h"
#include "passes/training/optimizers.h"

namespace oarlock {
namespace {

using Gradient = BackwardPart::Gradient;

class OptimizerBuilder {
 public:
  explicit OptimizerBuilder(PassContext& context)
      : rewriter_(context.rewriter()),
        options_(context.options()),
        kind_(options_.String("kind")),
        end_(EndOf(context.graph())),
        emitter_(context.graph(), std::bind_front(&OptimizerBuilder::Insert, this), known_) {}

  void Run(std::span<const Gradient> gradients) {
    Terms steps;
    // All else touches every row anyway, and Paddle's sparse forms of it take other steps.
    const bool takes_rows =
        kind_ == "sgd" && options_.Float("clip-value") == 0 && options_.Float("clip-norm") == 0;
    for (const auto [value, of] : gradients) {
      const Term step = steps.emplace_back(emitter_(value));
      if (!step.type().dense() && !takes_rows)
        steps.back() =
            emitter_.Call("sum", {emitter_.Call("fill_zeros_like", {emitter_(of)}), step});
    }
    if (const double most = options_.Float("clip-value"); most > 0) {
      for (Term& step : steps)
        step = emitter_.Call("clip", {step}, {{"min", -most}, {"max", most}});
    }
    if (options_.Float("clip-norm") > 0) ClipByNorm(steps);
    for (const auto [each, step] : llvm::zip_equal(gradients, steps))
      Update(emitter_(each.of), step);
  }

 private:
  Op& Insert(OpSpec spec) {
    spec.Attr("op_role", static_cast<int>(kOptimizerRole)).Attr("op_namescope", "/optimizer/");
    return rewriter_.Create(end_, std::move(spec));
  }

  Term As(Term x, DType dtype) {
    return x.dtype() == dtype
               ? x
               : emitter_.Call("cast", {x}, {{"out_dtype", static_cast<int>(dtype)}});
  }

  void ClipByNorm(Terms& steps) {
    const DType dtype =
        std::ranges::count(steps, DType::kF64, &Term::dtype) > 0 ? DType::kF64 : DType::kF32;
    Terms squares;
    for (Term step : steps) squares.push_back(emitter_.Call("squared_l2_norm", {As(step, dtype)}));
    const Term norm = emitter_.Call("sqrt", {emitter_.Call("sum", squares)});
    const Term most = emitter_.Call("fill_constant", {},
                                    {{"shape", Dims{1}},
                                     {"dtype", static_cast<int>(dtype)},
                                     {"value", options_.Float("clip-norm")}});
    const Term factor =
        emitter_.Call("elementwise_div", {most, emitter_.Call("elementwise_max", {norm, most})});
    for (Term& step : steps) {
      // A product would give a number an axis.
      step = emitter_.Call(step.rank() > 0 ? "elementwise_mul" : "scale",
                           {step, As(factor, step.dtype())});
    }
  }

  Value& State(std::string_view name, DType dtype, const Dims& dims, double value) {
    return AddWeight(rewriter_.graph(), name, Tensor::FromDoubles(dtype, dims, std::array{value}),
                     {Flag::kTrue, Flag::kFalse, Flag::kTrue});
  }

  void Update(Term parameter, Term step) {
    const DType dtype = parameter.dtype();
    const std::string_view name = parameter.get()->name();
    Require(parameter.type().IsStatic() && (dtype == DType::kF32 || dtype == DType::kF64), name,
            " is ", parameter.type(), "; only f32 and f64 of known shapes are trained");
    const double given = options_.Float("decay");
    const double decay = given >= 0 ? given : kind_ == "adamw" ? 0.01 : 0;
    if (decay > 0 && kind_ != "adamw")
      step = emitter_.Call("sum", {emitter_.Call("scale", {parameter}, {{"scale", decay}}), step});
    Value*& rate = rates_[dtype == DType::kF64];
    if (!rate) rate = &State("learning_rate", dtype, {1}, options_.Float("lr"));

    OpSpec spec(kind_);
    spec.In("Grad", step.get()).In("LearningRate", rate);
    const auto tie = [&](std::string_view slot, Value& state) {
      spec.In(slot, &state).Out(absl::StrCat(slot, "Out"), state.home());
    };
    // The names are those of Paddle's own optimizers.
    const auto keep = [&](std::string_view slot, std::string_view suffix, const Dims& dims,
                          double start) {
      tie(slot, State(absl::StrCat(name, "_", suffix, "_0"), dtype, dims, start));
    };
    tie("Param", *parameter.get());
    if (kind_ == "momentum") {
      keep("Velocity", "velocity", parameter.dims(), 0);
      spec.Attr("mu", options_.Float("momentum"));
    } else if (kind_ != "sgd") {
      keep("Moment1", "moment1", parameter.dims(), 0);
      keep("Moment2", "moment2", parameter.dims(), 0);
      keep("Beta1Pow", "beta1_pow_acc", {1}, options_.Float("beta1"));
      keep("Beta2Pow", "beta2_pow_acc", {1}, options_.Float("beta2"));
      for (const char* attr : {"beta1", "beta2", "epsilon"}) spec.Attr(attr, options_.Float(attr));
    }
    if (kind_ == "adamw") spec.Attr("coeff", decay).Attr("with_decay", decay > 0);
    for (const SlotSchema& slot : spec.schema()->outputs) {
      if (std::ranges::count(spec.outputs, slot.name, &OpSpec::Output::name) == 0)
        spec.Out(slot.name, std::span<const OpSpec::Result>());
    }
    emitter_.Emit(std::move(spec));
  }

  Rewriter& rewriter_;
  AttrReader options_;
  std::string kind_;
  Op& end_;
  KnownValues known_;
  Emitter emitter_;
  std::array<Value*, 2> rates_{};  // In f32 and in f64.
};

absl::Status CheckOptions(AttrReader options) {
  const std::string_view kind = options.String("kind");
  OARLOCK_REQUIRE(llvm::is_contained({"sgd", "momentum", "adam", "adamw"}, kind),
                  "kind takes sgd, momentum, adam or adamw, not \"", kind, "\"");
  for (const char* name :
       {"lr", "clip-norm", "clip-value", "epsilon", "momentum", "beta1", "beta2"})
    OARLOCK_REQUIRE(std::isfinite(options.Float(name)) && options.Float(name) >= 0, name,
                    " must be a number from 0 up");
  for (const char* name : {"momentum", "beta1", "beta2"})
    OARLOCK_REQUIRE(options.Float(name) < 1, name, " must be below 1");
  OARLOCK_REQUIRE(std::isfinite(options.Float("decay")) &&
                      (options.Float("decay") >= 0 || options.Float("decay") == -1),
                  "decay must be a number from 0 up");
  return absl::OkStatus();
}

absl::Status AddOptimizer(PassContext& context) {
  OARLOCK_RETURN_IF_ERROR(CheckOptions(context.options()));
  Graph& graph = context.graph();
  Rewriter& rewriter = context.rewriter();
  const BackwardParts found = FindBackwardParts(graph);
  OARLOCK_REQUIRE(found.obstacle.empty(), "the gradients cannot be found: ", found.obstacle);
  std::vector<Gradient> gradients;
  if (!found.parts.empty()) gradients = found.parts.back().gradients;
  std::erase_if(gradients, [](const Gradient& each) {
    return each.of->kind() != ValueKind::kState || each.of->stop_gradient();
  });
  OARLOCK_REQUIRE(!gradients.empty(),
                  "no trainable parameter has a gradient; put `differentiate` first");
  const Parameters updated = UpdatedParameters(graph);
  llvm::DenseSet<const Value*> applied;
  std::vector<Op*> fetches;
  for (const auto [value, of] : gradients) {
    OARLOCK_REQUIRE(!updated.contains(of->home()), of->name(), " has an optimizer already");
    applied.insert(value);
    for (const Use& use : value->uses()) {
      if (use.user().Is("fetch")) fetches.push_back(&use.user());
    }
  }
  rewriter.Edit();
  OptimizerBuilder(context).Run(gradients);
  EraseFetches(rewriter, fetches);
  std::vector<Value*> outputs;
  for (const Use& use : graph.top().yield().Inputs(kOutputsSlot)) {
    if (!applied.contains(use.get())) outputs.push_back(use.get());
  }
  YieldState(rewriter, outputs);
  return absl::OkStatus();
}

}  // namespace

OARLOCK_PASSES {
  DefinePass("add-optimizer", "Applies the gradients of the parameters, with state in the weights")
      .Option("kind", "adam", "sgd, momentum, adam or adamw")
      .Option("lr", 0.001, "The learning rate, which becomes the weight learning_rate")
      .Option("clip-norm", 0.0, "Scales all gradients down to this norm together; 0 for none")
      .Option("clip-value", 0.0, "Clips each element of a gradient, before that; 0 for none")
      .Option("decay", -1.0, "L2 decay, or for adamw its own; -1 for 0.01 there, and 0 elsewhere")
      .Option("momentum", 0.9, "For momentum")
      .Option("beta1", 0.9, "For adam and adamw")
      .Option("beta2", 0.999, "For adam and adamw")
      .Option("epsilon", 1e-8, "For adam and adamw")
      .SharesName()
      .KeepsGradients()
      .IsEdit()
      .Run(AddOptimizer);
}

}  // namespace oarlock
