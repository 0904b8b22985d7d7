// Connectionist temporal classification: how unlikely a label is, over all its alignments with a
// sequence of scores. The forward op also computes the gradient, which the backward op scales.
#include <algorithm>
#include <cmath>
#include <limits>

#include "kernels/elementwise/builder.h"

namespace oarlock::elementwise {
namespace {

constexpr double kNever = -std::numeric_limits<double>::infinity();

double LogAdd(double a, double b) {
  return a == kNever || b == kNever ? std::max(a, b)
                                    : std::max(a, b) + std::log1p(std::exp(-std::abs(a - b)));
}

// One sequence. An alignment walks through `states`: the label with a blank around each symbol.
template <typename T>
struct Sequence {
  int64_t Class(int64_t state) const { return state % 2 == 0 ? blank : label[state / 2]; }
  T& Score(int64_t step, int64_t state) const { return scores[step * stride + Class(state)]; }
  // A blank may be left out unless it parts two equal symbols.
  bool SkipsTo(int64_t state) const { return state >= 2 && Class(state) != Class(state - 2); }

  // Fills `reach` with the logarithm of the probability of being in each state after each step.
  double Forward(double* reach) const {
    for (int64_t step = 0; step < steps; ++step, reach += states) {
      for (int64_t state = 0; state < states; ++state) {
        double sum = state < 2 ? 0 : kNever;
        if (step > 0) {
          const double* before = reach - states + state;
          sum = state > 0 ? LogAdd(before[0], before[-1]) : before[0];
          if (SkipsTo(state)) sum = LogAdd(sum, before[-2]);
        }
        reach[state] = sum + Score(step, state);
      }
    }
    return steps == 0 ? kNever : LogAdd(reach[-1], states > 1 ? reach[-2] : kNever);
  }

  // Turns the scores into probabilities, and takes from each the share of the alignments that pass
  // through it.
  void Backward(const double* reach, double total, double* rest) const {
    for (int64_t state = 0; state < states; ++state) rest[state] = state >= states - 2 ? 0 : kNever;
    for (int64_t step = steps - 1; step >= 0; --step) {
      double* shares = rest + states;
      for (int64_t state = 0; state < states; ++state) {
        shares[state] = std::exp(reach[step * states + state] + rest[state] - total);
        rest[state] += Score(step, state);
      }
      T* row = scores + step * stride;
      std::transform(row, row + classes, row, [](T score) { return std::exp(score); });
      for (int64_t state = 0; state < states; ++state) {
        Score(step, state) -= static_cast<T>(shares[state]);
        if (state + 1 < states) rest[state] = LogAdd(rest[state], rest[state + 1]);
        if (state + 2 < states && SkipsTo(state + 2))
          rest[state] = LogAdd(rest[state], rest[state + 2]);
      }
    }
  }

  T* scores;  // Logarithms of probabilities, which may themselves be too small for T.
  int64_t classes;
  int64_t stride;
  int64_t steps;
  const int64_t* label;
  int64_t states;
  int64_t blank;
};

// Turns `scores` into the gradient.
struct Alignment {
  template <typename T>
  absl::Status Run(KernelArgs& args) const {
    const int64_t count = scores.dims[1];
    const int64_t classes = scores.dims[2];
    for (int64_t i = 0; i < count; ++i) {
      const int64_t steps = step_counts.Data<int64_t>(args)[i];
      const int64_t length = lengths.Data<int64_t>(args)[i];
      OARLOCK_REQUIRE(
          steps >= 0 && steps <= scores.dims[0] && length >= 0 && length <= labels.dims[1],
          "the lengths ", steps, " and ", length, " of sequence ", i, " are out of range");
      const Sequence<T> sequence{scores.Data<T>(args) + i * classes,
                                 classes,
                                 count * classes,
                                 steps,
                                 labels.Data<int64_t>(args) + i * labels.dims[1],
                                 2 * length + 1,
                                 blank};
      for (int64_t state = 0; state < sequence.states; ++state) {
        OARLOCK_REQUIRE(sequence.Class(state) >= 0 && sequence.Class(state) < classes, "the class ",
                        sequence.Class(state), " is out of range for ", classes, " classes");
      }
      auto* reach = paths.Data<double>(args);
      const double total = sequence.Forward(reach);
      // Paddle gives 0 for a label that is too long for its sequence.
      const bool aligns = total != kNever;
      if (aligns) sequence.Backward(reach, total, reach + steps * sequence.states);
      losses.Data<double>(args)[i] = aligns ? -total : 0;
      for (int64_t step = aligns ? steps : 0; step < scores.dims[0]; ++step) {
        std::fill_n(sequence.scores + step * sequence.stride, classes, 0);
      }
    }
    return absl::OkStatus();
  }

  absl::Status operator()(KernelArgs& args) const {
    return scores.dtype == DType::kF32 ? Run<float>(args) : Run<double>(args);
  }

  Place scores;
  Place labels;
  Place step_counts;
  Place lengths;
  Place paths;
  Place losses;
  int64_t blank;
};

Place AsIntegers(KernelBuilder& kernel, const Place& place) {
  const Place integers = kernel.Temporary(place.dims, DType::kI64);
  kernel.Over(place.dims);
  kernel.Out(integers, kernel.In(place));
  return integers;
}

absl::StatusOr<Kernel> PrepareCtc(KernelSetup& setup) {
  if (!setup.Has("LogitsLength") || !setup.Has("LabelLength")) {
    return Unsupported("LoD in place of LogitsLength and LabelLength is not supported");
  }
  const Dims& dims = setup.Input("Logits").dims();
  KernelBuilder kernel(setup, "Logits");
  const Place gradient = setup.Out("WarpCTCGrad");
  const Place scores = gradient.dtype == kernel.dtype() ? gradient : kernel.Temporary(dims);
  const Place largest = kernel.Temporary({dims[0], dims[1], 1});
  const Place total = kernel.Temporary(largest.dims);
  kernel.Reduce(largest, kernel.In("Logits"), Fold::kMax);
  kernel.Over(dims);
  const auto shifted = [&] { return kernel.In("Logits") - kernel.In(largest); };
  kernel.Reduce(total, Apply("exp", {shifted()}));
  kernel.Over(dims);
  kernel.Out(scores, shifted() - Apply("log", {kernel.In(total)}));

  const Place losses = kernel.Temporary({dims[1]}, DType::kF64);
  const Dims paths = {dims[0] + 2, 2 * setup.Input("Label").dim(1) + 1};
  kernel.Then(Alignment{scores, AsIntegers(kernel, setup.In("Label")),
                        AsIntegers(kernel, setup.In("LogitsLength")),
                        AsIntegers(kernel, setup.In("LabelLength")),
                        kernel.Temporary(paths, DType::kF64), losses, setup.Int("blank")});
  kernel.Over(losses.dims);
  kernel.Out("Loss", kernel.In(losses));
  kernel.Over(dims);
  kernel.Out(gradient, kernel.In(scores));
  return kernel.Finish();
}

}  // namespace

OARLOCK_KERNELS { RegisterKernel(Device::kCpu, "warpctc", PrepareCtc); }

}  // namespace oarlock::elementwise
