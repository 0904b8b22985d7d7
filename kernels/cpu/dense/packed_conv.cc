// Channels-last convolutions as products with packed weights.
#include "kernels/cpu/dense/packed_conv.h"

#include <algorithm>
#include <atomic>

#include "kernels/cpu/dense/packed_matrix.h"
#include "kernels/cpu/dense/patches.h"
#include "ops/fused/packed.h"
#include "support/threads.h"

namespace oarlock {
namespace {

// The taps that some output does not have in the padding. A line of text has a third of them.
std::vector<int64_t> TapsOnImage(const WindowAxis& y, const WindowAxis& x) {
  const auto on_image = [](const WindowAxis& axis, int64_t tap) {
    const int64_t first = tap * axis.dilation - axis.pad_before;
    return first < axis.input && first + (axis.output - 1) * axis.stride >= 0;
  };
  std::vector<int64_t> taps;
  for (int64_t tap = 0; tap < y.kernel * x.kernel; ++tap) {
    if (on_image(y, tap / x.kernel) && on_image(x, tap % x.kernel)) taps.push_back(tap);
  }
  return taps.empty() ? std::vector<int64_t>{0} : taps;
}

// Only an input that is padded, or rounded to integers, is copied.
class DirectConv {
 public:
  DirectConv(KernelSetup& setup, const PackedConv& conv)
      : conv_(conv),
        used_(TapsOnImage(conv.window.axes[1], conv.window.axes[2])),
        channels_first_(setup.Bool("input_channels_first")),
        channels_(conv.window.input_channels / conv.window.groups),
        inputs_(conv.operands.Elements(channels_)),
        outputs_(conv.window.output_channels / conv.window.groups),
        patches_(conv.window, inputs_ * conv.window.groups, channels_first_),
        form_(conv.operands.form().Fitted(channels_first_ ? 1 : inputs_, outputs_)),
        group_bytes_(PackedMatrix::ByteSize(std::ssize(used_) * inputs_, outputs_, form_)),
        storage_(setup,
                 conv.Layout(
                     absl::StrCat("direct ", used_.front(), " ", used_.back(), " ", form_.terms)),
                 conv.window.groups * group_bytes_, conv.filter, conv.bias,
                 conv.operands.scales()) {
    if (patches_.padded() || form_.words) padded_ = Reserve<float>(setup, patches_.size());
  }

  absl::Status operator()(KernelArgs& args) {
    if (elements_.empty()) FindPatches();
    float* packed = storage_.Get(args, [&](float* memory) { Pack(args, memory); });
    const auto* input = args.In<float>(conv_.input);
    if (padded_ >= 0) {
      if (!Pad(input, args.workspace<float>(padded_))) return conv_.operands.RunBody(args);
      input = args.workspace<float>(padded_);
    }
    const auto* residual = args.In<float>(conv_.residual);
    const Window& window = conv_.window;
    const int64_t lines = conv_.SharesColumns() ? window.batch * window.axes[1].output : 1;
    const auto multiply = [&](int64_t first, int64_t last, int) {
      for (int64_t group = first; group < last; ++group) {
        const int64_t column = group * outputs_;
        Weights(packed, group)
            .Multiply(window.batch * window.output_pixels(),
                      {input + group * inputs_ * patches_.channel_stride(), patches_.pixel_stride(),
                       starts_.empty() ? nullptr : starts_.data(),
                       elements_.empty() ? nullptr : elements_.data()},
                      {args.Out<float>(conv_.output) + column, window.output_channels,
                       residual ? residual + column : nullptr, conv_.epilogue},
                      lines);
      }
    };
    ParallelFor(window.groups, 4, multiply);
    return absl::OkStatus();
  }

 private:
  void FindPatches() {
    const auto& [z, y, x] = conv_.window.axes;
    const bool plain =
        !channels_first_ && conv_.window.taps() == 1 && y.stride == 1 && x.stride == 1;
    if (!plain) starts_ = patches_.Starts();
    if (!plain || form_.words) elements_ = patches_.Elements(used_, inputs_);
  }

  PackedMatrix Weights(float* packed, int64_t group) const {
    return {std::ssize(used_) * inputs_, outputs_, packed + group * group_bytes_ / sizeof(float),
            bool{conv_.bias}, form_};
  }

  void Pack(const KernelArgs& args, float* packed) const {
    const auto* bias = args.In<float>(conv_.bias);
    const int64_t taps = conv_.window.taps();
    for (int64_t group = 0; group < conv_.window.groups; ++group) {
      PackedMatrix matrix = Weights(packed, group);
      matrix.SetBias(bias ? bias + group * outputs_ : nullptr);
      if (conv_.operands.narrow()) {
        const int64_t run = inputs_ * conv_.operands.word_size();
        conv_.operands.Pack(args, matrix, group * outputs_, channels_ * taps, [&](int64_t row) {
          return row % run < channels_ ? row % run * taps + used_[row / run] : -1;
        });
        continue;
      }
      const float* filter = args.In<float>(conv_.filter) + group * outputs_ * inputs_ * taps;
      for (int64_t i = 0; i < std::ssize(used_); ++i)
        matrix.PackRows(i * inputs_, inputs_, filter + used_[i], taps, inputs_ * taps);
    }
  }

  // False if NarrowOperands::Stage fails.
  bool Pad(const float* input, float* padded) const {
    const int64_t runs = conv_.window.axes[2].input * (channels_first_ ? 1 : conv_.window.groups);
    const int64_t run = channels_first_ ? 1 : channels_;
    std::atomic<bool> staged = true;
    patches_.Pad(padded, conv_.operands.Zero(), [&](int64_t row, float* to) {
      if (!conv_.operands.Stage(input + row * runs * run, runs, run, to)) staged = false;
    });
    return staged;
  }

  PackedConv conv_;
  std::vector<int64_t> used_;  // The taps that count.
  bool channels_first_;
  int64_t channels_;  // Of one group of the input.
  int64_t inputs_;    // The elements of the left matrix that those are.
  int64_t outputs_;
  Patches patches_;
  MatrixForm form_;
  int64_t group_bytes_;
  int64_t padded_ = -1;  // In the workspace.
  PackedStorage storage_;
  std::vector<int64_t> starts_;
  std::vector<int64_t> elements_;
};

// Each row of the input makes one row of the output for each row of the filter.
Kernel TiledTransposedConv(const KernelSetup& setup, const PackedConv& conv) {
  const WindowAxis y = conv.window.axes[1];
  const WindowAxis x = conv.window.axes[2];
  const int64_t inputs = conv.window.output_channels;
  const int64_t outputs = conv.window.input_channels;
  const int64_t columns = x.kernel * outputs;
  const MatrixForm form = MatrixForm().Fitted(inputs, columns);
  const int64_t row_bytes = PackedMatrix::ByteSize(inputs, columns, form);
  PackedStorage storage(setup, conv.Layout("transposed"), y.kernel * row_bytes, conv.filter,
                        conv.bias);
  const auto weights = [=](float* packed, int64_t row) {
    return PackedMatrix(inputs, columns, packed + row * row_bytes / sizeof(float), bool{conv.bias},
                        form);
  };
  const auto pack = [=](const KernelArgs& args, float* packed) {
    std::vector<float> line(columns);
    for (int64_t row = 0; row < y.kernel; ++row) {
      PackedMatrix matrix = weights(packed, row);
      for (int64_t i = 0; i < inputs; ++i) {
        for (int64_t j = 0; j < columns; ++j) {
          const int64_t plane = i * outputs + j % outputs;
          line[j] = args.In<float>(conv.filter)[(plane * y.kernel + row) * x.kernel + j / outputs];
        }
        matrix.PackRows(i, 1, line.data(), 0, 1);
      }
      for (int64_t j = 0; conv.bias && j < columns; ++j)
        line[j] = args.In<float>(conv.bias)[j % outputs];
      matrix.SetBias(conv.bias ? line.data() : nullptr);
    }
  };
  return [=](KernelArgs& args) mutable {
    float* packed = storage.Get(args, [&](float* memory) { pack(args, memory); });
    const auto multiply = [&](int64_t first, int64_t last, int) {
      for (int64_t row = first; row < last; ++row) {
        const float* input = args.In<float>(conv.input) + row / y.kernel * x.output * inputs;
        float* output = args.Out<float>(conv.output) + row * x.output * columns;
        weights(packed, row % y.kernel)
            .Multiply(x.output, {input, inputs}, {output, columns, nullptr, conv.epilogue});
      }
    };
    ParallelFor(conv.window.batch * y.input, GrainFor(x.output * inputs), multiply);
    return absl::OkStatus();
  };
}

absl::StatusOr<Kernel> PreparePackedConv(KernelSetup& setup) {
  OARLOCK_ASSIGN_OR_RETURN(const Window window, PackedWindow(setup));
  OARLOCK_ASSIGN_OR_RETURN(const Epilogue epilogue, EpilogueOf(setup, "activation_type"));
  const Operand filter = setup.In("Filter");
  const NarrowOperands operands(setup, filter, window.taps() * filter.type.dim(1));
  const PackedConv conv = {window,
                           setup.In("Input"),
                           filter,
                           setup.In("Bias"),
                           setup.In("Residual"),
                           setup.Out("Output"),
                           epilogue,
                           operands};
  if (!conv.output || conv.output.type.size() == 0) return ZeroResults({});
  if (setup.type().ends_with("transpose")) return TiledTransposedConv(setup, conv);
  if (!setup.Bool("input_channels_first")) {
    if (setup.Bool("winograd") && GainsFromWinograd(window) && !operands.narrow())
      return WinogradConv(setup, conv);
    if (IsDepthwise(window) && !conv.residual && !operands.form().words)
      return DepthwiseConv(setup, conv);
  } else if (operands.form().words) {
    return Unsupported("a rounded input must be channels-last");
  }
  return Kernel(DirectConv(setup, conv));
}

}  // namespace

OARLOCK_KERNELS {
  for (const char* type : {"packed_conv2d", "packed_conv2d_transpose"}) {
    RegisterKernel(Device::kCpu, type,
                   ByFloatType({"Input", "Bias", "Residual"}, PreparePackedConv, nullptr));
  }
}

}  // namespace oarlock
