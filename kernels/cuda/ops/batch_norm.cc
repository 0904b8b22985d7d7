// batch_norm and its gradient: on cuDNN, or as chains where that has no call.
#include "kernels/cuda/ops/staged_kernel.h"
#include "ops/paddle/normalization.h"

namespace oarlock::cuda {
namespace {

using elementwise::Fold;

class BatchNorm {
 public:
  explicit BatchNorm(StagedKernel& staged)
      : staged_(staged), setup_(staged.setup), epsilon_(setup_.Float("epsilon")) {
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
    const Place y = staged_.OrTemporary(setup_.Out("Y"), dims_);
    if (Passes(running)) {
      staged_.Then(Copying(x_, y));
      for (const std::string name : {"Mean", "Variance"}) {
        staged_.Then(Copying(In(name), setup_.Out(name + "Out")));
        staged_.Then(Filling(setup_.Out("Saved" + name), 0));
      }
      return;
    }
    const Place bias = In("Bias");
    if (running) {
      staged_.Over(channels_);
      if (setup_.Out("SavedMean").read || setup_.Out("SavedVariance").read) {
        staged_.Out("SavedMean", staged_.In(In("Mean")));
        staged_.Out("SavedVariance", Inverse(In("Variance")));
      }
      if (bias && Call(NormKind::kInference, {x_, scale_, bias, In("Mean"), In("Variance"), y}))
        return;
      staged_.Over(dims_);
      return Normalize(y, In("Mean"), Inverse(In("Variance")));
    }
    const Place mean = Out("SavedMean");
    const Place inverse = Out("SavedVariance");
    if (!bias || !Call(NormKind::kTraining, {x_, scale_, bias, y, mean, inverse})) {
      Measure(mean, inverse);
      Normalize(y, mean, staged_.In(inverse));
    }
    staged_.Over(channels_);
    const Expr momentum = staged_.Number("momentum", "MomentumTensor");
    const Expr variance = Apply("relu", {1 / Apply("square", {staged_.In(inverse)}) - epsilon_});
    staged_.Out("MeanOut", staged_.In(In("Mean")) * momentum + staged_.In(mean) * (1 - momentum));
    staged_.Out("VarianceOut", staged_.In(In("Variance")) * momentum + variance * (1 - momentum));
  }

  void Backward() {
    const bool running = setup_.Bool("use_global_stats") || setup_.Bool("is_test");
    const Place dy = Place(setup_.In("Y@GRAD")).As(dims_);
    const Place dx = setup_.Out("X@GRAD");
    const Place dscale = Out("Scale@GRAD");
    const Place dbias = Out("Bias@GRAD");
    if (Passes(running)) {
      staged_.Then(Copying(dy, dx));
      staged_.Then(Filling(dscale, 0));
      return staged_.Then(Filling(dbias, 0));
    }
    const Place mean = In(running ? "Mean" : "SavedMean");
    const Place spread = In(running ? "Variance" : "SavedVariance");
    if (!running && dx &&
        Call(NormKind::kGradient, {x_, scale_, dy, mean, spread, dx, dscale, dbias}))
      return;
    const auto inverse = [&] { return running ? Inverse(spread) : staged_.In(spread); };
    const auto normal = [&] { return (staged_.In(x_) - staged_.In(mean)) * inverse(); };
    staged_.Over(dims_);
    staged_.Reduce(dscale, staged_.In(dy) * normal());
    staged_.Reduce(dbias, staged_.In(dy));
    staged_.Over(dims_);
    Expr slope = staged_.In(dy);
    if (!running) slope = slope - (staged_.In(dbias) + normal() * staged_.In(dscale)) / count_;
    staged_.Out(dx, slope * Scaled(inverse()));
  }

 private:
  Place In(std::string_view slot) const { return Place(setup_.In(slot)).As(channels_); }
  Place Out(std::string_view slot) { return staged_.OrTemporary(setup_.Out(slot), channels_); }
  Expr Inverse(const Place& variance) { return Apply("rsqrt", {staged_.In(variance) + epsilon_}); }
  Expr Scaled(Expr factor) { return scale_ ? factor * staged_.In(scale_) : factor; }

  // Paddle passes a batch of one value through, and learns nothing from it.
  bool Passes(bool running) const { return x_.size == 0 || (!running && count_ == 1); }

  bool Call(NormKind kind, std::vector<Place> arrays) {
    if (!scale_ || dims_[0] > kMaxBatch || x_.size > INT32_MAX || epsilon_ < 0) return false;
    const NormShape shape{static_cast<int>(dims_[0]), static_cast<int>(dims_[1]),
                          static_cast<int>(dims_[2]), epsilon_};
    staged_.Then(Calling(setup_, std::move(arrays), [&](Driver& driver, Routine*& routine) {
      return driver.PlanNorm(shape, kind, routine);
    }));
    return true;
  }

  // Leaves the staged in a chain over the image.
  void Measure(const Place& mean, const Place& inverse) {
    staged_.Over(dims_);
    staged_.Reduce(mean, staged_.In(x_), Fold::kSum, count_);
    staged_.Over(dims_);
    staged_.Reduce(inverse, Apply("square", {staged_.In(x_) - staged_.In(mean)}), Fold::kSum,
                   count_);
    staged_.Over(channels_);
    staged_.Out(inverse, Inverse(inverse));
    staged_.Over(dims_);
  }

  void Normalize(const Place& y, const Place& mean, Expr inverse) {
    const Expr scaled = (staged_.In(x_) - staged_.In(mean)) * Scaled(inverse);
    staged_.Out(y, setup_.Has("Bias") ? scaled + staged_.In(In("Bias")) : scaled);
  }

  StagedKernel& staged_;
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
