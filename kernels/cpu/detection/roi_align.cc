// Averages bilinear samples over the bins of each box. Samples lie on a grid, so their weights are
// worked out for each axis alone, once for all channels.
#include <cmath>

#include "kernels/cpu/detection/box.h"
#include "kernels/cpu/tensor/common.h"
#include "kernels/cpu/tensor/offsets.h"
#include "kernels/cpu/threads.h"

namespace oarlock::tensor_ops {
namespace {

// Boxes are data, and one far larger than any image would otherwise take hours.
constexpr int64_t kMaxSamplesPerAxis = 1 << 16;

struct Tap {
  int64_t pixel;
  float weight;
};

class AxisTaps {
 public:
  AxisTaps(const OpView& op, int64_t length, int64_t bins)
      : length_(length),
        bins_(bins),
        samples_(op.Int("sampling_ratio")),
        scale_(static_cast<float>(op.Float("spatial_scale"))),
        aligned_(op.Bool("aligned")) {}

  absl::Status Cover(float near_edge, float far_edge) {
    const float shift = aligned_ ? 0.5F : 0;
    const float start = near_edge * scale_ - shift;
    const float extent = far_edge * scale_ - shift - start;
    const float bin_size = (aligned_ ? extent : std::max(extent, 1.0F)) / static_cast<float>(bins_);
    const float samples = samples_ > 0 ? static_cast<float>(samples_) : std::ceil(bin_size);
    OARLOCK_REQUIRE(samples * static_cast<float>(bins_) <= kMaxSamplesPerAxis, "a box from ",
                    near_edge, " to ", far_edge, " needs more than ", kMaxSamplesPerAxis,
                    " samples");
    taps_.clear();
    ends_.assign(1, 0);
    for (int64_t bin = 0; bin < bins_; ++bin) {
      for (int i = 0; static_cast<float>(i) < samples; ++i) {
        const float within = (static_cast<float>(i) + 0.5F) / samples;
        AddSample(start + bin_size * (static_cast<float>(bin) + within), 1 / samples);
      }
      ends_.push_back(taps_.size());
    }
    return absl::OkStatus();
  }

  std::span<const Tap> OfBin(int64_t bin) const {
    return std::span(taps_).subspan(ends_[bin], ends_[bin + 1] - ends_[bin]);
  }

 private:
  void AddSample(double position, float weight) {
    if (!(position >= -1 && position <= static_cast<double>(length_))) return;
    position = std::clamp(position, 0.0, static_cast<double>(length_ - 1));
    const auto low = static_cast<int64_t>(position);
    const auto beyond = static_cast<float>(position - static_cast<double>(low));
    taps_.push_back({low, (1 - beyond) * weight});
    taps_.push_back({std::min(low + 1, length_ - 1), beyond * weight});
  }

  int64_t length_;
  int64_t bins_;
  int64_t samples_;
  float scale_;
  bool aligned_;
  std::vector<Tap> taps_;
  std::vector<size_t> ends_;
};

// The gradient sends each bin back along the same taps.
class RoiAlign {
 public:
  RoiAlign(KernelSetup& setup, const Result& out)
      : backward_(setup.Has("Out@GRAD")),
        in_(setup.In(backward_ ? "Out@GRAD" : "X")),
        boxes_(setup.In("ROIs")),
        counts_(setup.In("RoisNum")),
        out_(out),
        images_(setup.Input("X")),
        height_(setup.Int("pooled_height")),
        width_(setup.Int("pooled_width")),
        rows_(setup, images_.dim(2), height_),
        columns_(setup, images_.dim(3), width_) {}

  absl::Status operator()(KernelArgs& args) {
    OARLOCK_ASSIGN_OR_RETURN(const auto offsets, CountedOffsets(args, boxes_, counts_));
    OARLOCK_REQUIRE(SequenceCount(offsets) == images_.dim(0), "ROIs has boxes for ",
                    SequenceCount(offsets), " images, but X is ", images_);
    FillZeros(args.Out(out_), out_.type.byte_size());
    const int64_t channels = images_.dim(1);
    for (int64_t image = 0; image < images_.dim(0); ++image) {
      for (int64_t i = offsets[image]; i < offsets[image + 1]; ++i) {
        const Box& box = args.In<Box>(boxes_)[i];
        OARLOCK_RETURN_IF_ERROR(rows_.Cover(box.top, box.bottom));
        OARLOCK_RETURN_IF_ERROR(columns_.Cover(box.left, box.right));
        ParallelFor(channels, GrainFor(64 * height_ * width_),
                    [&](int64_t begin, int64_t end, int) {
                      for (int64_t c = begin; c < end; ++c)
                        Pool(args, image * channels + c, i * channels + c);
                    });
      }
    }
    if (!backward_) args.SetLod(out_, {});
    return absl::OkStatus();
  }

 private:
  void Pool(const KernelArgs& args, int64_t image_plane, int64_t box_plane) const {
    const float* in = args.In<float>(in_);
    float* out = args.Out<float>(out_);
    for (int64_t bin = 0; bin < height_ * width_; ++bin) {
      const int64_t pooled = box_plane * height_ * width_ + bin;
      const std::span<const Tap> columns = columns_.OfBin(bin % width_);
      for (const Tap& row : rows_.OfBin(bin / width_)) {
        const int64_t line = (image_plane * images_.dims()[2] + row.pixel) * images_.dims()[3];
        if (backward_) {
          for (const Tap& tap : columns)
            out[line + tap.pixel] += row.weight * tap.weight * in[pooled];
        } else {
          float sum = 0;
          for (const Tap& tap : columns) sum += tap.weight * in[line + tap.pixel];
          out[pooled] += row.weight * sum;
        }
      }
    }
  }

  bool backward_;
  Operand in_;
  Operand boxes_;
  Operand counts_;
  Result out_;
  Type images_;
  int64_t height_;
  int64_t width_;
  AxisTaps rows_;
  AxisTaps columns_;
};

absl::StatusOr<Kernel> PrepareRoiAlign(KernelSetup& setup, const Result& out) {
  OARLOCK_RETURN_IF_ERROR(RequireF32(out.type));
  return Kernel(RoiAlign(setup, out));
}

}  // namespace

OARLOCK_KERNELS {
  RegisterSingle("roi_align", "Out", PrepareRoiAlign);
  RegisterSingle("roi_align_grad", "X@GRAD", PrepareRoiAlign);
}

}  // namespace oarlock::tensor_ops
