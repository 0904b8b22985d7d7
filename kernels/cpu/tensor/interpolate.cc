// Resizing. Linear and cubic filters are separable, so they run one axis at a time, which makes
// every layout and rank the same loop.
#include "ir/ops/interpolate.h"

#include <algorithm>
#include <cmath>

#include "kernels/cpu/tensor/remap.h"
#include "kernels/cpu/tensor/simd.h"
#include "kernels/cpu/threads.h"

namespace oarlock::tensor_ops {
namespace {

// Source pixels per pixel of the result. Positions are in f32, as Paddle's, since they are floored.
float Ratio(const OpView& op, const ResizedAxis& axis, int64_t length) {
  if (axis.length <= 1) return 0;
  if (op.Bool("align_corners")) {
    return static_cast<float>(length - 1) / static_cast<float>(axis.length - 1);
  }
  if (axis.scale > 0 && op.type().find("_v2") != std::string_view::npos) {
    return static_cast<float>(1.0 / axis.scale);
  }
  return static_cast<float>(length) / static_cast<float>(axis.length);
}

int32_t Bounded(double position, int64_t length) {
  return static_cast<int32_t>(std::clamp(position, 0.0, static_cast<double>(length - 1)));
}

AxisTable NearestTable(const OpView& op, const ResizedAxis& axis, int64_t length) {
  const float ratio = Ratio(op, axis, length);
  const double rounding = op.Bool("align_corners") ? 0.5 : 0;
  AxisTable table;
  for (int64_t i = 0; i < axis.length; ++i) {
    table.push_back(Bounded(ratio * static_cast<float>(i) + rounding, length));
  }
  return table;
}

// Keys' cubic convolution, at a distance of up to 2.
float CubicWeight(float distance) {
  constexpr float kA = -0.75F;
  return distance <= 1 ? ((kA + 2) * distance - (kA + 3)) * distance * distance + 1
                       : ((kA * distance - 5 * kA) * distance + 8 * kA) * distance - 4 * kA;
}

// Resizes the middle axis of [outer, length, inner].
class Filter {
 public:
  Filter(const OpView& op, const ResizedAxis& axis, const Dims& dims)
      : outer_(Product(dims, 0, axis.axis)),
        inner_(Product(dims, axis.axis + 1, dims.size())),
        source_length_(dims[axis.axis]),
        length_(axis.length),
        taps_(op.String("interp_method") == "bicubic" ? 4 : 2),
        sources_(taps_ * length_),
        weights_(taps_ * length_) {
    const float ratio = Ratio(op, axis, source_length_);
    const bool centres = !op.Bool("align_corners") && (taps_ == 4 || op.Int("align_mode") == 0);
    for (int64_t i = 0; i < length_; ++i) {
      float position = centres ? static_cast<float>(ratio * (static_cast<double>(i) + 0.5) - 0.5)
                               : ratio * static_cast<float>(i);
      if (taps_ == 2) position = std::max(position, 0.0F);
      const float first = std::floor(position) - (taps_ == 4 ? 1.0F : 0.0F);
      for (int k = 0; k < taps_; ++k) {
        const float source = first + static_cast<float>(k);
        const float distance = std::abs(position - source);
        sources_[Slot(i, k)] = Bounded(source, source_length_);
        weights_[Slot(i, k)] = taps_ == 4 ? CubicWeight(distance) : 1 - distance;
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
                                 Dims dims, const std::vector<ResizedAxis>& axes, bool backward) {
  OARLOCK_RETURN_IF_ERROR(RequireF32(in.type));
  std::vector<Filter> filters;
  std::vector<int64_t> stages;  // Workspace for what lies between two filters.
  for (size_t i = axes.size(); i-- > 0;) {
    filters.emplace_back(setup, axes[i], dims);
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
  OARLOCK_ASSIGN_OR_RETURN(const std::vector<ResizedAxis> axes, ResizedAxes(setup, x));
  bool same_size = true;
  for (const ResizedAxis& axis : axes) {
    OARLOCK_RETURN_IF_ERROR(RequireShortAxis(std::max(axis.length, x.dim(axis.axis))));
    same_size &= axis.length == x.dim(axis.axis);
  }
  const std::string_view method = setup.String("interp_method");
  if (method != "nearest" && method != "bicubic" && !method.ends_with("linear")) {
    return Unsupported("interp_method '", method, "' is not supported");
  }
  if (method != "nearest" && !same_size) return Filtering(setup, in, out, x.dims(), axes, backward);
  std::vector<AxisTable> tables(x.rank());
  for (const ResizedAxis& axis : axes) {
    if (!same_size) tables[axis.axis] = NearestTable(setup, axis, x.dim(axis.axis));
  }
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
