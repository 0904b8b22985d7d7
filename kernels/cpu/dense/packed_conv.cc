// Channels-last convolutions as products with packed weights.
#include "kernels/cpu/dense/packed_conv.h"

#include <algorithm>
#include <atomic>

#include "kernels/cpu/dense/packed_matrix.h"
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

// Reads each patch where it lies, through tables of offsets. Only an input that is padded, or
// rounded to integers, is copied.
class DirectConv {
 public:
  DirectConv(KernelSetup& setup, const PackedConv& conv)
      : conv_(conv),
        y_(conv.window.axes[1]),
        x_(conv.window.axes[2]),
        used_(TapsOnImage(y_, x_)),
        channels_first_(setup.Bool("input_channels_first")),
        channels_(conv.window.input_channels / conv.window.groups),
        inputs_(conv.operands.Elements(channels_)),
        outputs_(conv.window.output_channels / conv.window.groups),
        // A window that hangs over the end still gives one output, as in Paddle.
        height_(std::max(y_.input + y_.pad_before + y_.pad_after, y_.extent())),
        width_(std::max(x_.input + x_.pad_before + x_.pad_after, x_.extent())),
        pixel_stride_(channels_first_ ? 1 : inputs_ * conv.window.groups),
        channel_stride_(channels_first_ ? height_ * width_ : 1),
        group_bytes_(
            PackedMatrix::ByteSize(std::ssize(used_) * inputs_, outputs_, conv.operands.form())),
        storage_(setup, conv.Layout(absl::StrCat("direct ", used_.front(), " ", used_.back())),
                 conv.window.groups * group_bytes_, conv.filter, conv.bias,
                 conv.operands.scales()) {
    if (height_ != y_.input || width_ != x_.input || conv.operands.form().words) {
      padded_ = Reserve<float>(setup, conv.window.batch * image_size());
    }
  }

  absl::Status operator()(KernelArgs& args) {
    if (taps_.empty()) FindPatches();
    float* packed = storage_.Get(args, [&](float* memory) { Pack(args, memory); });
    const auto* input = args.In<float>(conv_.input);
    if (padded_ >= 0) {
      if (!Pad(input, args.workspace<float>(padded_))) return conv_.operands.RunBody(args);
      input = args.workspace<float>(padded_);
    }
    const auto* residual = args.In<float>(conv_.residual);
    const Window& window = conv_.window;
    const auto multiply = [&](int64_t first, int64_t last, int) {
      for (int64_t group = first; group < last; ++group) {
        const int64_t column = group * outputs_;
        Weights(packed, group)
            .Multiply(window.batch * window.output_pixels(),
                      {input + group * inputs_ * channel_stride_, pixel_stride_,
                       patches_.empty() ? nullptr : patches_.data(),
                       taps_.empty() ? nullptr : taps_.data()},
                      {args.Out<float>(conv_.output) + column, window.output_channels,
                       residual ? residual + column : nullptr, conv_.epilogue});
      }
    };
    ParallelFor(window.groups, 4, multiply);
    return absl::OkStatus();
  }

 private:
  int64_t image_size() const { return height_ * width_ * inputs_ * conv_.window.groups; }

  void FindPatches() {
    const Window& window = conv_.window;
    const bool plain = !channels_first_ && window.taps() == 1 && y_.stride == 1 && x_.stride == 1;
    if (plain && !conv_.operands.form().words) return;
    patches_.reserve(plain ? 0 : window.batch * window.output_pixels());
    for (int64_t n = 0; !plain && n < window.batch; ++n) {
      for (int64_t y = 0; y < y_.output; ++y) {
        for (int64_t x = 0; x < x_.output; ++x) {
          const int64_t pixel = y * y_.stride * width_ + x * x_.stride;
          patches_.push_back(n * image_size() + pixel * pixel_stride_);
        }
      }
    }
    for (const int64_t tap : used_) {
      const int64_t pixel = tap / x_.kernel * y_.dilation * width_ + tap % x_.kernel * x_.dilation;
      for (int64_t c = 0; c < inputs_; ++c) {
        taps_.push_back(pixel * pixel_stride_ + c * channel_stride_);
      }
    }
  }

  PackedMatrix Weights(float* packed, int64_t group) const {
    return {std::ssize(used_) * inputs_, outputs_, packed + group * group_bytes_ / sizeof(float),
            bool{conv_.bias}, conv_.operands.form()};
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
    const int64_t planes = conv_.window.batch * (channels_first_ ? conv_.window.input_channels : 1);
    const int64_t row_size = width_ * pixel_stride_;
    const int64_t runs = x_.input * (channels_first_ ? 1 : conv_.window.groups);
    const int64_t run = channels_first_ ? 1 : channels_;
    const float zero = conv_.operands.Zero();
    std::atomic<bool> staged = true;
    ParallelFor(planes * height_, GrainFor(row_size), [&](int64_t first, int64_t last, int) {
      for (int64_t row = first; row < last; ++row) {
        float* to = padded + row * row_size;
        float* const end = to + row_size;
        const int64_t y = row % height_ - y_.pad_before;
        if (y >= 0 && y < y_.input) {
          to = std::fill_n(to, x_.pad_before * pixel_stride_, zero);
          const float* from = input + (row / height_ * y_.input + y) * runs * run;
          if (!conv_.operands.Stage(from, runs, run, to)) staged = false;
          to += x_.input * pixel_stride_;
        }
        std::fill(to, end, zero);
      }
    });
    return staged;
  }

  PackedConv conv_;
  WindowAxis y_;
  WindowAxis x_;
  std::vector<int64_t> used_;  // The taps that count.
  bool channels_first_;
  int64_t channels_;  // Of one group of the input.
  int64_t inputs_;    // The elements of the left matrix that those are.
  int64_t outputs_;
  int64_t height_;  // With padding.
  int64_t width_;
  int64_t pixel_stride_;
  int64_t channel_stride_;
  int64_t group_bytes_;
  int64_t padded_ = -1;  // In the workspace.
  PackedStorage storage_;
  std::vector<int64_t> patches_;
  std::vector<int64_t> taps_;
};

// Each row of the input makes one row of the output for each row of the filter.
Kernel TiledTransposedConv(const KernelSetup& setup, const PackedConv& conv) {
  const WindowAxis y = conv.window.axes[1];
  const WindowAxis x = conv.window.axes[2];
  const int64_t inputs = conv.window.output_channels;
  const int64_t outputs = conv.window.input_channels;
  const int64_t columns = x.kernel * outputs;
  const int64_t row_bytes = PackedMatrix::ByteSize(inputs, columns);
  PackedStorage storage(setup, conv.Layout("transposed"), y.kernel * row_bytes, conv.filter,
                        conv.bias);
  const auto weights = [=](float* packed, int64_t row) {
    return PackedMatrix(inputs, columns, packed + row * row_bytes / sizeof(float), bool{conv.bias});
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
