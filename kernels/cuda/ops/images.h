#pragma once

#include "kernels/cuda/ops/staged_kernel.h"
#include "ops/paddle/window.h"

namespace oarlock::cuda {

// A window's two images as cuDNN takes them for every algorithm: channels first, and padded equally
// on both sides. One that is not so goes through a copy in the workspace.
class Images {
 public:
  enum Side : uint8_t { kInput, kOutput };

  // Pooling also needs its padding to be less than its window.
  static absl::StatusOr<Images> Of(StagedKernel& staged, const Window& window, bool pooling);

  const SlidingShape& shape() const { return shape_; }
  bool pads_itself() const { return pads_itself_; }

  Place Read(Side side, const Place& image, double padding = 0) const;
  // Calls `compute` with a place to write to, and brings what it holds to `image`.
  void Write(Side side, const Place& image, llvm::function_ref<void(const Place&)> compute) const;

 private:
  // The pixels that an image and its copy have in common.
  struct Staging {
    bool needed;
    Dims dims;
    Selection own;
    Selection copy;
  };

  StagedKernel* staged_;
  SlidingShape shape_;
  bool pads_itself_ = false;
  Staging sides_[2];
};

}  // namespace oarlock::cuda
