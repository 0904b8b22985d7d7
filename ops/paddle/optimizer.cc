// Optimizers. A body takes a dense gradient; kernels spread a sparse one over zeros first.
#include "ops/paddle/optimizer.h"

#include <algorithm>

#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "ir/graph.h"
#include "ops/paddle/training.h"

namespace oarlock::elementwise {
namespace {

using enum AttrKind;

constexpr std::string_view kSingles =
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

// Each tied input is state, with a tensor for each parameter.
absl::Status InferUpdate(ShapeContext& op) {
  const std::vector<Type> params = op.Inputs("Param");
  OARLOCK_RETURN_IF_ERROR(RequireDense(op, kSingles));
  OARLOCK_RETURN_IF_ERROR(RequireElements(op, kSingles, 1));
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

// The update of one of the op's parameters, in that parameter's shape and in at least f32.
struct Update {
  Update(BodyContext& body, int position)
      : op(body), index(position), dtype(AtLeastF32(op.In("Param", index).dtype())) {
    mastered = op.Has("MasterParam", index) && op.HasOutput("MasterParamOut", index) &&
               op.Bool("multi_precision");
    param = State(mastered ? "MasterParam" : "Param");
    gradient = op.Has("GradScale") ? State("Grad") * Number("GradScale") : State("Grad");
    rate = op.InputCount("LearningRate") > 0 ? Number("LearningRate") : Full(op, 1, dtype);
  }

  Term State(std::string_view slot) const {
    return Reshape(Convert(op.In(slot, index), dtype), ShapeOf(op.In("Param", index)));
  }
  Term Number(std::string_view slot) const {
    return Reshape(Convert(op.In(slot, op.InputCount(slot) == 1 ? 0 : index), dtype), {});
  }

  // Returns `value`.
  Term Set(std::string_view slot, Term value) const {
    const Term old = op.In(slot, index);
    Term next = Reshape(Convert(value, old.dtype()), ShapeOf(old));
    if (op.Has("SkipUpdate")) next = Select(Number("SkipUpdate") != 0, old, next);
    for (const SlotPair& pair : op.op().schema()->tied) {
      if (pair.input == slot) op.Set(pair.output.str(), index, next);
    }
    if (mastered && slot == "Param") Set("MasterParam", value);
    return value;
  }
  Term Average(std::string_view slot, Term decay, Term x) const {
    return Set(slot, State(slot) * decay + x * (1 - decay));
  }
  Term Average(std::string_view slot, std::string_view decay, Term x) const {
    return Average(slot, NumberFrom(op, dtype, decay), x);
  }

  BodyContext& op;
  int index;
  DType dtype;
  bool mastered;  // A wider copy of the parameter is what counts.
  Term param;
  Term gradient;
  Term rate;
};

void Sgd(const Update& u) { u.Set("Param", u.param - u.rate * u.gradient); }

void Momentum(const Update& u) {
  const std::vector<std::string> methods = u.op.Strings("regularization_method");
  const std::vector<double> decays = u.op.Floats("regularization_coeff");
  const bool decayed =
      u.index < std::min(std::ssize(methods), std::ssize(decays)) && methods[u.index] == "l2_decay";
  Term gradient = u.gradient * u.op.Float("rescale_grad");
  if (decayed) gradient = gradient + u.param * decays[u.index];
  const double mu = u.op.Float("mu");
  const Term velocity = u.Set("Velocity", u.State("Velocity") * mu + gradient);
  const Term direction = u.op.Bool("use_nesterov") ? velocity * mu + gradient : velocity;
  u.Set("Param", u.param - u.rate * direction);
}

void LarsMomentum(const Update& u) {
  const std::vector<double> decays = u.op.Floats("lars_weight_decay");
  Require(decays.size() == 1 || u.index < std::ssize(decays),
          "lars_weight_decay needs one number, or one for each parameter");
  const double decay = decays[decays.size() == 1 ? 0 : u.index];
  const Term gradient = u.gradient * u.op.Float("rescale_grad");
  const Term size = EuclideanNorm(u.param);
  const Term slope = EuclideanNorm(gradient);
  const Term trust =
      size * u.op.Float("lars_coeff") / (slope + size * decay + u.op.Float("epsilon"));
  const Term rate = decay > 0 ? u.rate * Select((size > 0) & (slope > 0), trust, 1) : u.rate;
  const Term step = u.State("Velocity") * u.op.Float("mu") + rate * (gradient + u.param * decay);
  u.Set("Param", u.param - u.Set("Velocity", step));
}

// Advances the moments and the powers of beta, and returns the direction of the step.
Term AdamDirection(const Update& u, bool amsgrad) {
  const Term beta1 = NumberFrom(u.op, u.dtype, "beta1", "Beta1Tensor");
  const Term beta2 = NumberFrom(u.op, u.dtype, "beta2", "Beta2Tensor");
  u.Set("Beta1Pow", u.Number("Beta1Pow") * beta1);
  u.Set("Beta2Pow", u.Number("Beta2Pow") * beta2);
  const Term first = u.Average("Moment1", beta1, u.gradient);
  Term second = u.Average("Moment2", beta2, Square(u.gradient));
  if (amsgrad) second = u.Set("Moment2Max", Max(second, u.State("Moment2Max")));
  const Term epsilon = NumberFrom(u.op, u.dtype, "epsilon", "EpsilonTensor");
  return first / (1 - u.Number("Beta1Pow")) / (Sqrt(second / (1 - u.Number("Beta2Pow"))) + epsilon);
}

void Adam(const Update& u) {
  u.Set("Param", u.param - u.rate * AdamDirection(u, u.op.Bool("amsgrad")));
}

void AdamW(const Update& u) {
  Term direction = AdamDirection(u, u.op.Bool("amsgrad"));
  const double decay = u.op.Bool("with_decay") ? OwnNumber(u.op, "coeff", u.index) : 0;
  if (decay != 0) direction = direction + u.param * decay;
  u.Set("Param", u.param - u.rate * OwnNumber(u.op, "lr_ratio", u.index) * direction);
}

void Lamb(const Update& u) {
  const double decay = u.op.Float("weight_decay");
  const Term direction = AdamDirection(u, false) + u.param * decay;
  const Term size = EuclideanNorm(u.param);
  const Term length = EuclideanNorm(direction);
  const Term trust = Select((size > 0) & (length > 0), size / length, 1);
  const bool adapts = decay > 0 || u.op.Bool("always_adapt");
  u.Set("Param", u.param - (adapts ? u.rate * trust : u.rate) * direction);
}

void Adamax(const Update& u) {
  const Term decayed = u.State("InfNorm") * u.op.Float("beta2") + u.op.Float("epsilon");
  const Term norm = u.Set("InfNorm", Max(decayed, Abs(u.gradient)));
  const Term moment = u.Average("Moment", "beta1", u.gradient);
  u.Set("Param", u.param - u.rate / (1 - u.Number("Beta1Pow")) * (moment / norm));
}

void DescendOverRoot(const Update& u, Term squares) {
  u.Set("Param", u.param - u.rate * (u.gradient / (Sqrt(squares) + u.op.Float("epsilon"))));
}

void Adagrad(const Update& u) {
  DescendOverRoot(u, u.Set("Moment", u.State("Moment") + Square(u.gradient)));
}

void DecayedAdagrad(const Update& u) {
  DescendOverRoot(u, u.Average("Moment", "decay", Square(u.gradient)));
}

void Adadelta(const Update& u) {
  const double epsilon = u.op.Float("epsilon");
  const Term squares = u.Average("AvgSquaredGrad", "rho", Square(u.gradient));
  const Term step =
      Sqrt((u.State("AvgSquaredUpdate") + epsilon) / (squares + epsilon)) * u.gradient;
  u.Average("AvgSquaredUpdate", "rho", Square(step));
  u.Set("Param", u.param - u.rate * step);
}

void RmsProp(const Update& u) {
  Term spread = u.Average("MeanSquare", "decay", Square(u.gradient));
  if (u.op.Bool("centered")) spread = spread - Square(u.Average("MeanGrad", "decay", u.gradient));
  const Term step = u.rate * (u.gradient / Sqrt(spread + u.op.Float("epsilon")));
  u.Set("Param", u.param - u.Set("Moment", u.State("Moment") * u.op.Float("momentum") + step));
}

// Moves x towards 0 by `amount`, but not past it.
Term Shrunk(Term x, Term amount) { return x - Clamp(x, -amount, amount); }

void ProximalGd(const Update& u) {
  const Term shrunk = Shrunk(u.param - u.rate * u.gradient, Max(u.rate * u.op.Float("l1"), 0));
  u.Set("Param", shrunk / (1 + u.rate * u.op.Float("l2")));
}

// Follow the regularised leader. The small numbers keep 0 / 0 away.
void Ftrl(const Update& u) {
  const auto weight = [&](Term squares) { return Pow(squares, -u.op.Float("lr_power")) / u.rate; };
  const Term before = u.State("SquaredAccumulator");
  const Term after = u.Set("SquaredAccumulator", before + Square(u.gradient));
  const Term pull = u.gradient - (weight(after) - weight(before)) * u.param;
  const Term linear = u.Set("LinearAccumulator", u.State("LinearAccumulator") + pull);
  const Term shrunk = Shrunk(-linear, Full(u.op, u.op.Float("l1") + 1e-10, u.dtype));
  u.Set("Param", shrunk / (weight(after) + 2 * (u.op.Float("l2") + 1e-10)));
}

// `inputs` is in Paddle's order. `state` names those that are updated: NAME is written to NAMEOut,
// and NAME>OTHER to OTHER.
Schema& DefineUpdate(std::string_view type, std::string_view inputs, std::string_view state,
                     void (*rule)(const Update&)) {
  Schema& schema = Define(type).In(inputs).AnyKind().Infer(InferUpdate).Is(Role::kOptimizer);
  schema.Takes("Param", kReals)
      .Mark("Param", SlotRole::kParameter)
      .Mark("Grad", SlotRole::kGradient)
      .Mark("LearningRate", SlotRole::kRate);
  for (std::string_view word : absl::StrSplit(state, ' ')) {
    auto [slot, output] = std::pair<std::string, std::string>(absl::StrSplit(word, '>'));
    if (output.empty()) output = slot + "Out";
    schema.Out(schema.FindInput(slot)->list ? output + "*" : output);
    schema.Tied(slot, output).InPlace(slot, output);
  }
  if (schema.FindInput("MasterParam")) {
    schema.Attr("multi_precision", false).Unwritten("MasterParamOut", [](const OpView& op) {
      return !op.Bool("multi_precision") || !op.Has("MasterParam");
    });
  }
  return schema.Body([rule](BodyContext& op) {
    for (int i = 0; i < op.InputCount("Param"); ++i) rule(Update(op, i));
  });
}

Schema& WithBetas(Schema& schema, double epsilon) {
  return schema.Attr("beta1", 0.9).Attr("beta2", 0.999).Attr("epsilon", epsilon);
}

// Moment2Max and the attribute `amsgrad` are from Paddle 3.
Schema& DefineAdam(std::string_view type, std::string_view inputs, void (*rule)(const Update&)) {
  constexpr std::string_view kState =
      "Param Moment1 Moment2 Moment2Max Beta1Pow Beta2Pow MasterParam";
  return WithBetas(DefineUpdate(type, inputs, kState, rule), 1e-8)
      .Attr("use_global_beta_pow", false)
      .OptionalAttr("amsgrad", kBool)
      .Unwritten("Beta1PowOut Beta2PowOut",
                 [](const OpView& op) { return op.Bool("use_global_beta_pow"); })
      .Unwritten("Moment2MaxOut", [](const OpView& op) { return !op.Bool("amsgrad"); });
}

Schema& DefineMomentum(std::string_view type, bool lists, void (*rule)(const Update&)) {
  const char* inputs = lists ? "Param* Grad* Velocity* LearningRate* MasterParam*"
                             : "Param Grad Velocity LearningRate MasterParam?";
  return DefineUpdate(type, inputs, "Param Velocity MasterParam", rule)
      .RequiredAttr("mu", kFloat)
      .Attr("rescale_grad", 1.0);
}

// The optimizer `type` for lists of parameters, with one GradScale for all.
void DefineJoint(std::string_view type) {
  Schema& schema = DefineLike(absl::StrCat("joint_", type), type).Is(Trait::kOarlockOnly);
  for (SlotSchema& slot : schema.inputs) slot.list = IsPerParameter(schema, slot.name);
  for (SlotSchema& slot : schema.outputs) slot.list = true;
  schema.In("GradScale?");
  for (Attr& attr : schema.defaults) {
    if (!llvm::is_contained(kPerParameterAttrs, attr.name.str())) continue;
    attr.value = attr.name == "regularization_method" ? kStrings : kFloats;
  }
}

}  // namespace

const Schema* JointSchemaOf(const Op& op) {
  return FindSchema(absl::StrCat("joint_", absl::StripPrefix(op.type().str(), "scaled_")));
}

bool IsEntryOfJoint(const Op& op, const Op& joint, int index) {
  if (!op.schema() || !joint.schema() || joint.schema() != JointSchemaOf(op)) return false;
  const auto same_input = [&](const SlotSchema& slot) {
    return op.Input(slot.name.str()) == joint.Input(slot.name.str(), slot.list ? index : 0);
  };
  const auto coefficient = [](const Op& update, double coeff) {
    return update.attrs().Bool("with_decay") ? coeff : 0;
  };
  const auto same_attr = [&](const Attr& declared) {
    const std::string_view name = declared.name.str();
    const AttrValue& own = *op.attrs().Find(name);
    const AttrValue& all = *joint.attrs().Find(name);
    if (!llvm::is_contained(kPerParameterAttrs, name)) return name == "with_decay" || own == all;
    if (name == "regularization_method")
      return index < std::ssize(all.strings) && own.strings[0] == all.strings[index];
    return index < std::ssize(all.floats) &&
           (name == "coeff"
                ? coefficient(op, own.floats[0]) == coefficient(joint, all.floats[index])
                : own.floats[0] == all.floats[index]);
  };
  return std::ranges::all_of(joint.schema()->inputs, same_input) &&
         std::ranges::all_of(joint.schema()->defaults, same_attr);
}

OARLOCK_SCHEMAS {
  DefineUpdate("sgd", "Param LearningRate Grad MasterParam?", "Param MasterParam", Sgd);

  DefineMomentum("momentum", false, Momentum)
      .Attr("use_nesterov", false)
      .Attr("regularization_method", "")
      .Attr("regularization_coeff", 0.0);
  DefineMomentum("merged_momentum", true, Momentum)
      .Attr("use_nesterov", false)
      .Attr("regularization_method", kStrings)
      .Attr("regularization_coeff", kFloats);
  DefineMomentum("lars_momentum", true, LarsMomentum)
      .Attr("lars_coeff", 0.001)
      .Attr("lars_weight_decay", std::vector{0.0005})
      .Attr("epsilon", 0.0);

  for (const auto& [type, rule] : {std::pair("adam", Adam), {"adamw", AdamW}}) {
    Schema& schema = DefineAdam(type,
                                "Param Grad LearningRate Moment1 Moment2 Moment2Max? Beta1Pow "
                                "Beta2Pow MasterParam? SkipUpdate? Beta1Tensor? Beta2Tensor? "
                                "EpsilonTensor?",
                                rule);
    schema.Attr("lazy_mode", false).Attr("min_row_size_to_use_multithread", int64_t{1000});
    if (rule == AdamW) schema.Attr("lr_ratio", 1.0).Attr("coeff", 0.01).Attr("with_decay", false);
  }
  DefineAdam(
      "merged_adam",
      "Param* Grad* LearningRate* Moment1* Moment2* Moment2Max* Beta1Pow* Beta2Pow* MasterParam*",
      Adam);

  WithBetas(
      DefineUpdate(
          "lamb",
          "Param Grad LearningRate Moment1 Moment2 Beta1Pow Beta2Pow MasterParam? SkipUpdate?",
          "Param Moment1 Moment2 Beta1Pow Beta2Pow MasterParam", Lamb),
      1e-6)
      .RequiredAttr("weight_decay", kFloat)
      .Attr("always_adapt", false);
  WithBetas(DefineUpdate("adamax", "Param Grad LearningRate Moment InfNorm Beta1Pow MasterParam?",
                         "Param Moment InfNorm MasterParam", Adamax),
            1e-8);
  DefineUpdate("adagrad", "Param Grad Moment LearningRate MasterParam?", "Param Moment MasterParam",
               Adagrad)
      .Attr("epsilon", 1e-6);
  DefineUpdate("decayed_adagrad", "Param Grad Moment LearningRate", "Param Moment", DecayedAdagrad)
      .Attr("decay", 0.95)
      .Attr("epsilon", 1e-6);
  DefineUpdate("adadelta", "Param Grad AvgSquaredGrad AvgSquaredUpdate LearningRate? MasterParam?",
               "Param AvgSquaredGrad AvgSquaredUpdate MasterParam", Adadelta)
      .Attr("rho", 0.95)
      .Attr("epsilon", 1e-6);
  DefineUpdate("rmsprop", "Param MeanSquare Grad Moment LearningRate MeanGrad? MasterParam?",
               "Param Moment MeanSquare MeanGrad MasterParam", RmsProp)
      .Attr("epsilon", 1e-10)
      .Attr("decay", 0.9)
      .Attr("momentum", 0.0)
      .Attr("centered", false)
      .Unwritten("MeanGradOut", [](const OpView& op) { return !op.Bool("centered"); });
  DefineUpdate("proximal_gd", "Param Grad LearningRate", "Param", ProximalGd)
      .Attr("l1", 0.0)
      .Attr("l2", 0.0);
  DefineUpdate("ftrl", "Param SquaredAccumulator LinearAccumulator Grad LearningRate",
               "Param SquaredAccumulator>SquaredAccumOut LinearAccumulator>LinearAccumOut", Ftrl)
      .Attr("l1", 0.0)
      .Attr("l2", 0.0)
      .Attr("lr_power", -0.5);

  // These multiply the gradient by GradScale first.
  for (const char* type : {"sgd", "momentum", "adam", "adamw"}) {
    DefineLike(absl::StrCat("scaled_", type), type).In("GradScale").Is(Trait::kOarlockOnly);
    DefineJoint(type);
  }
}

}  // namespace oarlock::elementwise
