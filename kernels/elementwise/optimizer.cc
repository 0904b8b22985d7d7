// The common optimizers, each as one pass over a parameter, its gradient and its state; and sparse
// gradients for all.
#include "ops/paddle/optimizer.h"

#include <algorithm>

#include "ir/graph.h"
#include "ir/schema.h"
#include "kernels/elementwise/builder.h"
#include "kernels/elementwise/selected_rows.h"
#include "kernels/prepare.h"

namespace oarlock::elementwise {
namespace {

Expr Descend(Expr param, Expr rate, Expr direction) {
  return Apply("descend", {param, rate, direction});
}

// Starts a chain over the parameter. A sparse gradient is first spread over a table of zeros.
Place DenseGradient(KernelSetup& setup, KernelBuilder& kernel, int index) {
  const Operand gradient = setup.In("Grad", index);
  const Dims& dims = setup.Input("Param", index).dims();
  kernel.Over(dims);
  if (!IsSparse(gradient.type)) return gradient;
  const Place table = kernel.Temporary(dims, gradient.type.dtype());
  kernel.Out(table, 0);
  kernel.Then(AddRows(gradient, table));
  return table;
}

// The update of one of the op's parameters.
class Update {
 public:
  Update(KernelSetup& setup, KernelBuilder& kernel, int index)
      : setup(setup), kernel(kernel), index(index), gradient_(DenseGradient(setup, kernel, index)) {
    if (IsSparse(setup.Input("Grad", index)) && Declares("lazy_mode") && setup.Bool("lazy_mode"))
      MarkRows(setup.In("Grad", index));
  }

  bool Declares(std::string_view attr) const { return setup.op().schema()->FindDeclared(attr); }
  Expr State(std::string_view slot) { return kernel.In(slot, index); }
  Expr Number(std::string_view slot) {
    return kernel.In(Place(setup.In(slot, setup.InputCount(slot) == 1 ? 0 : index)).As({}));
  }
  Expr param() { return State(setup.Out("MasterParamOut", index) ? "MasterParam" : "Param"); }
  Expr gradient() {
    return setup.Has("GradScale") ? kernel.In(gradient_) * Number("GradScale")
                                  : kernel.In(gradient_);
  }
  Expr rate() { return Number("LearningRate"); }

  // `decay(x)`, or x if the factor is 0. In a list that is decided as it runs, so that one kernel
  // serves all the parameters.
  Expr Decayed(Expr x, double factor, const std::function<Expr(Expr factor)>& decay) {
    if (setup.InputCount("Param") == 1 || setup.device() == Device::kCpu)
      return factor == 0 ? x : decay(factor);
    const Expr number = kernel.Constant(factor);
    return Where(number, decay(number), x);
  }

  void Set(std::string_view slot, Expr value, std::optional<Expr> untouched = std::nullopt) {
    if (touched_) value = Where(kernel.In(touched_), value, untouched ? *untouched : State(slot));
    Write(slot, value);
    if (slot == "Param") Write("MasterParam", value);
  }

  void Write(std::string_view slot, Expr value) {
    const Result after = setup.Out(absl::StrCat(slot, "Out"), index);
    if (after && setup.Has("SkipUpdate")) value = Where(Number("SkipUpdate"), State(slot), value);
    kernel.Out(after, value);
  }

  KernelSetup& setup;
  KernelBuilder& kernel;
  const int index;

 private:
  // The ids have been checked.
  void MarkRows(const Operand& gradient) {
    Dims per_row(setup.Input("Param", index).rank(), 1);
    per_row[0] = setup.Input("Param", index).dim(0);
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
  const Expr param = op.param();
  Expr gradient = op.gradient();
  if (const double factor = op.setup.Float("rescale_grad"); factor != 1)
    gradient = gradient * factor;
  const bool decayed = op.index < std::min(std::ssize(methods), std::ssize(decays)) &&
                       methods[op.index] == "l2_decay";
  gradient = op.Decayed(gradient, decayed ? decays[op.index] : 0,
                        [&](Expr factor) { return Apply("scale", {param, factor, gradient}); });
  const Expr mu = op.kernel.Number("mu");
  const Expr velocity = Apply("scale", {op.State("Velocity"), mu, gradient});
  const Expr direction =
      op.setup.Bool("use_nesterov") ? Apply("scale", {velocity, mu, gradient}) : velocity;
  op.Set("Velocity", velocity);
  op.Set("Param", Descend(param, op.rate(), direction));
}

void Adam(Update& op) {
  const auto beta1 = [&] { return op.kernel.Number("beta1", "Beta1Tensor"); };
  const auto beta2 = [&] { return op.kernel.Number("beta2", "Beta2Tensor"); };
  const Expr gradient = op.gradient();
  const Expr decay1 = beta1();
  const Expr decay2 = beta2();
  const Expr first = Apply("weighted_sum", {op.State("Moment1"), decay1, gradient, 1 - decay1});
  Expr second = Apply("mean_square", {op.State("Moment2"), decay2, gradient, 1 - decay2});
  op.Set("Moment1", first);
  op.Set("Moment2", second);
  if (op.setup.Bool("amsgrad")) {
    second = Apply("max", {second, op.State("Moment2Max")});
    op.Set("Moment2Max", second);
  }
  const bool adamw = op.Declares("with_decay");
  const Expr correction = Apply("sqrt", {1 - op.Number("Beta2Pow")});
  const Expr rate = adamw ? op.rate() * OwnNumber(op.setup, "lr_ratio", op.index) : op.rate();
  const Expr epsilon = op.kernel.Number("epsilon", "EpsilonTensor") * correction;
  const Expr direction = Apply("over_root", {first, second, epsilon});
  Expr param = op.param();
  if (adamw && op.setup.Bool("with_decay")) {
    param = op.Decayed(param, OwnNumber(op.setup, "coeff", op.index),
                       [&](Expr factor) { return Descend(param, rate * factor, param); });
  }
  op.Set("Param", Descend(param, rate * correction / (1 - op.Number("Beta1Pow")), direction),
         param);
  op.kernel.Over({});
  op.Write("Beta1Pow", op.Number("Beta1Pow") * beta1());
  op.Write("Beta2Pow", op.Number("Beta2Pow") * beta2());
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

absl::StatusOr<Kernel> PrepareUpdate(void (*rule)(Update&), KernelSetup& setup) {
  if (setup.type() == "sgd" && IsSparse(setup.Input("Grad"))) return PrepareSparseSgd(setup);
  KernelBuilder kernel(setup, "Param");
  for (int i = 0; i < setup.InputCount("Param"); ++i) {
    Update update(setup, kernel, i);
    rule(update);
  }
  return kernel.Finish();
}

// Runs an op's body with a dense table in place of its sparse gradient.
class WithTable final : public KernelArgs, public OpFacts {
 public:
  WithTable(const KernelSetup& setup, Place table)
      : facts_(&setup.facts()),
        gradient_(setup.In("Grad").index),
        table_(std::move(table)),
        in_(setup.op().operands().size()),
        out_(setup.op().results().size()) {}

  absl::Status Run(const Kernel& body, KernelArgs& args, int64_t workspace) {
    for (int i = 0; i < std::ssize(in_); ++i) in_[i] = args.In(Operand{i});
    for (int i = 0; i < std::ssize(out_); ++i) out_[i] = args.Out(Result{i});
    in_[gradient_] = table_.Address(args);
    inputs_ = in_.data();
    outputs_ = out_.data();
    workspace_ = args.workspace(workspace);
    return body(*this);
  }

  Type OperandType(const Op& op, int operand) const override {
    return operand == gradient_ ? Type(table_.dtype, table_.dims)
                                : facts_->OperandType(op, operand);
  }
  Type ResultType(const Op& op, int result) const override {
    return facts_->ResultType(op, result);
  }

  // An update has static results, and needs no LoD, rows or random numbers.
  absl::Status Allocate(const Result&, const Dims&) override { return absl::OkStatus(); }
  const Lod& lod(const Operand&) const override { return no_lod_; }
  void SetLod(const Result&, Lod) override {}
  const Rows* rows(const Operand&) const override { return nullptr; }
  void SetRows(const Result&, Rows) override {}
  uint64_t NextSeed() override { return 0; }

 private:
  const OpFacts* facts_;  // Only while the body is prepared.
  int gradient_;
  Place table_;
  std::vector<const void*> in_;
  std::vector<void*> out_;
  Lod no_lod_;
};

absl::StatusOr<Kernel> PrepareSparseUpdate(KernelSetup& setup) {
  if (!IsSparse(setup.Input("Grad"))) return Unsupported("a dense gradient goes through the body");
  KernelBuilder kernel(setup, "Param");
  const auto dense = std::make_shared<WithTable>(setup, DenseGradient(setup, kernel, 0));
  OARLOCK_ASSIGN_OR_RETURN(PreparedKernel body,
                           Prepare(setup.op(), *dense, [](int) { return false; }, {}));
  kernel.Then([dense, update = std::move(body.kernel),
               workspace = setup.ReserveWorkspace(body.workspace_bytes)](KernelArgs& args) {
    return dense->Run(update, args, workspace);
  });
  return kernel.Finish();
}

// It lists every gradient of a model, for which a kernel from the body is slow to generate.
absl::StatusOr<Kernel> PrepareUnscale(KernelSetup& setup) {
  KernelBuilder kernel(setup, "Scale");
  const Place found = kernel.Temporary({});
  kernel.Out(found, 0);
  for (int i = 0; i < setup.InputCount("X"); ++i) {
    const Place x = setup.In("X", i);
    kernel.Over(x.dims);
    kernel.Reduce(found, 1 - Apply("isfinite_v2", {kernel.In(x)}) + kernel.In(found), Fold::kMax);
    kernel.Over(x.dims);
    kernel.Out(setup.Out("Out", i),
               kernel.In(x) * Where(kernel.In(found) > 0, 0, 1 / kernel.In("Scale")));
  }
  kernel.Over({});
  kernel.Out("FoundInfinite", kernel.In(found) > 0);
  return kernel.Finish();
}

}  // namespace

OARLOCK_KERNELS {
  RegisterForAllDevices("check_finite_and_unscale", PrepareUnscale);
  for (const std::string prefix : {"", "scaled_", "joint_", "merged_"}) {
    RegisterForAllDevices(prefix + "momentum", std::bind_front(PrepareUpdate, Momentum));
    RegisterForAllDevices(prefix + "adam", std::bind_front(PrepareUpdate, Adam));
    if (prefix == "merged_") continue;
    RegisterForAllDevices(prefix + "sgd", std::bind_front(PrepareUpdate, Sgd));
    RegisterForAllDevices(prefix + "adamw", std::bind_front(PrepareUpdate, Adam));
  }
  // Not ftrl, which would move the rows that have no gradient.
  for (const char* type :
       {"lamb", "adamax", "adagrad", "decayed_adagrad", "adadelta", "rmsprop", "proximal_gd"}) {
    RegisterKernel(Device::kCpu, type, PrepareSparseUpdate);
  }
}

}  // namespace oarlock::elementwise
