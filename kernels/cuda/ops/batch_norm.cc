// batch_norm and its gradient: on cuDNN, or as chains where that has no call.
#include "kernels/cuda/ops/staged_kernel.h"
#include "ops/paddle/normalization.h"

namespace oarlock::cuda {
namespace {

using elementwise::Fold;

// Past this, cuDNN refuses a batch. A channels-last image has a row for each pixel.
constexpr int64_t kMaxBatch = 65535;

class BatchNorm {
 public:
  explicit BatchNorm(StagedKernel& staged)
      : recipe_(staged), setup_(staged.setup), epsilon_(setup_.Float("epsilon")) {
    const Type x = setup_.Input("X");
    const int axis = ChannelAxis(setup_, x);
    dims_ = {Product(x.dims(), 0, axis), x.dim(axis), Product(x.dims(), axis + 1, x.rank())};
    channels_ = {1, dims_[1], 1};
    count_ = static_cast<double>(dims_[0] * dims_[2]);
    x_ = Place(setup_.In("X")).As(dims_);
    scale_ = In("Scale");
  }

  void Forward() {
    const bool running = UsesRunningStatistics(setup_);
    const Place y = recipe_.OrTemporary(setup_.Out("Y"), dims_);
    if (Passes(running)) {
      recipe_.Then(Copying(x_, y));
      for (const std::string name : {"Mean", "Variance"}) {
        recipe_.Then(Copying(In(name), setup_.Out(name + "Out")));
        recipe_.Then(Filling(setup_.Out("Saved" + name), 0));
      }
      return;
    }
    const Place bias = In("Bias");
    if (running) {
      recipe_.Over(channels_);
      if (setup_.Out("SavedMean").read || setup_.Out("SavedVariance").read) {
        recipe_.Out("SavedMean", recipe_.In(In("Mean")));
        recipe_.Out("SavedVariance", Inverse(In("Variance")));
      }
      if (bias && Call(NormKind::kInference, {x_, scale_, bias, In("Mean"), In("Variance"), y}))
        return;
      recipe_.Over(dims_);
      return Normalize(y, In("Mean"), Inverse(In("Variance")));
    }
    const Place mean = Out("SavedMean");
    const Place inverse = Out("SavedVariance");
    if (!bias || !Call(NormKind::kTraining, {x_, scale_, bias, y, mean, inverse})) {
      Measure(mean, inverse);
      Normalize(y, mean, recipe_.In(inverse));
    }
    recipe_.Over(channels_);
    const Expr momentum = recipe_.Number("momentum", "MomentumTensor");
    const Expr variance = Apply("relu", {1 / Apply("square", {recipe_.In(inverse)}) - epsilon_});
    recipe_.Out("MeanOut", recipe_.In(In("Mean")) * momentum + recipe_.In(mean) * (1 - momentum));
    recipe_.Out("VarianceOut", recipe_.In(In("Variance")) * momentum + variance * (1 - momentum));
  }

  void Backward() {
    const bool running = setup_.Bool("use_global_stats") || setup_.Bool("is_test");
    const Place dy = Place(setup_.In("Y@GRAD")).As(dims_);
    const Place dx = setup_.Out("X@GRAD");
    const Place dscale = Out("Scale@GRAD");
    const Place dbias = Out("Bias@GRAD");
    if (Passes(running)) {
      recipe_.Then(Copying(dy, dx));
      recipe_.Then(Filling(dscale, 0));
      return recipe_.Then(Filling(dbias, 0));
    }
    const Place mean = In(running ? "Mean" : "SavedMean");
    const Place spread = In(running ? "Variance" : "SavedVariance");
    if (!running && dx &&
        Call(NormKind::kGradient, {x_, scale_, dy, mean, spread, dx, dscale, dbias}))
      return;
    const auto inverse = [&] { return running ? Inverse(spread) : recipe_.In(spread); };
    const auto normal = [&] { return (recipe_.In(x_) - recipe_.In(mean)) * inverse(); };
    recipe_.Over(dims_);
    recipe_.Reduce(dscale, recipe_.In(dy) * normal());
    recipe_.Reduce(dbias, recipe_.In(dy));
    recipe_.Over(dims_);
    Expr slope = recipe_.In(dy);
    if (!running) slope = slope - (recipe_.In(dbias) + normal() * recipe_.In(dscale)) / count_;
    recipe_.Out(dx, slope * Scaled(inverse()));
  }

 private:
  Place In(std::string_view slot) const { return Place(setup_.In(slot)).As(channels_); }
  Place Out(std::string_view slot) { return recipe_.OrTemporary(setup_.Out(slot), channels_); }
  Expr Inverse(const Place& variance) { return Apply("rsqrt", {recipe_.In(variance) + epsilon_}); }
  Expr Scaled(Expr factor) { return scale_ ? factor * recipe_.In(scale_) : factor; }

  // Paddle passes a batch of one value through, and learns nothing from it.
  bool Passes(bool running) const { return x_.size == 0 || (!running && count_ == 1); }

  bool Call(NormKind kind, std::vector<Place> arrays) {
    if (!scale_ || dims_[0] > kMaxBatch || x_.size > INT32_MAX || epsilon_ < 0) return false;
    const NormShape shape{static_cast<int>(dims_[0]), static_cast<int>(dims_[1]),
                          static_cast<int>(dims_[2]), epsilon_};
    recipe_.Then(Calling(setup_, std::move(arrays), [&](Driver& driver, Routine*& routine) {
      return driver.PlanNorm(shape, kind, routine);
    }));
    return true;
  }

  // Leaves the staged in a chain over the image.
  void Measure(const Place& mean, const Place& inverse) {
    recipe_.Over(dims_);
    recipe_.Reduce(mean, recipe_.In(x_), Fold::kSum, count_);
    recipe_.Over(dims_);
    recipe_.Reduce(inverse, Apply("square", {recipe_.In(x_) - recipe_.In(mean)}), Fold::kSum,
                   count_);
    recipe_.Over(channels_);
    recipe_.Out(inverse, Inverse(inverse));
    recipe_.Over(dims_);
  }

  void Normalize(const Place& y, const Place& mean, Expr inverse) {
    const Expr scaled = (recipe_.In(x_) - recipe_.In(mean)) * Scaled(inverse);
    recipe_.Out(y, setup_.Has("Bias") ? scaled + recipe_.In(In("Bias")) : scaled);
  }

  StagedKernel& recipe_;
  KernelSetup& setup_;
  const double epsilon_;
  Dims dims_;
  Dims channels_;
  double count_;
  Place x_;
  Place scale_;
};

}  // namespace

OARLOCK_KERNELS {
  Register("batch_norm batch_norm_grad",
           "X Scale Bias Mean Variance SavedMean SavedVariance Y@GRAD", [](StagedKernel& staged) {
             BatchNorm norm(staged);
             staged.setup.Has("Y@GRAD") ? norm.Backward() : norm.Forward();
             return absl::OkStatus();
           });
}

}  // namespace oarlock::cuda
