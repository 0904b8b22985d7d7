// Kernels that turn a network's numbers into boxes, and back.
#include <cmath>

#include "kernels/cpu/detection/box.h"
#include "kernels/cpu/tensor/common.h"
#include "kernels/cpu/tensor/offsets.h"

namespace oarlock::tensor_ops {
namespace {

Box Encoded(const Box& box, const Box& prior, const float* variances, float extra) {
  const float width = prior.Width(extra);
  const float height = prior.Height(extra);
  return {((box.left + box.right) / 2 - (prior.left + width / 2)) / width / variances[0],
          ((box.top + box.bottom) / 2 - (prior.top + height / 2)) / height / variances[1],
          std::log(std::abs(box.Width(extra) / width)) / variances[2],
          std::log(std::abs(box.Height(extra) / height)) / variances[3]};
}

absl::StatusOr<Kernel> PrepareBoxCoder(KernelSetup& setup, const Result& out) {
  OARLOCK_RETURN_IF_ERROR(RequireF32(out.type));
  const Operand priors = setup.In("PriorBox");
  const Operand variances = setup.In("PriorBoxVar");
  const Operand targets = setup.In("TargetBox");
  const std::vector<double> listed = setup.Floats("variance");
  std::vector<float> shared(listed.begin(), listed.end());
  shared.resize(4, 1);
  const float extra = setup.Bool("box_normalized") ? 0 : 1;
  const bool encodes = setup.String("code_type") == "encode_center_size";
  const bool prior_per_column = encodes || setup.Int("axis") == 0;
  return Kernel([=](KernelArgs& args) {
    const int64_t columns = out.type.dim(1);
    for (int64_t i = 0; i < out.type.size() / 4; ++i) {
      const int64_t index = prior_per_column ? i % columns : i / columns;
      const Box& prior = args.In<Box>(priors)[index];
      const float* variance = variances ? args.In<float>(variances) + 4 * index : shared.data();
      args.Out<Box>(out)[i] =
          encodes ? Encoded(args.In<Box>(targets)[i / columns], prior, variance, extra)
                  : args.In<Box>(targets)[i].Decoded(prior, variance, extra, INFINITY);
    }
    args.SetLod(out, args.lod(targets));
    return absl::OkStatus();
  });
}

absl::StatusOr<Kernel> PrepareBoxClip(KernelSetup& setup, const Result& out) {
  OARLOCK_RETURN_IF_ERROR(RequireF32(out.type));
  const Operand boxes = setup.In("Input");
  const Operand images = setup.In("ImInfo");
  return Kernel([=](KernelArgs& args) -> absl::Status {
    OARLOCK_ASSIGN_OR_RETURN(const Offsets offsets, RowOffsets(args, boxes));
    OARLOCK_REQUIRE(SequenceCount(offsets) <= images.type.dim(0), "ImInfo has too few rows");
    const int64_t per_row = boxes.type.size() / boxes.type.dim(0) / 4;
    for (int64_t image = 0; image < SequenceCount(offsets); ++image) {
      const float* info = args.In<float>(images) + 3 * image;  // Height, width and scale.
      for (int64_t i = offsets[image] * per_row; i < offsets[image + 1] * per_row; ++i) {
        args.Out<Box>(out)[i] = args.In<Box>(boxes)[i].Clipped(std::round(info[1] / info[2]) - 1,
                                                               std::round(info[0] / info[2]) - 1);
      }
    }
    return absl::OkStatus();
  });
}

float Logistic(float x) { return 1 / (1 + std::exp(-x)); }

class YoloDecoder {
 public:
  explicit YoloDecoder(KernelSetup& setup)
      : x_(setup.In("X")),
        sizes_(setup.In("ImgSize")),
        boxes_(setup.Out("Boxes")),
        scores_(setup.Out("Scores")),
        anchors_(setup.Ints("anchors")),
        classes_(setup.Int("class_num")),
        threshold_(static_cast<float>(setup.Float("conf_thresh"))),
        downsampling_(static_cast<float>(setup.Int("downsample_ratio"))),
        stretch_(static_cast<float>(setup.Float("scale_x_y"))),
        overlap_share_(static_cast<float>(setup.Float("iou_aware_factor"))),
        has_overlaps_(setup.Bool("iou_aware")),
        clips_(setup.Bool("clip_bbox")) {}

  absl::Status operator()(KernelArgs& args) const {
    if (boxes_) FillZeros(args.Out(boxes_), boxes_.type.byte_size());
    if (scores_) FillZeros(args.Out(scores_), scores_.type.byte_size());
    const int64_t cells = x_.type.dim(2) * x_.type.dim(3);
    const int64_t anchors = std::ssize(anchors_) / 2;
    for (int64_t i = 0; i < x_.type.dim(0) * anchors * cells; ++i) {
      const int64_t image = i / cells / anchors;
      const int64_t anchor = i / cells % anchors;
      // The channels of a cell: an overlap per anchor, if any, and then each anchor's numbers.
      const float* channels = args.In<float>(x_) + image * x_.type.dim(1) * cells + i % cells;
      const float* numbers =
          channels + ((has_overlaps_ ? anchors : 0) + anchor * (5 + classes_)) * cells;
      float confidence = Logistic(numbers[4 * cells]);
      if (has_overlaps_) {
        confidence = std::pow(confidence, 1 - overlap_share_) *
                     std::pow(Logistic(channels[anchor * cells]), overlap_share_);
      }
      if (confidence < threshold_) continue;
      if (boxes_) {
        args.Out<Box>(boxes_)[i] =
            BoxOf(numbers, anchor, i % cells, args.In<int32_t>(sizes_) + 2 * image);
      }
      for (int64_t c = 0; scores_ && c < classes_; ++c) {
        args.Out<float>(scores_)[i * classes_ + c] =
            confidence * Logistic(numbers[(5 + c) * cells]);
      }
    }
    return absl::OkStatus();
  }

 private:
  Box BoxOf(const float* numbers, int64_t anchor, int64_t cell, const int32_t* image_size) const {
    const int64_t cells = x_.type.dim(2) * x_.type.dim(3);
    const int64_t place[] = {cell % x_.type.dim(3), cell / x_.type.dim(3)};
    float centre[2];
    float size[2];
    for (int i = 0; i < 2; ++i) {
      const float step =
          static_cast<float>(image_size[1 - i]) / static_cast<float>(x_.type.dim(3 - i));
      const float shift = Logistic(numbers[i * cells]) * stretch_ - (stretch_ - 1) / 2;
      centre[i] = (static_cast<float>(place[i]) + shift) * step;
      size[i] = std::exp(numbers[(2 + i) * cells]) * static_cast<float>(anchors_[2 * anchor + i]) *
                step / downsampling_;
    }
    const Box box = Box::Around(centre[0], centre[1], size[0], size[1]);
    if (!clips_) return box;
    return {std::max(0.0F, box.left), std::max(0.0F, box.top),
            std::min(static_cast<float>(image_size[1]) - 1, box.right),
            std::min(static_cast<float>(image_size[0]) - 1, box.bottom)};
  }

  Operand x_;
  Operand sizes_;
  Result boxes_;
  Result scores_;
  Dims anchors_;
  int64_t classes_;
  float threshold_;
  float downsampling_;
  float stretch_;
  float overlap_share_;
  bool has_overlaps_;
  bool clips_;
};

absl::StatusOr<Kernel> PrepareYoloBox(KernelSetup& setup) {
  OARLOCK_RETURN_IF_ERROR(RequireF32(setup.Input("X")));
  return Kernel(YoloDecoder(setup));
}

}  // namespace

OARLOCK_KERNELS {
  RegisterSingle("box_coder", "OutputBox", PrepareBoxCoder);
  RegisterSingle("box_clip", "Output", PrepareBoxClip);
  RegisterAll("yolo_box", PrepareYoloBox);
}

}  // namespace oarlock::tensor_ops
