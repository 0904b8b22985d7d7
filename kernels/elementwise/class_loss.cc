// softmax_with_cross_entropy and its gradient.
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
    if (!setup.Bool("use_softmax")) return Unsupported("use_softmax must be true");
    if (shape.length > 1 << 24) return Unsupported(shape.length, " classes are too many");
    Labels labels(setup, kernel, shape);
    if (!labels.soft) labels.CheckAndNumber(setup.device());
    kernel.Over(shape.dims());
    return labels;
  }

  Place PerRow(const Place& place) const { return place.As(shape.kept()); }
  Expr label() const { return kernel_->In(soft ? label_ : PerRow(label_)); }
  // For hard labels: `term` unless the label is ignore_index.
  Expr UnlessIgnored(Expr term) const {
    return Where(Apply("equal", {label(), static_cast<double>(ignored_)}), 0, term);
  }
  Expr OneHot() const { return Apply("equal", {label(), kernel_->In(numbers_)}); }
  // For both kinds: `term` times each class's share of the label. No share hides an infinity.
  Expr Weighted(Expr term) const {
    return soft ? Where(label(), label() * term, 0) : Where(OneHot(), term, 0);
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

// The loss comes from the logits, since a probability may be too small for its type.
absl::StatusOr<Kernel> PrepareSoftmaxLoss(KernelSetup& setup) {
  const Operand logits = setup.In("Logits");
  KernelBuilder kernel(setup, logits.type);
  OARLOCK_ASSIGN_OR_RETURN(const Labels labels,
                           Labels::Create(setup, kernel, logits.type.dims(), setup.Int("axis")));
  const Place softmax =
      setup.Out("Softmax") ? setup.Out("Softmax") : kernel.Temporary(logits.type.dims());
  const Dims rows = labels.shape.kept();
  const Place largest = kernel.Temporary(rows);
  const Place total = kernel.Temporary(rows);
  const Place picked = kernel.Temporary(rows);
  const Expr least = kernel.dtype() == DType::kF32 ? -87 : -708;
  kernel.Reduce(largest, kernel.In(logits), Fold::kMax);
  kernel.Over(labels.shape.dims());
  const Expr shifted = kernel.In(logits) - kernel.In(largest);
  const Expr term = Apply("softmax_term", {shifted, least});
  kernel.Reduce(picked, labels.Weighted(shifted));
  kernel.Reduce(total, term);
  kernel.Out(softmax, term);
  const Place mass = labels.SumRows();
  kernel.Over(labels.shape.dims());
  kernel.Out(setup.Out("Softmax"), kernel.In(softmax) * (1 / kernel.In(total)));
  kernel.Over(rows);
  const Expr logarithm = Apply("log", {kernel.In(total)});
  kernel.Out("Loss", labels.soft ? kernel.In(mass) * logarithm - kernel.In(picked)
                                 : labels.UnlessIgnored(logarithm - kernel.In(picked)));
  return kernel.Finish();
}

absl::StatusOr<Kernel> PrepareSoftmaxLossGradient(KernelSetup& setup) {
  KernelBuilder kernel(setup, "Softmax");
  OARLOCK_ASSIGN_OR_RETURN(
      const Labels labels,
      Labels::Create(setup, kernel, setup.Input("Softmax").dims(), setup.Int("axis")));
  const Place mass = labels.SumRows();
  kernel.Over(labels.shape.dims());
  const Expr softmax = kernel.In("Softmax");
  const Expr dloss = kernel.In(labels.PerRow(setup.In("Loss@GRAD")));
  if (labels.soft) {
    kernel.Out("Logits@GRAD", (softmax * kernel.In(mass) - labels.label()) * dloss);
  } else {
    kernel.Out("Logits@GRAD", labels.UnlessIgnored((softmax - labels.OneHot()) * dloss));
  }
  return kernel.Finish();
}

}  // namespace

OARLOCK_KERNELS {
  RegisterForAllDevices("softmax_with_cross_entropy", PrepareSoftmaxLoss);
  RegisterForAllDevices("softmax_with_cross_entropy_grad", PrepareSoftmaxLossGradient);
}

}  // namespace oarlock::elementwise
