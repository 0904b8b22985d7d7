#include "kernels/cuda/ops/images.h"

#include <algorithm>

namespace oarlock::cuda {
namespace {

// As [batch, channels, pixels...].
Selection ChannelsFirst(const Dims& dims, bool channels_last) {
  Dims order(dims.size());
  for (int i = 0; i < std::ssize(order); ++i)
    order[i] = !channels_last || i == 0 ? i : i == 1 ? std::ssize(order) - 1 : i - 1;
  return Selection::Whole(dims).Permuted(order);
}

}  // namespace

absl::StatusOr<Images> Images::Of(StagedKernel& staged, const Window& window, bool pooling) {
  Images images;
  images.staged_ = &staged;
  auto& [input, output] = images.sides_;
  input.own = ChannelsFirst(window.InputDims(), window.channels_last);
  output.own = ChannelsFirst(window.OutputDims(), window.channels_last);
  input.dims = input.own.dims;
  output.dims = output.own.dims;

  SlidingShape& shape = images.shape_ = {
      window.rank, static_cast<int>(window.batch), static_cast<int>(window.input_channels),
      static_cast<int>(window.output_channels), static_cast<int>(window.groups)};
  Dims before(input.dims.size());
  int64_t largest = 0;
  for (int i = 0; i < window.rank; ++i) {
    WindowAxis axis = window.axes[3 - window.rank + i];
    if (axis.pad_before < 0) return Unsupported("negative padding is not supported");
    const int64_t room = axis.input + 2 * axis.pad_before - axis.extent();
    if (room < 0 || room / axis.stride + 1 != axis.output ||
        (pooling && axis.pad_before >= axis.kernel)) {
      images.pads_itself_ = true;
      const int64_t length = (axis.output - 1) * axis.stride + axis.extent();
      input.own.Narrow(2 + i, 0, std::clamp<int64_t>(length - axis.pad_before, 0, axis.input));
      before[2 + i] = std::exchange(axis.pad_before, 0);
      input.dims[2 + i] = axis.input = length;
    }
    largest = std::max({largest, axis.stride, axis.extent(), axis.input + 2 * axis.pad_before});
    shape.input[i] = static_cast<int>(axis.input);
    shape.output[i] = static_cast<int>(axis.output);
    shape.kernel[i] = static_cast<int>(axis.kernel);
    shape.stride[i] = static_cast<int>(axis.stride);
    shape.dilation[i] = static_cast<int>(axis.dilation);
    shape.padding[i] = static_cast<int>(axis.pad_before);
  }
  for (Staging& side : images.sides_) {
    if (std::max(Product(side.dims), largest) > INT32_MAX)
      return Unsupported("cuDNN takes no image of 2^31 elements");
    side.copy = Selection::Whole(side.dims);
    side.needed = window.channels_last;
  }
  input.needed |= images.pads_itself_;
  for (int i = 0; i < std::ssize(before); ++i) input.copy.Narrow(i, before[i], input.own.dims[i]);
  return images;
}

Place Images::Read(Side side, const Place& image, double padding) const {
  const Staging& staging = sides_[side];
  if (!staging.needed) return image;
  const Place copy = staged_->Temporary(staging.dims);
  if (staging.copy.size() < copy.size) staged_->Then(Filling(copy, padding));
  staged_->Then(Copying(image, staging.own, copy, staging.copy));
  return copy;
}

void Images::Write(Side side, const Place& image,
                   llvm::function_ref<void(const Place&)> compute) const {
  const Staging& staging = sides_[side];
  if (!staging.needed) return compute(image);
  const Place copy = staged_->Temporary(staging.dims);
  compute(copy);
  if (staging.own.size() < image.size) staged_->Then(Filling(image, 0));
  staged_->Then(Copying(copy, staging.copy, image, staging.own));
}

}  // namespace oarlock::cuda
