// Losses and metrics of scores for classes.
#include <numeric>

#include "kernels/cpu/elementwise/loops.h"
#include "kernels/cuda/stages.h"
#include "kernels/elementwise/builder.h"
#include "ops/paddle/reduce.h"

namespace oarlock::elementwise {
namespace {

// Scores with their classes along the middle axis of `shape`, and the op's Label. A hard label
// picks by comparison with each class's number, so that all goes in one loop over the scores.
class Labels {
 public:
  // Leaves the kernel in a chain over the scores.
  static absl::StatusOr<Labels> Create(KernelSetup& setup, KernelBuilder& kernel, const Dims& dims,
                                       int64_t axis) {
    OARLOCK_ASSIGN_OR_RETURN(const Around shape, SplitAround(dims, axis));
    if (shape.length > 1 << 24) return Unsupported(shape.length, " classes are too many");
    Labels labels(setup, kernel, shape);
    if (!labels.soft) labels.CheckAndNumber(setup.device());
    kernel.Over(shape.dims());
    return labels;
  }

  Place PerRow(const Place& place) const { return place.As(shape.kept()); }
  Term label() const { return kernel_->In(soft ? label_ : PerRow(label_)); }
  // For hard labels: `term` unless the label is ignore_index, or only at the label's class.
  Term UnlessIgnored(Term term) const {
    return Where(Apply("equal", {label(), static_cast<double>(ignored_)}), 0, term);
  }
  Term OneHot() const { return Apply("equal", {label(), kernel_->In(numbers_)}); }
  Term AtLabel(Term term) const { return Where(OneHot(), term, 0); }
  // For both kinds: `term` times each class's share of the label. No share hides an infinity.
  Term Weighted(Term term) const {
    return soft ? Where(label(), label() * term, 0) : AtLabel(term);
  }
  // Soft labels need not add up to 1. There is no such place for hard ones.
  Place SumRows() const {
    const Place sums = soft ? kernel_->Temporary(shape.kept()) : Place();
    if (soft) kernel_->Reduce(sums, label());
    return sums;
  }

  Around shape;
  bool soft;

 private:
  Labels(KernelSetup& setup, KernelBuilder& kernel, Around shape)
      : shape(shape),
        soft(setup.Bool("soft_label")),
        kernel_(&kernel),
        label_(setup.In("Label")),
        ignored_(setup.Int("ignore_index")) {}

  void CheckAndNumber(Device device) {
    numbers_ = kernel_->Temporary({shape.length, 1});
    if (device == Device::kCuda) {
      Dims classes(shape.length);
      std::iota(classes.begin(), classes.end(), 0);
      kernel_->Then(cuda::Locating({label_, {shape.length}, ignored_}), device);
      kernel_->Then(
          cuda::Filling(numbers_, Tensor::FromInts(numbers_.dtype, numbers_.dims, classes)),
          device);
      return;
    }
    kernel_->Then([label = label_, numbers = numbers_, ignored = ignored_](KernelArgs& args) {
      for (int64_t i = 0; i < label.size; ++i) {
        int64_t value = 0;
        Convert(label.dtype, label.Address(args) + i * SizeOf(label.dtype), DType::kI64, &value, 1);
        OARLOCK_REQUIRE(value == ignored || (value >= 0 && value < numbers.size), "the label ",
                        value, " is out of range for ", numbers.size, " classes");
      }
      if (numbers.dtype == DType::kF32) {
        std::iota(numbers.Data<float>(args), numbers.Data<float>(args) + numbers.size, 0);
      } else {
        std::iota(numbers.Data<double>(args), numbers.Data<double>(args) + numbers.size, 0);
      }
      return absl::OkStatus();
    });
  }

  KernelBuilder* kernel_;
  Place label_;
  Place numbers_;
  int64_t ignored_;
};

// Paddle keeps a loss finite.
Term Surprise(Term probability) {
  return -Apply("clip", {Apply("log", {probability}), -1e20, 1e20});
}

// Ends the chain. `match` receives the probability of a hard label.
void GiveEntropy(KernelBuilder& kernel, const Labels& labels, Term probability, const Place& loss,
                 const Place& match = {}) {
  if (labels.soft)
    return kernel.Reduce(labels.PerRow(loss), labels.label() * Surprise(probability));
  const Place picked = kernel.Temporary(labels.shape.kept());
  kernel.Reduce(picked, labels.AtLabel(probability));
  kernel.Over(picked.dims);
  kernel.Out(loss, labels.UnlessIgnored(Surprise(kernel.In(picked))));
  kernel.Out(match, labels.UnlessIgnored(kernel.In(picked)));
}

Term EntropyGradient(const Labels& labels, Term probability, Term dloss) {
  const Term slope = labels.Weighted(-dloss / probability);
  return labels.soft ? slope : labels.UnlessIgnored(slope);
}

// The loss comes from the logits, since a probability may be too small for its type.
absl::StatusOr<Kernel> PrepareSoftmaxLoss(KernelSetup& setup) {
  const Operand logits = setup.In("Logits");
  KernelBuilder kernel(setup, logits.type);
  OARLOCK_ASSIGN_OR_RETURN(const Labels labels,
                           Labels::Create(setup, kernel, logits.type.dims(), setup.Int("axis")));
  if (!setup.Bool("use_softmax")) {
    kernel.Out("Softmax", kernel.In(logits));
    GiveEntropy(kernel, labels, kernel.In(logits), setup.Out("Loss"));
    return kernel.Finish();
  }
  const Place softmax =
      setup.Out("Softmax") ? setup.Out("Softmax") : kernel.Temporary(logits.type.dims());
  const Dims rows = labels.shape.kept();
  const Place largest = kernel.Temporary(rows);
  const Place total = kernel.Temporary(rows);
  const Place picked = kernel.Temporary(rows);
  const Term least = kernel.dtype() == DType::kF32 ? -87 : -708;
  kernel.Reduce(largest, kernel.In(logits), Fold::kMax);
  kernel.Over(labels.shape.dims());
  const Term shifted = kernel.In(logits) - kernel.In(largest);
  const Term term = Apply("softmax_term", {shifted, least});
  kernel.Reduce(picked, labels.Weighted(shifted));
  kernel.Reduce(total, term);
  kernel.Out(softmax, term);
  const Place mass = labels.SumRows();
  kernel.Over(labels.shape.dims());
  kernel.Out(setup.Out("Softmax"), kernel.In(softmax) * (1 / kernel.In(total)));
  kernel.Over(rows);
  const Term logarithm = Apply("log", {kernel.In(total)});
  kernel.Out("Loss", labels.soft ? kernel.In(mass) * logarithm - kernel.In(picked)
                                 : labels.UnlessIgnored(logarithm - kernel.In(picked)));
  return kernel.Finish();
}

absl::StatusOr<Kernel> PrepareSoftmaxLossGradient(KernelSetup& setup) {
  KernelBuilder kernel(setup, "Softmax");
  OARLOCK_ASSIGN_OR_RETURN(
      const Labels labels,
      Labels::Create(setup, kernel, setup.Input("Softmax").dims(), setup.Int("axis")));
  const Place mass = setup.Bool("use_softmax") ? labels.SumRows() : Place();
  kernel.Over(labels.shape.dims());
  const Term softmax = kernel.In("Softmax");
  const Term dloss = kernel.In(labels.PerRow(setup.In("Loss@GRAD")));
  if (!setup.Bool("use_softmax")) {
    kernel.Out("Logits@GRAD", EntropyGradient(labels, softmax, dloss));
  } else if (labels.soft) {
    kernel.Out("Logits@GRAD", (softmax * kernel.In(mass) - labels.label()) * dloss);
  } else {
    kernel.Out("Logits@GRAD", labels.UnlessIgnored((softmax - labels.OneHot()) * dloss));
  }
  return kernel.Finish();
}

absl::StatusOr<Kernel> PrepareCrossEntropy(KernelSetup& setup) {
  KernelBuilder kernel(setup, "X");
  OARLOCK_ASSIGN_OR_RETURN(const Labels labels,
                           Labels::Create(setup, kernel, setup.Input("X").dims(), -1));
  GiveEntropy(kernel, labels, kernel.In("X"), setup.Out("Y"), setup.Out("MatchX"));
  return kernel.Finish();
}

absl::StatusOr<Kernel> PrepareCrossEntropyGradient(KernelSetup& setup) {
  const Result dx = setup.Out("X@GRAD");
  KernelBuilder kernel(setup, dx.type);
  if (!dx) return kernel.Finish();
  OARLOCK_ASSIGN_OR_RETURN(const Labels labels, Labels::Create(setup, kernel, dx.type.dims(), -1));
  const Term probability =
      kernel.In(setup.Has("MatchX") ? labels.PerRow(setup.In("MatchX")) : setup.In("X"));
  kernel.Out(dx,
             EntropyGradient(labels, probability, kernel.In(labels.PerRow(setup.In("Y@GRAD")))));
  return kernel.Finish();
}

Term ClassWeight(KernelSetup& setup, KernelBuilder& kernel, const Labels& labels) {
  const Place weight = setup.In("Weight");
  return weight ? kernel.In(weight.As({labels.shape.length, 1})) : kernel.Constant(1);
}

absl::StatusOr<Kernel> PrepareLikelihood(KernelSetup& setup) {
  KernelBuilder kernel(setup, "X");
  OARLOCK_ASSIGN_OR_RETURN(const Labels labels,
                           Labels::Create(setup, kernel, setup.Input("X").dims(), 1));
  const Term weight = ClassWeight(setup, kernel, labels);
  const Term loss = labels.UnlessIgnored(labels.AtLabel(-kernel.In("X") * weight));
  if (setup.String("reduction") == "none") {
    kernel.Reduce(labels.PerRow(setup.Out("Out")), loss);
    kernel.Over({});
    kernel.Out("Total_weight", 0);
    return kernel.Finish();
  }
  const Place losses = kernel.Temporary({});
  const Place weights = kernel.Temporary({});
  kernel.Reduce(losses, loss);
  kernel.Reduce(weights, labels.UnlessIgnored(labels.AtLabel(weight)));
  kernel.Over({});
  const Term total = kernel.In(weights);
  kernel.Out("Total_weight", total);
  kernel.Out("Out", kernel.In(losses) /
                        (setup.String("reduction") == "mean" ? Where(total, total, 1) : 1));
  return kernel.Finish();
}

absl::StatusOr<Kernel> PrepareLikelihoodGradient(KernelSetup& setup) {
  KernelBuilder kernel(setup, "X");
  OARLOCK_ASSIGN_OR_RETURN(const Labels labels,
                           Labels::Create(setup, kernel, setup.Input("X").dims(), 1));
  const std::string_view reduction = setup.String("reduction");
  const Place dout = setup.In("Out@GRAD");
  Term slope = kernel.In(reduction == "none" ? labels.PerRow(dout) : dout.As({}));
  if (reduction == "mean") slope = slope / kernel.Number("", "Total_weight");
  kernel.Out("X@GRAD",
             labels.UnlessIgnored(labels.AtLabel(-slope * ClassWeight(setup, kernel, labels))));
  return kernel.Finish();
}

absl::StatusOr<Kernel> PrepareAccuracy(KernelSetup& setup) {
  const Type indices = setup.Input("Indices");
  const Dims per_row = {indices.dim(0), 1};
  const auto rows = static_cast<double>(indices.dim(0));
  KernelBuilder kernel(setup, indices.WithDType(DType::kF64));
  const Place hits = kernel.Temporary(per_row);
  kernel.Reduce(hits, Apply("equal", {kernel.In("Indices"),
                                      kernel.In(Place(setup.In("Label")).As(per_row))}));
  kernel.Over(per_row);
  const Term right = kernel.In(hits) > 0;
  kernel.Reduce(setup.Out("Correct"), right);
  kernel.Reduce(setup.Out("Accuracy"), right, Fold::kSum, std::max(rows, 1.0));
  kernel.Over({});
  kernel.Out("Total", rows);
  return kernel.Finish();
}

}  // namespace

OARLOCK_KERNELS {
  RegisterForAllDevices("softmax_with_cross_entropy", PrepareSoftmaxLoss);
  RegisterForAllDevices("softmax_with_cross_entropy_grad", PrepareSoftmaxLossGradient);
  RegisterForAllDevices("cross_entropy", PrepareCrossEntropy);
  RegisterForAllDevices("cross_entropy2", PrepareCrossEntropy);
  RegisterForAllDevices("cross_entropy_grad", PrepareCrossEntropyGradient);
  RegisterForAllDevices("cross_entropy_grad2", PrepareCrossEntropyGradient);
  RegisterForAllDevices("nll_loss", PrepareLikelihood);
  RegisterForAllDevices("nll_loss_grad", PrepareLikelihoodGradient);
  RegisterKernel(Device::kCpu, "accuracy", PrepareAccuracy);
}

}  // namespace oarlock::elementwise
