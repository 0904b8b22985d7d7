// Losses that compare two tensors element by element or row by row.
#include "kernels/elementwise/builder.h"

namespace oarlock::elementwise {
namespace {

// The kernel starts in a chain over the input `first`.
void Register(std::string_view type, std::string_view first,
              void (*build)(KernelSetup&, KernelBuilder&)) {
  RegisterForAllDevices(type, [=](KernelSetup& setup) {
    KernelBuilder kernel(setup, first);
    build(setup, kernel);
    return kernel.Finish();
  });
}

Term Log(Term x) { return Apply("log", {x}); }
Term Abs(Term x) { return Apply("abs", {x}); }
Term AtLeast(Term x, double floor) { return Apply("max", {floor, x}); }

// Serves the op and its gradient, of which each lacks the other's result.
void SigmoidEntropy(KernelSetup& setup, KernelBuilder& kernel) {
  const auto ignored = [&] {
    return Apply("equal", {Apply("trunc", {kernel.In("Label")}), setup.Float("ignore_index")});
  };
  Term divisor = 1;
  if (setup.Bool("normalize")) {
    const Place count = kernel.Temporary({});
    kernel.Reduce(count, 1 - ignored());
    kernel.Over(setup.Input("X").dims());
    divisor = AtLeast(kernel.In(count), 1e-5);
  }
  const Term x = kernel.In("X");
  const Term label = kernel.In("Label");
  // Paddle's Python makes this operand of the user's weight w, as 1 + (w - 1) * label.
  const Term weight = setup.Has("pos_weight") ? kernel.In("pos_weight") : kernel.Constant(1);
  const Term tail = Apply("log1p", {Apply("exp", {-Abs(x)})});
  const Term loss = Where(x > 0, 1 - label, 1 - weight - label) * x + tail * weight;
  const Term slope = Apply("sigmoid", {x}) * weight + (1 - weight - label);
  kernel.Out("Out", Where(ignored(), 0, loss / divisor));
  kernel.Out("X@GRAD", Where(ignored(), 0, kernel.In("Out@GRAD") * slope / divisor));
}

void LogLoss(KernelSetup& setup, KernelBuilder& kernel) {
  const Term label = kernel.In("Labels");
  const Term yes = kernel.In("Predicted") + setup.Float("epsilon");
  const Term no = 1 - kernel.In("Predicted") + setup.Float("epsilon");
  kernel.Out("Loss", -label * Log(yes) - (1 - label) * Log(no));
  kernel.Out("Predicted@GRAD", kernel.In("Loss@GRAD") * ((1 - label) / no - label / yes));
}

void BinaryEntropy(KernelSetup&, KernelBuilder& kernel) {
  const Term x = kernel.In("X");
  const Term label = kernel.In("Label");
  kernel.Out("Out", (label - 1) * AtLeast(Log(1 - x), -100) - label * AtLeast(Log(x), -100));
  kernel.Out("X@GRAD", kernel.In("Out@GRAD") * (x - label) / AtLeast((1 - x) * x, 1e-12));
}

void Divergence(KernelSetup& setup, KernelBuilder& kernel) {
  const Type x = setup.Input("X");
  const std::string_view reduction = setup.String("reduction");
  const int64_t count = reduction == "mean"                        ? x.size()
                        : reduction == "batchmean" && x.rank() > 0 ? x.dim(0)
                                                                   : 1;
  const auto divisor = static_cast<double>(count);
  const Term target = kernel.In("DeviceContext");
  kernel.Reduce(setup.Out("Loss"), Where(target <= 0, 0, target * (Log(target) - kernel.In("X"))),
                Fold::kSum, divisor);
  kernel.Out("X@GRAD", Where(target <= 0, 0, -target * kernel.In("Loss@GRAD") / divisor));
}

void Huber(KernelSetup& setup, KernelBuilder& kernel) {
  const double delta = setup.Float("delta");
  const Term residual = kernel.In("Y") - kernel.In("X");
  const Term size = Abs(residual);
  kernel.Out("Residual", residual);
  kernel.Out("Out", Where(size <= delta, 0.5 * size * size, delta * (size - 0.5 * delta)));
}

void HuberGradient(KernelSetup& setup, KernelBuilder& kernel) {
  const double delta = setup.Float("delta");
  const Term dy = kernel.In("Out@GRAD") * Apply("clip", {kernel.In("Residual"), -delta, delta});
  kernel.Out("X@GRAD", -dy);
  kernel.Out("Y@GRAD", dy);
}

Dims AsRows(Type type) { return {type.dim(0), Product(type.dims(), 1, type.rank())}; }

void SmoothL1(KernelSetup& setup, KernelBuilder& kernel) {
  kernel.Over(AsRows(setup.Input("X")));
  const auto weight = [&](std::string_view slot) { return setup.Has(slot) ? kernel.In(slot) : 1; };
  const double steepness = setup.Float("sigma") * setup.Float("sigma");
  const Term difference = (kernel.In("X") - kernel.In("Y")) * weight("InsideWeight");
  const Term size = Abs(difference);
  const Term loss =
      Where(size < 1 / steepness, 0.5 * steepness * size * size, size - 0.5 / steepness);
  kernel.Out("Diff", difference);
  kernel.Reduce(setup.Out("Out"), loss * weight("OutsideWeight"));
}

void Cosine(KernelSetup& setup, KernelBuilder& kernel) {
  const Dims dims = AsRows(setup.Input("X"));
  const Place y = Place(setup.In("Y")).As(AsRows(setup.Input("Y")));
  const Place products = kernel.Temporary({dims[0], 1});
  const Place x_squares = kernel.Temporary({dims[0], 1});
  const Place y_squares = kernel.Temporary({y.dims[0], 1});
  kernel.Over(dims);
  kernel.Reduce(products, kernel.In("X") * kernel.In(y));
  kernel.Reduce(x_squares, Apply("square", {kernel.In("X")}));
  kernel.Over(y.dims);
  kernel.Reduce(y_squares, Apply("square", {kernel.In(y)}));
  const auto norm = [&](const Place& squares) { return Apply("sqrt", {kernel.In(squares)}); };
  kernel.Over(y_squares.dims);
  kernel.Out("YNorm", norm(y_squares));
  kernel.Over(products.dims);
  kernel.Out("XNorm", norm(x_squares));
  kernel.Out("Out", kernel.In(products) / (norm(x_squares) * norm(y_squares)));
}

void LabelSmooth(KernelSetup& setup, KernelBuilder& kernel) {
  const double epsilon = setup.Float("epsilon");
  const Dim classes = setup.Input("X").dim(-1);
  const Place prior = Place(setup.In("PriorDist")).As({classes});
  const Term floor = prior ? kernel.In(prior) * epsilon : epsilon / static_cast<double>(classes);
  kernel.Out("Out", Apply("scale", {kernel.In("X"), 1 - epsilon, floor}));
}

void LabelSmoothGradient(KernelSetup& setup, KernelBuilder& kernel) {
  kernel.Out("X@GRAD", kernel.In("Out@GRAD") * (1 - setup.Float("epsilon")));
}

}  // namespace

OARLOCK_KERNELS {
  for (const std::string suffix : {"", "_grad"}) {
    Register("sigmoid_cross_entropy_with_logits" + suffix, "X", SigmoidEntropy);
    Register("log_loss" + suffix, "Predicted", LogLoss);
    Register("bce_loss" + suffix, "X", BinaryEntropy);
    Register("kldiv_loss" + suffix, "X", Divergence);
  }
  Register("huber_loss", "X", Huber);
  Register("huber_loss_grad", "Residual", HuberGradient);
  Register("smooth_l1_loss", "X", SmoothL1);
  Register("cos_sim", "X", Cosine);
  Register("label_smooth", "X", LabelSmooth);
  Register("label_smooth_grad", "Out@GRAD", LabelSmoothGradient);
}

}  // namespace oarlock::elementwise
