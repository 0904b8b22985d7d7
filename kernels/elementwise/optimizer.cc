// Optimizers. Each update is one pass over a parameter, its gradient and its state.
#include <algorithm>

#include "ir/schema.h"
#include "kernels/cpu/elementwise/loops.h"
#include "kernels/elementwise/builder.h"
#include "kernels/elementwise/selected_rows.h"

namespace oarlock::elementwise {
namespace {

Term Sqrt(Term x) { return Apply("sqrt", {x}); }
Term Descend(Term param, Term rate, Term direction) {
  return Apply("descend", {param, rate, direction});
}
Term OverRoot(Term x, Term square, Term epsilon) {
  return Apply("over_root", {x, square, epsilon});
}
Term Average(Term mean, Term decay, Term x) {
  return Apply("weighted_sum", {mean, decay, x, 1 - decay});
}
Term AverageSquare(Term mean, Term decay, Term x) {
  return Apply("mean_square", {mean, decay, x, 1 - decay});
}

// The update of one of the op's parameters.
class Update {
 public:
  Update(KernelSetup& setup, KernelBuilder& kernel, int index)
      : setup(setup), kernel(kernel), index(index) {}

  // Starts a chain over the parameter. A sparse gradient is first spread over a table of zeros.
  absl::Status Start() {
    const Operand gradient = setup.In("Grad", index);
    gradient_ = gradient;
    kernel.Over(dims());
    if (!IsSparse(gradient.type)) return absl::OkStatus();
    gradient_ = kernel.Temporary(dims());
    kernel.Out(gradient_, 0);
    OARLOCK_ASSIGN_OR_RETURN(Kernel spread, AddRows(gradient, gradient_));
    kernel.Then(std::move(spread));
    if (setup.Bool("lazy_mode")) MarkRows(gradient);
    return absl::OkStatus();
  }

  const Dims& dims() const { return setup.Input("Param", index).dims(); }
  Term State(std::string_view slot) { return kernel.In(slot, index); }
  Term Number(std::string_view slot) {
    return kernel.In(Place(setup.In(slot, setup.InputCount(slot) == 1 ? 0 : index)).As({}));
  }
  Term param() { return State(setup.Out("MasterParamOut", index) ? "MasterParam" : "Param"); }
  Term gradient() {
    return setup.Has("GradScale") ? kernel.In(gradient_) * Number("GradScale")
                                  : kernel.In(gradient_);
  }
  Term rate() { return Number("LearningRate"); }

  void Set(std::string_view slot, Term value, std::optional<Term> untouched = std::nullopt) {
    if (touched_) value = Where(kernel.In(touched_), value, untouched ? *untouched : State(slot));
    kernel.Out(setup.Out(absl::StrCat(slot, "Out"), index), value);
    if (slot == "Param") kernel.Out(setup.Out("MasterParamOut", index), value);
  }

  void AdvancePowers() {
    kernel.Over({});
    kernel.Out(setup.Out("Beta1PowOut", index),
               Number("Beta1Pow") * kernel.Number("beta1", "Beta1Tensor"));
    kernel.Out(setup.Out("Beta2PowOut", index),
               Number("Beta2Pow") * kernel.Number("beta2", "Beta2Tensor"));
  }

  KernelSetup& setup;
  KernelBuilder& kernel;
  const int index;

 private:
  // The ids have been checked.
  void MarkRows(const Operand& gradient) {
    Dims per_row(dims().size(), 1);
    per_row[0] = dims()[0];
    touched_ = kernel.Temporary(per_row, DType::kBool);
    kernel.Then([gradient, touched = touched_](KernelArgs& args) {
      std::fill_n(touched.Data<bool>(args), touched.size, false);
      for (int64_t id : args.rows(gradient)->ids) touched.Data<bool>(args)[id] = true;
      return absl::OkStatus();
    });
  }

  Place gradient_;
  Place touched_;  // In lazy mode, the rows that have a gradient.
};

void Sgd(Update& op) { op.Set("Param", Descend(op.param(), op.rate(), op.gradient())); }

void Momentum(Update& op) {
  const std::vector<std::string> methods = op.setup.Strings("regularization_method");
  const std::vector<double> decays = op.setup.Floats("regularization_coeff");
  const Term param = op.param();
  Term gradient = op.gradient();
  if (const double factor = op.setup.Float("rescale_grad"); factor != 1)
    gradient = gradient * factor;
  if (op.index < std::min(std::ssize(methods), std::ssize(decays)) &&
      methods[op.index] == "l2_decay") {
    gradient = Apply("scale", {param, decays[op.index], gradient});
  }
  const Term mu = op.kernel.Number("mu");
  const Term velocity = Apply("scale", {op.State("Velocity"), mu, gradient});
  const Term direction =
      op.setup.Bool("use_nesterov") ? Apply("scale", {velocity, mu, gradient}) : velocity;
  op.Set("Velocity", velocity);
  op.Set("Param", Descend(param, op.rate(), direction));
}

void Adam(Update& op) {
  const Term gradient = op.gradient();
  const Term first =
      Average(op.State("Moment1"), op.kernel.Number("beta1", "Beta1Tensor"), gradient);
  Term second =
      AverageSquare(op.State("Moment2"), op.kernel.Number("beta2", "Beta2Tensor"), gradient);
  op.Set("Moment1", first);
  op.Set("Moment2", second);
  if (op.setup.Bool("amsgrad")) {
    second = Apply("max", {second, op.State("Moment2Max")});
    op.Set("Moment2Max", second);
  }
  const Term correction = Sqrt(1 - op.Number("Beta2Pow"));
  const Term rate = op.setup.Find("lr_ratio") ? op.rate() * op.setup.Float("lr_ratio") : op.rate();
  const Term direction =
      OverRoot(first, second, op.kernel.Number("epsilon", "EpsilonTensor") * correction);
  Term param = op.param();
  if (op.setup.Bool("with_decay")) param = Descend(param, rate * op.setup.Float("coeff"), param);
  op.Set("Param", Descend(param, rate * correction / (1 - op.Number("Beta1Pow")), direction),
         param);
  op.AdvancePowers();
}

void Lamb(Update& op) {
  KernelBuilder& kernel = op.kernel;
  const Term gradient = op.gradient();
  const Term first = Average(op.State("Moment1"), kernel.Number("beta1"), gradient);
  const Term second = AverageSquare(op.State("Moment2"), kernel.Number("beta2"), gradient);
  op.Set("Moment1", first);
  op.Set("Moment2", second);
  const double decay = op.setup.Float("weight_decay");
  const Term step = OverRoot(first / (1 - op.Number("Beta1Pow")),
                             second / (1 - op.Number("Beta2Pow")), kernel.Number("epsilon")) +
                    op.param() * decay;
  const Place direction = kernel.Temporary(op.dims());
  const Place param_squares = kernel.Temporary({});
  const Place step_squares = kernel.Temporary({});
  kernel.Out(direction, step);
  kernel.Reduce(param_squares, Apply("square", {op.param()}));
  kernel.Reduce(step_squares, Apply("square", {step}));

  kernel.Over(op.dims());
  Term rate = op.rate();
  if (decay > 0 || op.setup.Bool("always_adapt")) {
    const Term above = Sqrt(kernel.In(param_squares));
    const Term below = Sqrt(kernel.In(step_squares));
    rate = rate * Where((above > 0) * (below > 0), above / below, 1);
  }
  op.Set("Param", Descend(op.param(), rate, kernel.In(direction)));
  op.AdvancePowers();
}

void Adamax(Update& op) {
  const Term gradient = op.gradient();
  const Term moment = Average(op.State("Moment"), op.kernel.Number("beta1"), gradient);
  const Term decayed =
      Apply("scale", {op.State("InfNorm"), op.setup.Float("beta2"), op.setup.Float("epsilon")});
  const Term norm = Apply("max", {decayed, Apply("abs", {gradient})});
  op.Set("Moment", moment);
  op.Set("InfNorm", norm);
  op.Set("Param", Descend(op.param(), op.rate() / (1 - op.Number("Beta1Pow")), moment / norm));
}

void Adagrad(Update& op) {
  const Term gradient = op.gradient();
  const Term moment = Apply("scale", {gradient, gradient, op.State("Moment")});
  op.Set("Moment", moment);
  op.Set("Param",
         Descend(op.param(), op.rate(), OverRoot(gradient, moment, op.setup.Float("epsilon"))));
}

void Adadelta(Update& op) {
  const Term rho = op.kernel.Number("rho");
  const double epsilon = op.setup.Float("epsilon");
  const Term gradient = op.gradient();
  const Term steps = op.State("AvgSquaredUpdate");
  const Term gradients = AverageSquare(op.State("AvgSquaredGrad"), rho, gradient);
  const Term step = Sqrt((steps + epsilon) / (gradients + epsilon)) * gradient;
  op.Set("AvgSquaredGrad", gradients);
  op.Set("AvgSquaredUpdate", AverageSquare(steps, rho, step));
  op.Set("Param", Descend(op.param(), op.setup.Has("LearningRate") ? op.rate() : 1, step));
}

void RmsProp(Update& op) {
  const Term decay = op.kernel.Number("decay");
  const Term gradient = op.gradient();
  Term spread = AverageSquare(op.State("MeanSquare"), decay, gradient);
  op.Set("MeanSquare", spread);
  if (op.setup.Bool("centered")) {
    const Term mean = Average(op.State("MeanGrad"), decay, gradient);
    op.Set("MeanGrad", mean);
    spread = spread - mean * mean;
  }
  const Term moment =
      Apply("weighted_sum", {op.State("Moment"), op.setup.Float("momentum"),
                             gradient / Sqrt(spread + op.setup.Float("epsilon")), op.rate()});
  op.Set("Moment", moment);
  op.Set("Param", op.param() - moment);
}

// Touches only the rows that have a gradient.
absl::StatusOr<Kernel> PrepareSparseSgd(KernelSetup& setup) {
  KernelBuilder kernel(setup, "Param");
  kernel.Out("ParamOut", kernel.In("Param"));
  const Place factor = kernel.Temporary({});
  kernel.Over({});
  kernel.Out(factor, -kernel.In("LearningRate"));
  OARLOCK_ASSIGN_OR_RETURN(Kernel add, AddRows(setup.In("Grad"), setup.Out("ParamOut"), factor));
  kernel.Then(std::move(add));
  return kernel.Finish();
}

// If SkipUpdate is true, the state stays as it is.
Kernel UnlessSkipped(KernelSetup& setup, Kernel update) {
  std::vector<std::pair<Operand, Result>> states;
  for (const SlotPair& pair : FindSchema(setup.type())->tied) {
    const Result after = setup.Out(pair.output.str());
    if (after) states.emplace_back(setup.In(pair.input.str()), after);
  }
  return [states, skip = setup.In("SkipUpdate"), update = std::move(update)](KernelArgs& args) {
    bool skipped = false;
    Convert(skip.type.dtype(), args.In(skip), DType::kBool, &skipped, 1);
    if (!skipped) return update(args);
    for (const auto& [before, after] : states)
      CopyBytes(args.Out(after), args.In(before), before.type.byte_size());
    return absl::OkStatus();
  };
}

absl::StatusOr<Kernel> PrepareUpdate(void (*rule)(Update&), KernelSetup& setup) {
  if (setup.type() == "sgd" && IsSparse(setup.Input("Grad"))) return PrepareSparseSgd(setup);
  if (setup.Has("SkipUpdate") && setup.device() != Device::kCpu)
    return Unsupported("SkipUpdate is read on the host");
  KernelBuilder kernel(setup, "Param");
  for (int i = 0; i < setup.InputCount("Param"); ++i) {
    Update update(setup, kernel, i);
    OARLOCK_RETURN_IF_ERROR(update.Start());
    rule(update);
  }
  OARLOCK_ASSIGN_OR_RETURN(Kernel update, kernel.Finish());
  return setup.Has("SkipUpdate") ? UnlessSkipped(setup, std::move(update)) : std::move(update);
}

}  // namespace

OARLOCK_KERNELS {
  const std::pair<const char*, void (*)(Update&)> rules[] = {
      {"sgd", Sgd},
      {"momentum", Momentum},
      {"merged_momentum", Momentum},
      {"adam", Adam},
      {"adamw", Adam},
      {"merged_adam", Adam},
      {"lamb", Lamb},
      {"adamax", Adamax},
      {"adagrad", Adagrad},
      {"adadelta", Adadelta},
      {"rmsprop", RmsProp},
      {"scaled_sgd", Sgd},
      {"scaled_momentum", Momentum},
      {"scaled_adam", Adam},
      {"scaled_adamw", Adam},
  };
  for (const auto& [type, rule] : rules)
    RegisterForAllDevices(type, std::bind_front(PrepareUpdate, rule));
}

}  // namespace oarlock::elementwise
