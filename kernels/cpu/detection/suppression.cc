// Non-maximum suppression.
#include <cmath>

#include "kernels/cpu/detection/box.h"
#include "kernels/cpu/tensor/common.h"
#include "kernels/cpu/tensor/offsets.h"

namespace oarlock::tensor_ops {
namespace {

// Scores are [images, classes, boxes] for boxes that the classes share, or [boxes, classes] with a
// box for each score.
class Detector {
 public:
  explicit Detector(KernelSetup& setup)
      : matrix_(setup.type() == "matrix_nms"),
        sets_lod_(!matrix_ && setup.type() != "multiclass_nms3"),
        boxes_(setup.In("BBoxes")),
        scores_(setup.In("Scores")),
        box_counts_(setup.In("RoisNum")),
        out_(setup.Out("Out")),
        index_(setup.Out("Index")),
        counts_(setup.Out(matrix_ ? "RoisNum" : "NmsRoisNum")),
        batched_(scores_.type.rank() == 3),
        background_(setup.Int("background_label")),
        per_class_(setup.Int("nms_top_k")),
        per_image_(setup.Int("keep_top_k")),
        min_score_(static_cast<float>(setup.Float("score_threshold"))),
        max_overlap_(matrix_ ? 0 : static_cast<float>(setup.Float("nms_threshold"))),
        eta_(matrix_ ? 0 : static_cast<float>(setup.Float("nms_eta"))),
        min_decayed_score_(matrix_ ? static_cast<float>(setup.Float("post_threshold")) : 0),
        sigma_(matrix_ ? static_cast<float>(setup.Float("gaussian_sigma")) : 0),
        gaussian_(matrix_ && setup.Bool("use_gaussian")),
        extra_(setup.Bool("normalized") ? 0 : 1) {}

  absl::Status operator()(KernelArgs& args) {
    std::vector<int64_t> starts;
    if (batched_) {
      for (int64_t i = 0; i <= scores_.type.dim(0); ++i) starts.push_back(i * scores_.type.dim(2));
    } else {
      OARLOCK_ASSIGN_OR_RETURN(starts, CountedOffsets(args, boxes_, box_counts_));
    }
    found_.clear();
    std::vector<int64_t> offsets = {0};
    for (int64_t image = 0; image < SequenceCount(starts); ++image) {
      DetectInImage(args, image, starts[image], starts[image + 1]);
      found_.insert(found_.end(), in_image_.begin(), in_image_.end());
      offsets.push_back(std::ssize(found_));
    }
    return Write(args, offsets);
  }

 private:
  void DetectInImage(const KernelArgs& args, int64_t image, int64_t begin, int64_t end) {
    const int64_t classes = scores_.type.dim(1);
    in_image_.clear();
    for (int64_t label = 0; label < classes; ++label) {
      if (label == background_) continue;
      in_class_.clear();
      for (int64_t i = begin; i < end; ++i) {
        const int64_t index = batched_ ? i : i * classes + label;
        const int64_t place =
            batched_ ? (image * classes + label) * (end - begin) + i - begin : index;
        const float score = args.In<float>(scores_)[place];
        if (score > min_score_)
          in_class_.push_back({args.In<Box>(boxes_)[index], score, index, label});
      }
      KeepBest(in_class_, per_class_);
      if (matrix_) {
        Decay();
      } else {
        Suppress(in_class_, max_overlap_, eta_, extra_);
      }
      in_image_.insert(in_image_.end(), in_class_.begin(), in_class_.end());
    }
    KeepBest(in_image_, per_image_);
    if (matrix_) return;
    std::ranges::stable_sort(in_image_, {}, [&](const Candidate& candidate) {
      return std::pair(candidate.label, batched_ ? 0 : candidate.index);
    });
  }

  // Lowers each score by its overlap with better boxes, allowing for how suppressed those are.
  void Decay() {
    greatest_overlaps_.assign(in_class_.size(), 0);
    for (size_t i = 0; i < in_class_.size(); ++i) {
      float decay = 1;
      for (size_t j = 0; j < i; ++j) {
        const float overlap = Overlap(in_class_[i].box, in_class_[j].box, extra_);
        const float own = greatest_overlaps_[j];
        greatest_overlaps_[i] = std::max(greatest_overlaps_[i], overlap);
        decay = std::min(decay, gaussian_ ? std::exp((own * own - overlap * overlap) * sigma_)
                                          : (1 - overlap) / (1 - own));
      }
      in_class_[i].score *= decay;
    }
    std::erase_if(in_class_,
                  [&](const Candidate& each) { return each.score <= min_decayed_score_; });
  }

  absl::Status Write(KernelArgs& args, std::vector<int64_t> offsets) const {
    const int64_t count = std::ssize(found_);
    OARLOCK_RETURN_IF_ERROR(WriteLengths(args, counts_, offsets));
    const bool placeholder = count == 0 && !index_ && !matrix_;
    OARLOCK_RETURN_IF_ERROR(args.Allocate(out_, placeholder ? Dims{1, 1} : Dims{count, 6}));
    OARLOCK_RETURN_IF_ERROR(args.Allocate(index_, {count, 1}));
    if (placeholder && out_) {
      *args.Out<float>(out_) = -1;
      offsets = {0, 1};
    }
    for (int64_t i = 0; i < count; ++i) {
      const auto& [box, score, index, label] = found_[i];
      const float row[] = {
          static_cast<float>(label), score, box.left, box.top, box.right, box.bottom};
      if (out_) std::ranges::copy(row, args.Out<float>(out_) + 6 * i);
      if (index_) args.Out<int32_t>(index_)[i] = static_cast<int32_t>(index);
    }
    for (const Result& result : {out_, index_}) {
      if (result) args.SetLod(result, sets_lod_ ? Lod{offsets} : Lod());
    }
    return absl::OkStatus();
  }

  bool matrix_;
  bool sets_lod_;  // The newer ops give only counts.
  Operand boxes_;
  Operand scores_;
  Operand box_counts_;
  Result out_;
  Result index_;
  Result counts_;
  bool batched_;
  int64_t background_;
  int64_t per_class_;
  int64_t per_image_;
  float min_score_;
  float max_overlap_;
  float eta_;
  float min_decayed_score_;
  float sigma_;
  bool gaussian_;
  float extra_;
  // These keep their memory between runs.
  std::vector<Candidate> in_class_;
  std::vector<Candidate> in_image_;
  std::vector<Candidate> found_;
  std::vector<float> greatest_overlaps_;
};

absl::StatusOr<Kernel> PrepareDetections(KernelSetup& setup) {
  OARLOCK_RETURN_IF_ERROR(RequireF32(setup.Input("Scores")));
  if (setup.Input("BBoxes").dim(2) != 4) return Unsupported("polygons are not supported");
  return Kernel(Detector(setup));
}

// The boxes come in order of their scores.
absl::StatusOr<Kernel> PrepareNms(KernelSetup& setup) {
  const Operand boxes = setup.In("Boxes");
  const Result out = setup.Out("KeepBoxesIdxs");
  OARLOCK_RETURN_IF_ERROR(RequireF32(boxes.type));
  const auto threshold = static_cast<float>(setup.Float("iou_threshold"));
  return Kernel([=, kept = std::vector<Candidate>()](KernelArgs& args) mutable -> absl::Status {
    kept.clear();
    for (int64_t i = 0; i < boxes.type.dim(0); ++i) kept.push_back({args.In<Box>(boxes)[i], 0, i});
    Suppress(kept, threshold, 1, 0);
    OARLOCK_RETURN_IF_ERROR(args.Allocate(out, {std::ssize(kept)}));
    if (out) std::ranges::transform(kept, args.Out<int64_t>(out), &Candidate::index);
    return absl::OkStatus();
  });
}

}  // namespace

OARLOCK_KERNELS {
  RegisterAll("multiclass_nms multiclass_nms2 multiclass_nms3 matrix_nms", PrepareDetections);
  RegisterAll("nms", PrepareNms);
}

}  // namespace oarlock::tensor_ops
