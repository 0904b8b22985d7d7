// The region proposals of two-stage detectors, and their way through a feature pyramid.
#include <cmath>

#include "kernels/cpu/detection/box.h"
#include "kernels/cpu/tensor/common.h"
#include "kernels/cpu/tensor/offsets.h"

namespace oarlock::tensor_ops {
namespace {

// The label of each box is its image, and they are in order of that. Any result may be absent.
absl::Status WriteByImage(KernelArgs& args, const std::vector<Candidate>& found, int64_t images,
                          const Result& boxes, const Result& scores, const Result& counts) {
  std::vector<int64_t> offsets;
  for (int64_t image = 0; image <= images; ++image) {
    offsets.push_back(std::ranges::lower_bound(found, image, {}, &Candidate::label) -
                      found.begin());
  }
  OARLOCK_RETURN_IF_ERROR(args.Allocate(boxes, {std::ssize(found), 4}));
  OARLOCK_RETURN_IF_ERROR(args.Allocate(scores, {std::ssize(found), 1}));
  if (boxes) {
    std::ranges::transform(found, args.Out<Box>(boxes), &Candidate::box);
    args.SetLod(boxes, {offsets});
  }
  if (scores) {
    std::ranges::transform(found, args.Out<float>(scores), &Candidate::score);
    args.SetLod(scores, {offsets});
  }
  return WriteLengths(args, counts, offsets);
}

class Proposer {
 public:
  explicit Proposer(KernelSetup& setup)
      : scaled_(setup.Has("ImInfo")),
        scores_(setup.In("Scores")),
        deltas_(setup.In("BboxDeltas")),
        images_(setup.In(scaled_ ? "ImInfo" : "ImShape")),
        anchors_(setup.In("Anchors")),
        variances_(setup.In("Variances")),
        boxes_out_(setup.Out("RpnRois")),
        scores_out_(setup.Out("RpnRoiProbs")),
        counts_out_(setup.Out("RpnRoisNum")),
        before_(setup.Int("pre_nms_topN")),
        after_(setup.Int("post_nms_topN")),
        max_overlap_(static_cast<float>(setup.Float("nms_thresh"))),
        min_size_(std::max(static_cast<float>(setup.Float("min_size")), 1.0F)),
        eta_(static_cast<float>(setup.Float("eta"))),
        extra_(scaled_ || setup.Bool("pixel_offset") ? 1 : 0) {}

  absl::Status operator()(KernelArgs& args) {
    found_.clear();
    for (int64_t image = 0; image < scores_.type.dim(0); ++image) {
      Decode(args, image);
      if (in_image_.empty()) in_image_.push_back({.box = {}, .label = image});
      if (max_overlap_ > 0) {
        Suppress(in_image_, max_overlap_, eta_, extra_);
        KeepBest(in_image_, after_ > 0 ? after_ : -1);
      }
      found_.insert(found_.end(), in_image_.begin(), in_image_.end());
    }
    OARLOCK_RETURN_IF_ERROR(
        WriteByImage(args, found_, scores_.type.dim(0), boxes_out_, scores_out_, counts_out_));
    // The newer op gives only counts.
    for (const Result& result : {boxes_out_, scores_out_}) {
      if (result && !scaled_) args.SetLod(result, {});
    }
    return absl::OkStatus();
  }

 private:
  // Anchors are in the order [cell, kind], and the network's numbers in [kind, cell].
  void Decode(const KernelArgs& args, int64_t image) {
    const int64_t kinds = scores_.type.dim(1);
    const int64_t cells = scores_.type.dim(2) * scores_.type.dim(3);
    in_image_.clear();
    for (int64_t i = 0; i < kinds * cells; ++i) {
      const float score = args.In<float>(scores_)[(image * kinds + i % kinds) * cells + i / kinds];
      in_image_.push_back({{}, score, i, image});
    }
    KeepBest(in_image_, before_ > 0 ? before_ : -1);
    const float* info = args.In<float>(images_) + image * images_.type.dim(1);
    const float max_logarithm = std::log(1000.0F / 16);
    for (Candidate& candidate : in_image_) {
      const int64_t i = candidate.index;
      const float* delta =
          args.In<float>(deltas_) + (image * kinds + i % kinds) * 4 * cells + i / kinds;
      candidate.box = Box{delta[0], delta[cells], delta[2 * cells], delta[3 * cells]}
                          .Decoded(args.In<Box>(anchors_)[i], args.In<float>(variances_) + 4 * i,
                                   extra_, max_logarithm)
                          .Clipped(info[1] - extra_, info[0] - extra_);
    }
    const float scale = scaled_ ? info[2] : 1;
    std::erase_if(in_image_, [&](const Candidate& candidate) {
      return !(candidate.box.Width(0) / scale + extra_ >= min_size_ &&
               candidate.box.Height(0) / scale + extra_ >= min_size_);
    });
  }

  bool scaled_;
  Operand scores_;
  Operand deltas_;
  Operand images_;  // Height, width and perhaps scale.
  Operand anchors_;
  Operand variances_;
  Result boxes_out_;
  Result scores_out_;
  Result counts_out_;
  int64_t before_;
  int64_t after_;
  float max_overlap_;
  float min_size_;
  float eta_;
  float extra_;
  std::vector<Candidate> in_image_;
  std::vector<Candidate> found_;
};

absl::StatusOr<Kernel> PrepareProposals(KernelSetup& setup) {
  OARLOCK_RETURN_IF_ERROR(RequireF32(setup.Input("Scores")));
  return Kernel(Proposer(setup));
}

// Appends the rows of `boxes`, labelled with their images, and returns the number of images.
absl::StatusOr<int64_t> ReadByImage(const KernelArgs& args, const Operand& boxes,
                                    const Operand& scores, const Operand& counts,
                                    std::vector<Candidate>& found) {
  OARLOCK_ASSIGN_OR_RETURN(const auto offsets,
                           CountedOffsets(args, scores ? scores : boxes, counts));
  OARLOCK_RETURN_IF_ERROR(CheckOffsets(offsets, boxes.type.dim(0)));
  for (int64_t image = 0; image < SequenceCount(offsets); ++image) {
    for (int64_t i = offsets[image]; i < offsets[image + 1]; ++i) {
      found.push_back({args.In<Box>(boxes)[i], scores ? args.In<float>(scores)[i] : 0, i, image});
    }
  }
  return SequenceCount(offsets);
}

absl::StatusOr<Kernel> PrepareCollect(KernelSetup& setup) {
  const std::vector<Operand> boxes = setup.Ins("MultiLevelRois");
  const std::vector<Operand> scores = setup.Ins("MultiLevelScores");
  std::vector<Operand> counts = setup.Ins("MultiLevelRoIsNum");
  counts.resize(boxes.size());
  OARLOCK_RETURN_IF_ERROR(RequireF32(boxes[0].type));
  const Result out = setup.Out("FpnRois");
  const Result counts_out = setup.Out("RoisNum");
  const int64_t limit = setup.Int("post_nms_topN");
  return Kernel([=, found = std::vector<Candidate>()](KernelArgs& args) mutable -> absl::Status {
    found.clear();
    int64_t images = 0;
    for (size_t level = 0; level < boxes.size(); ++level) {
      OARLOCK_ASSIGN_OR_RETURN(const int64_t count, ReadByImage(args, boxes[level], scores[level],
                                                                counts[level], found));
      images = std::max(images, count);
    }
    KeepBest(found, limit);
    std::ranges::stable_sort(found, {}, &Candidate::label);
    return WriteByImage(args, found, images, out, {}, counts_out);
  });
}

absl::StatusOr<Kernel> PrepareDistribute(KernelSetup& setup) {
  const Operand boxes = setup.In("FpnRois");
  const Operand counts = setup.In("RoisNum");
  OARLOCK_RETURN_IF_ERROR(RequireF32(boxes.type));
  const std::vector<Result> levels = setup.Outs("MultiFpnRois");
  std::vector<Result> level_counts = setup.Outs("MultiLevelRoIsNum");
  level_counts.resize(levels.size());
  const Result restore = setup.Out("RestoreIndex");
  const auto level_of = [extra = setup.Bool("pixel_offset") ? 1.0F : 0.0F,
                         side = static_cast<float>(setup.Int("refer_scale")),
                         base = setup.Float("refer_level") - setup.Float("min_level"),
                         last = static_cast<double>(levels.size() - 1)](const Box& box) {
    const double level = std::floor(std::log2(std::sqrt(box.Area(extra)) / side + 1e-6F) + base);
    return static_cast<size_t>(level > 0 ? std::min(level, last) : 0);
  };
  return Kernel([=, all = std::vector<Candidate>(),
                 found = std::vector<Candidate>()](KernelArgs& args) mutable -> absl::Status {
    all.clear();
    OARLOCK_ASSIGN_OR_RETURN(const int64_t images, ReadByImage(args, boxes, {}, counts, all));
    if (restore) args.SetLod(restore, {});
    int32_t position = 0;
    for (size_t level = 0; level < levels.size(); ++level) {
      found.clear();
      for (const Candidate& candidate : all) {
        if (level_of(candidate.box) != level) continue;
        found.push_back(candidate);
        if (restore) args.Out<int32_t>(restore)[candidate.index] = position++;
      }
      OARLOCK_RETURN_IF_ERROR(
          WriteByImage(args, found, images, levels[level], {}, level_counts[level]));
    }
    return absl::OkStatus();
  });
}

}  // namespace

OARLOCK_KERNELS {
  RegisterAll("generate_proposals generate_proposals_v2", PrepareProposals);
  RegisterAll("collect_fpn_proposals", PrepareCollect);
  RegisterAll("distribute_fpn_proposals", PrepareDistribute);
}

}  // namespace oarlock::tensor_ops
