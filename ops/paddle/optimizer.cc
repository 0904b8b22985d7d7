// Optimizers, and the ops that prepare gradients for them.
#include <algorithm>

#include "absl/strings/str_split.h"
#include "ops/paddle/elementwise.h"

namespace oarlock::elementwise {
namespace {

using enum AttrKind;

constexpr std::string_view kNumbers =
    "LearningRate Beta1Pow Beta2Pow SkipUpdate Beta1Tensor Beta2Tensor EpsilonTensor GradScale";

absl::Status CheckGradient(Type gradient, Type param) {
  if (gradient.kind() == TypeKind::kSelectedRows) {
    OARLOCK_REQUIRE(gradient.rank() >= 1 && param.rank() >= 1 &&
                        MayEqual(Product(gradient.dims(), 1, gradient.rank()),
                                 Product(param.dims(), 1, param.rank())),
                    "Grad is ", gradient, ", but Param is ", param);
  } else {
    OARLOCK_REQUIRE(gradient.dense() && MayEqual(gradient.size(), param.size()), "Grad is ",
                    gradient, ", but Param is ", param);
  }
  return absl::OkStatus();
}

// Each input NAME that has an output NAMEOut is state, with a tensor for each parameter.
absl::Status InferUpdate(ShapeContext& op) {
  const std::vector<Type> params = op.Inputs("Param");
  OARLOCK_RETURN_IF_ERROR(RequireFloat(op, "Param"));
  OARLOCK_RETURN_IF_ERROR(RequireDense(op, kNumbers));
  OARLOCK_RETURN_IF_ERROR(RequireElements(op, kNumbers, 1));
  for (int i = 0; i < std::ssize(params); ++i) {
    OARLOCK_RETURN_IF_ERROR(CheckGradient(op.Input("Grad", i), params[i]));
  }
  for (const SlotPair& pair : FindSchema(op.type())->tied) {
    const std::string_view slot = pair.input.str();
    const std::vector<Type> states = op.Inputs(slot);
    OARLOCK_REQUIRE(states.empty() || states.size() == params.size(), slot, " has ", states.size(),
                    " tensors for ", params.size(), " parameters");
    for (int i = 0; i < std::ssize(states); ++i) {
      if (!states[i]) continue;
      OARLOCK_REQUIRE(states[i].dense() &&
                          (slot.ends_with("Pow") || MayEqual(states[i].size(), params[i].size())),
                      slot, " is ", states[i], ", but Param is ", params[i]);
      op.Set(pair.output.str(), i, states[i]);
    }
  }
  return absl::OkStatus();
}

// `inputs` is in Paddle's order; `state` names those that are updated.
Schema& DefineUpdate(std::string_view type, std::string_view inputs, std::string_view state) {
  Schema& schema = Define(type).In(inputs).AnyKind().Infer(InferUpdate).Is(Role::kOptimizer);
  schema.Mark("Param", SlotRole::kParameter)
      .Mark("Grad", SlotRole::kGradient)
      .Mark("LearningRate", SlotRole::kRate);
  for (std::string_view slot : absl::StrSplit(state, ' ')) {
    const std::string output = absl::StrCat(slot, "Out");
    schema.Out(schema.FindInput(slot)->list ? output + "*" : output);
    schema.Tied(slot, output).InPlace(slot, output);
  }
  return schema.Attr("multi_precision", false).Unwritten("MasterParamOut", [](const OpView& op) {
    return !op.Bool("multi_precision") || !op.Has("MasterParam");
  });
}

Schema& WithBetas(Schema& schema, double epsilon) {
  return schema.Attr("beta1", 0.9).Attr("beta2", 0.999).Attr("epsilon", epsilon);
}

Schema& WithAdamAttrs(Schema& schema) {
  return WithBetas(schema, 1e-8)
      .Attr("use_global_beta_pow", false)
      .Unwritten("Beta1PowOut Beta2PowOut",
                 [](const OpView& op) { return op.Bool("use_global_beta_pow"); })
      .Unwritten("Moment2MaxOut", [](const OpView& op) { return !op.Bool("amsgrad"); });
}

Schema& WithMomentumAttrs(Schema& schema) {
  return schema.RequiredAttr("mu", kFloat).Attr("use_nesterov", false).Attr("rescale_grad", 1.0);
}

absl::Status InferEach(ShapeContext& op) {
  OARLOCK_RETURN_IF_ERROR(RequireFloat(op, "X"));
  OARLOCK_REQUIRE(op.OutputCount("Out") == op.InputCount("X"), "X and Out differ in length");
  for (int i = 0; i < op.InputCount("X"); ++i) op.Set("Out", i, op.Input("X", i));
  return absl::OkStatus();
}

absl::Status InferUnscale(ShapeContext& op) {
  op.Set("FoundInfinite", Type(DType::kBool, {1}));
  OARLOCK_RETURN_IF_ERROR(RequireElements(op, "Scale", 1));
  return InferEach(op);
}

absl::Status InferLossScaling(ShapeContext& op) {
  op.Set("LossScaling", op.Input("PrevLossScaling"));
  op.Set("OutGoodSteps", op.Input("InGoodSteps"));
  op.Set("OutBadSteps", op.Input("InBadSteps"));
  OARLOCK_RETURN_IF_ERROR(
      RequireElements(op, "FoundInfinite PrevLossScaling InGoodSteps InBadSteps StopUpdate", 1));
  return InferEach(op);
}

}  // namespace

OARLOCK_SCHEMAS {
  DefineUpdate("sgd", "Param LearningRate Grad MasterParam?", "Param MasterParam");

  constexpr std::string_view kMomentumState = "Param Velocity MasterParam";
  WithMomentumAttrs(
      DefineUpdate("momentum", "Param Grad Velocity LearningRate MasterParam?", kMomentumState))
      .Attr("regularization_method", "")
      .Attr("regularization_coeff", 0.0);
  WithMomentumAttrs(DefineUpdate("merged_momentum",
                                 "Param* Grad* Velocity* LearningRate* MasterParam*",
                                 kMomentumState))
      .Attr("regularization_method", kStrings)
      .Attr("regularization_coeff", kFloats);

  // Moment2Max and the attribute `amsgrad` are from Paddle 3.
  constexpr std::string_view kAdamState =
      "Param Moment1 Moment2 Moment2Max Beta1Pow Beta2Pow MasterParam";
  WithAdamAttrs(
      DefineUpdate("adam",
                   "Param Grad LearningRate Moment1 Moment2 Moment2Max? Beta1Pow Beta2Pow "
                   "MasterParam? SkipUpdate? Beta1Tensor? Beta2Tensor? EpsilonTensor?",
                   kAdamState))
      .Attr("lazy_mode", false)
      .Attr("min_row_size_to_use_multithread", int64_t{1000});
  DefineLike("adamw", "adam").Attr("lr_ratio", 1.0).Attr("coeff", 0.01).Attr("with_decay", false);
  WithAdamAttrs(DefineUpdate(
      "merged_adam",
      "Param* Grad* LearningRate* Moment1* Moment2* Moment2Max* Beta1Pow* Beta2Pow* MasterParam*",
      kAdamState));

  WithBetas(
      DefineUpdate(
          "lamb",
          "Param Grad LearningRate Moment1 Moment2 Beta1Pow Beta2Pow MasterParam? SkipUpdate?",
          "Param Moment1 Moment2 Beta1Pow Beta2Pow MasterParam"),
      1e-6)
      .RequiredAttr("weight_decay", kFloat)
      .Attr("always_adapt", false);
  WithBetas(DefineUpdate("adamax", "Param Grad LearningRate Moment InfNorm Beta1Pow MasterParam?",
                         "Param Moment InfNorm MasterParam"),
            1e-8);
  DefineUpdate("adagrad", "Param Grad Moment LearningRate MasterParam?", "Param Moment MasterParam")
      .Attr("epsilon", 1e-6);
  DefineUpdate("adadelta", "Param Grad AvgSquaredGrad AvgSquaredUpdate LearningRate? MasterParam?",
               "Param AvgSquaredGrad AvgSquaredUpdate MasterParam")
      .Attr("rho", 0.95)
      .Attr("epsilon", 1e-6);
  DefineUpdate("rmsprop", "Param MeanSquare Grad Moment LearningRate MeanGrad? MasterParam?",
               "Param Moment MeanSquare MeanGrad MasterParam")
      .Attr("epsilon", 1e-10)
      .Attr("decay", 0.9)
      .Attr("momentum", 0.0)
      .Attr("centered", false)
      .Unwritten("MeanGradOut", [](const OpView& op) { return !op.Bool("centered"); });

  // These multiply the gradient by GradScale first.
  for (const char* type : {"sgd", "momentum", "adam", "adamw"}) {
    DefineLike(absl::StrCat("scaled_", type), type).In("GradScale").Is(Trait::kOarlockOnly);
  }

  Define("clip_by_norm")
      .In("X")
      .Out("Out")
      .RequiredAttr("max_norm", kFloat)
      .Infer(SameType("X", "Out"))
      .InPlace("X", "Out");
  Define("check_finite_and_unscale")
      .In("X* Scale")
      .Out("Out* FoundInfinite")
      .Infer(InferUnscale)
      .InPlace("X", "Out");
  Define("update_loss_scaling")
      .In("X* FoundInfinite PrevLossScaling InGoodSteps InBadSteps StopUpdate?")
      .Out("Out* LossScaling OutGoodSteps OutBadSteps")
      .RequiredAttr("incr_every_n_steps", kInt)
      .RequiredAttr("decr_every_n_nan_or_inf", kInt)
      .RequiredAttr("incr_ratio", kFloat)
      .RequiredAttr("decr_ratio", kFloat)
      .Attr("stop_update", false)
      .Infer(InferLossScaling)
      .Tied("X", "Out")
      .Tied("PrevLossScaling", "LossScaling")
      .Tied("InGoodSteps", "OutGoodSteps")
      .Tied("InBadSteps", "OutBadSteps")
      .InPlace("X", "Out")
      .InPlace("PrevLossScaling", "LossScaling")
      .InPlace("InGoodSteps", "OutGoodSteps")
      .InPlace("InBadSteps", "OutBadSteps");
}

}  // namespace oarlock::elementwise
