// Resizing. Linear and cubic filters are separable, so they run one axis at a time, which makes
// every layout and rank the same loop.
#include <algorithm>

#include "kernels/cpu/tensor/remap.h"
#include "kernels/cpu/tensor/simd.h"
#include "kernels/geometry/resize.h"
#include "support/threads.h"

namespace oarlock::tensor_ops {
namespace {

// Resizes the middle axis of [outer, length, inner].
class Filter {
 public:
  Filter(const ResizeTaps& taps, const Dims& dims)
      : outer_(Product(dims, 0, taps.axis)),
        inner_(Product(dims, taps.axis + 1, dims.size())),
        source_length_(dims[taps.axis]),
        length_(taps.length),
        taps_(taps.count),
        sources_(taps_ * length_),
        weights_(taps_ * length_) {
    for (int64_t i = 0; i < length_; ++i) {
      for (int k = 0; k < taps_; ++k) {
        sources_[Slot(i, k)] = taps.sources[i * taps_ + k];
        weights_[Slot(i, k)] = taps.weights[i * taps_ + k];
      }
    }
  }

  int64_t result_size() const { return outer_ * length_ * inner_; }

  void Apply(const float* source, float* target) const {
    const int64_t rows = inner_ == 1 ? outer_ : outer_ * length_;
    const int64_t width = inner_ == 1 ? length_ : inner_;
    ParallelFor(rows, GrainFor(4 * width), [&](int64_t begin, int64_t end, int) {
      for (int64_t row = begin; row < end; ++row) {
        if (inner_ == 1) {
          BlendElements(source + row * source_length_, sources_.data(), weights_.data(), taps_,
                        target + row * width, width);
        } else {
          const int64_t slot = Slot(row % length_, 0);
          BlendRows(source + row / length_ * source_length_ * inner_, &sources_[slot],
                    &weights_[slot], taps_, target + row * width, width);
        }
      }
    });
  }

  void ApplyTransposed(const float* result_grad, float* source_grad) const {
    ParallelFor(outer_, GrainFor(4 * length_ * inner_), [&](int64_t begin, int64_t end, int) {
      for (int64_t o = begin; o < end; ++o) {
        float* plane = source_grad + o * source_length_ * inner_;
        std::fill_n(plane, source_length_ * inner_, 0.0F);
        for (int64_t i = 0; i < length_; ++i) {
          const float* terms = result_grad + (o * length_ + i) * inner_;
          for (int k = 0; k < taps_; ++k) {
            float* sums = plane + sources_[Slot(i, k)] * inner_;
            const float weight = weights_[Slot(i, k)];
            for (int64_t j = 0; j < inner_; ++j) sums[j] += weight * terms[j];
          }
        }
      }
    });
  }

 private:
  // Along the last axis, a vector holds one tap of several pixels.
  int64_t Slot(int64_t i, int k) const { return inner_ == 1 ? k * length_ + i : i * taps_ + k; }

  int64_t outer_;
  int64_t inner_;
  int64_t source_length_;
  int64_t length_;
  int taps_;
  std::vector<int32_t> sources_;
  std::vector<float> weights_;
};

absl::StatusOr<Kernel> Filtering(KernelSetup& setup, const Operand& in, const Result& out,
                                 Dims dims, const std::vector<ResizeTaps>& axes, bool backward) {
  OARLOCK_RETURN_IF_ERROR(RequireF32(in.type));
  std::vector<Filter> filters;
  std::vector<int64_t> stages;  // Workspace for what lies between two filters.
  for (size_t i = axes.size(); i-- > 0;) {
    filters.emplace_back(axes[i], dims);
    dims[axes[i].axis] = axes[i].length;
    OARLOCK_REQUIRE(ByteSize(DType::kF32, dims), "shape ", ToString(dims), " is too large");
    if (i > 0) stages.push_back(setup.ReserveWorkspace(4 * filters.back().result_size()));
  }
  if (backward) {
    std::ranges::reverse(filters);
    std::ranges::reverse(stages);
  }
  return Kernel([=](KernelArgs& args) {
    const float* source = args.In<float>(in);
    for (size_t i = 0; i < filters.size(); ++i) {
      float* target = i < stages.size() ? args.workspace<float>(stages[i]) : args.Out<float>(out);
      if (backward) {
        filters[i].ApplyTransposed(source, target);
      } else {
        filters[i].Apply(source, target);
      }
      source = target;
    }
    return absl::OkStatus();
  });
}

absl::StatusOr<Kernel> PrepareResize(KernelSetup& setup, const Result& out) {
  const bool backward = setup.Has("Out@GRAD");
  const Operand in = setup.In(backward ? "Out@GRAD" : "X");
  const Type x = setup.Input("X");
  OARLOCK_ASSIGN_OR_RETURN(const std::vector<ResizeTaps> axes, ResizeTapsOf(setup));
  if (!axes.empty() && axes[0].count > 1)
    return Filtering(setup, in, out, x.dims(), axes, backward);
  std::vector<AxisTable> tables(x.rank());
  for (const ResizeTaps& taps : axes) tables[taps.axis] = taps.sources;
  return backward ? RemappingGradient(in, out, x.dims(), tables)
                  : Remapping(in, out, x.dims(), tables);
}

}  // namespace

OARLOCK_KERNELS {
  for (std::string_view method : {"nearest", "linear", "bilinear", "trilinear", "bicubic"}) {
    for (std::string_view suffix : {"_interp", "_interp_v2"}) {
      RegisterSingle(absl::StrCat(method, suffix), "Out", PrepareResize);
      RegisterSingle(absl::StrCat(method, suffix, "_grad"), "X@GRAD", PrepareResize);
    }
  }
}

}  // namespace oarlock::tensor_ops
