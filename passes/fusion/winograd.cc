// Has wide 3 x 3 convolutions use Winograd's algorithm, with a quarter of the multiplications.
// The kernel sums directly wherever the algorithm would spread an outlier or a NaN, and where
// an open image turns out to be small.
#include "ops/fused/packed.h"
#include "passes/pass.h"

namespace oarlock::tuning {
namespace {

// With fewer channels the transforms outweigh the product.
constexpr int64_t kMinInputChannels = 32;
constexpr int64_t kMinOutputChannels = 16;

bool UseWinograd(const Match& match, Rewriter& rewriter) {
  Op& conv = match.root();
  const absl::StatusOr<Window> window = PackedWindow(OpView(conv));
  if (!window.ok() || !SuitsWinograd(*window)) return false;
  if (conv.Input("Filter")->type().dtype() != DType::kF32)
    return rewriter.Decline("its filter is to stay small");
  if (window->input_channels < kMinInputChannels || window->output_channels < kMinOutputChannels) {
    return rewriter.Decline("it has too few channels");
  }
  if (!GainsFromWinograd(*window)) return rewriter.Decline("its image is too small");
  return rewriter.Replace(conv, OpSpec(conv).Out("Output").Attr("winograd", true));
}

}  // namespace

OARLOCK_PASSES {
  const Pattern conv = m::Op("packed_conv2d").AnyInputs().AnyAttrs();
  DefinePass("winograd", "Computes wide 3 x 3 convolutions with fewer multiplications")
      .DefaultGoal(Goal::kRun)
      .Add({"winograd", conv.Attr("winograd", false).Attr("input_channels_first", false),
            UseWinograd});
}

}  // namespace oarlock::tuning
