// Pools the bins of each box: roi_align averages bilinear samples, psroi_pool averages pixels, and
// roi_pool takes their maximum. The pixels and weights of a bin are worked out for each axis alone,
// once for all channels.
#include <cmath>

#include "kernels/cpu/detection/box.h"
#include "kernels/cpu/tensor/common.h"
#include "kernels/cpu/tensor/offsets.h"
#include "support/threads.h"

namespace oarlock::tensor_ops {
namespace {

// Boxes are data, and one far larger than any image would otherwise take hours.
constexpr int64_t kMaxSamplesPerAxis = 1 << 16;

struct Tap {
  int64_t pixel;
  float weight;
};

enum class Method : uint8_t { kAlign, kAverage, kMaximum };

class AxisTaps {
 public:
  AxisTaps(const OpView& op, Method method, int64_t length, int64_t bins)
      : method_(method),
        length_(length),
        bins_(bins),
        samples_(method == Method::kAlign ? op.Int("sampling_ratio") : 0),
        scale_(static_cast<float>(op.Float("spatial_scale"))),
        aligned_(method == Method::kAlign && op.Bool("aligned")) {}

  absl::Status Cover(float near_edge, float far_edge) {
    taps_.clear();
    ends_.assign(1, 0);
    if (method_ != Method::kAlign) return CoverPixels(near_edge, far_edge), absl::OkStatus();
    const float shift = aligned_ ? 0.5F : 0;
    const float start = near_edge * scale_ - shift;
    const float extent = far_edge * scale_ - shift - start;
    const float bin_size = (aligned_ ? extent : std::max(extent, 1.0F)) / static_cast<float>(bins_);
    const float samples = samples_ > 0 ? static_cast<float>(samples_) : std::ceil(bin_size);
    OARLOCK_REQUIRE(samples * static_cast<float>(bins_) <= kMaxSamplesPerAxis, "a box from ",
                    near_edge, " to ", far_edge, " needs more than ", kMaxSamplesPerAxis,
                    " samples");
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
  // Edges are rounded to pixels: of the feature map for a maximum, and otherwise of the picture.
  void CoverPixels(float near_edge, float far_edge) {
    const bool whole = method_ == Method::kMaximum;
    const float start = whole ? std::round(near_edge * scale_) : std::round(near_edge) * scale_;
    const float end =
        whole ? std::round(far_edge * scale_) + 1 : (std::round(far_edge) + 1) * scale_;
    const float bin_size = std::max(end - start, whole ? 1 : 0.1F) / static_cast<float>(bins_);
    const auto edge = [&](int64_t bin, bool up) {
      const float at = static_cast<float>(bin) * bin_size + (whole ? 0 : start);
      const double pixel = (up ? std::ceil(at) : std::floor(at)) + (whole ? start : 0);
      return static_cast<int64_t>(std::fmin(std::fmax(pixel, 0), length_));
    };
    for (int64_t bin = 0; bin < bins_; ++bin) {
      const int64_t first = edge(bin, false);
      const int64_t count = edge(bin + 1, true) - first;
      for (int64_t i = 0; i < count; ++i)
        taps_.push_back({first + i, 1 / static_cast<float>(count)});
      ends_.push_back(taps_.size());
    }
  }

  void AddSample(double position, float weight) {
    if (!(position >= -1 && position <= static_cast<double>(length_))) return;
    position = std::clamp(position, 0.0, static_cast<double>(length_ - 1));
    const auto low = static_cast<int64_t>(position);
    const auto beyond = static_cast<float>(position - static_cast<double>(low));
    taps_.push_back({low, (1 - beyond) * weight});
    taps_.push_back({std::min(low + 1, length_ - 1), beyond * weight});
  }

  Method method_;
  int64_t length_;
  int64_t bins_;
  int64_t samples_;
  float scale_;
  bool aligned_;
  std::vector<Tap> taps_;
  std::vector<size_t> ends_;
};

// The gradient sends each bin back along the same taps.
class BoxPooling {
 public:
  BoxPooling(KernelSetup& setup, Method method)
      : method_(method),
        backward_(setup.Has("Out@GRAD")),
        in_(setup.In(backward_ ? "Out@GRAD" : "X")),
        boxes_(setup.In("ROIs")),
        counts_(setup.In("RoisNum")),
        places_(setup.In("Argmax")),
        out_(setup.Out(backward_ ? "X@GRAD" : "Out")),
        found_(setup.Out("Argmax")),
        images_(setup.Input("X")),
        height_(setup.Int("pooled_height")),
        width_(setup.Int("pooled_width")),
        rows_(setup, method, images_.dim(2), height_),
        columns_(setup, method, images_.dim(3), width_) {}

  absl::Status operator()(KernelArgs& args) {
    OARLOCK_ASSIGN_OR_RETURN(const auto offsets, CountedOffsets(args, boxes_, counts_));
    OARLOCK_REQUIRE(SequenceCount(offsets) == images_.dim(0), "ROIs has boxes for ",
                    SequenceCount(offsets), " images, but X is ", images_);
    FillZeros(args.Out(out_), out_.type.byte_size());
    if (places_) return SendToMaxima(args, offsets);
    const int64_t channels = (backward_ ? in_.type : out_.type).dim(1);
    for (int64_t image = 0; image < images_.dim(0); ++image) {
      for (int64_t i = offsets[image]; i < offsets[image + 1]; ++i) {
        const Box& box = args.In<Box>(boxes_)[i];
        OARLOCK_RETURN_IF_ERROR(rows_.Cover(box.top, box.bottom));
        OARLOCK_RETURN_IF_ERROR(columns_.Cover(box.left, box.right));
        ParallelFor(
            channels, GrainFor(64 * height_ * width_), [&](int64_t begin, int64_t end, int) {
              for (int64_t c = begin; c < end; ++c) {
                method_ == Method::kMaximum ? Maximize(args, image * channels + c, i * channels + c)
                                            : Average(args, image * channels + c, i * channels + c);
              }
            });
      }
    }
    if (!backward_) args.SetLod(out_, {});
    if (found_) args.SetLod(found_, {});
    return absl::OkStatus();
  }

 private:
  void Maximize(const KernelArgs& args, int64_t image_plane, int64_t box_plane) const {
    const float* plane = args.In<float>(in_) + image_plane * images_.dim(2) * images_.dim(3);
    for (int64_t bin = 0; bin < height_ * width_; ++bin) {
      float top = 0;
      int64_t place = -1;
      for (const Tap& row : rows_.OfBin(bin / width_)) {
        for (const Tap& column : columns_.OfBin(bin % width_)) {
          const int64_t i = row.pixel * images_.dims()[3] + column.pixel;
          if (place < 0 || (!(plane[i] <= top) && !std::isnan(top))) top = plane[place = i];
        }
      }
      args.Out<float>(out_)[box_plane * height_ * width_ + bin] = top;
      if (found_) args.Out<int64_t>(found_)[box_plane * height_ * width_ + bin] = place;
    }
  }

  absl::Status SendToMaxima(const KernelArgs& args, Offsets offsets) const {
    const int64_t channels = images_.dim(1);
    const int64_t pixels = images_.dim(2) * images_.dim(3);
    for (int64_t i = 0, image = 0; i < in_.type.size(); ++i) {
      const int64_t box_plane = i / (height_ * width_);
      while (box_plane / channels >= offsets[image + 1]) ++image;
      const int64_t place = args.In<int64_t>(places_)[i];
      OARLOCK_REQUIRE(place >= -1 && place < pixels, "Argmax holds ", place,
                      ", outside an image of ", pixels, " pixels");
      float* plane = args.Out<float>(out_) + (image * channels + box_plane % channels) * pixels;
      if (place >= 0) plane[place] += args.In<float>(in_)[i];
    }
    return absl::OkStatus();
  }

  void Average(const KernelArgs& args, int64_t image_plane, int64_t box_plane) const {
    const float* in = args.In<float>(in_);
    float* out = args.Out<float>(out_);
    for (int64_t bin = 0; bin < height_ * width_; ++bin) {
      const int64_t pooled = box_plane * height_ * width_ + bin;
      // psroi_pool has a channel for each bin.
      const int64_t plane =
          method_ == Method::kAverage ? image_plane * height_ * width_ + bin : image_plane;
      const std::span<const Tap> columns = columns_.OfBin(bin % width_);
      for (const Tap& row : rows_.OfBin(bin / width_)) {
        const int64_t line = (plane * images_.dims()[2] + row.pixel) * images_.dims()[3];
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

  Method method_;
  bool backward_;
  Operand in_;
  Operand boxes_;
  Operand counts_;
  Operand places_;
  Result out_;
  Result found_;
  Type images_;
  int64_t height_;
  int64_t width_;
  AxisTaps rows_;
  AxisTaps columns_;
};

}  // namespace

OARLOCK_KERNELS {
  for (const auto& [type, method] : {std::pair("roi_align", Method::kAlign),
                                     {"psroi_pool", Method::kAverage},
                                     {"roi_pool", Method::kMaximum}}) {
    const auto prepare = [method](KernelSetup& setup, const Result& out) -> absl::StatusOr<Kernel> {
      OARLOCK_RETURN_IF_ERROR(RequireF32(out.type));
      return Kernel(BoxPooling(setup, method));
    };
    RegisterSingle(type, "Out", prepare);
    RegisterSingle(absl::StrCat(type, "_grad"), "X@GRAD", prepare);
  }
}

}  // namespace oarlock::tensor_ops
