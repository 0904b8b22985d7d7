// Attention in half precision, on cuDNN. In f32, for which that has none, it runs from its body.
#include "ops/fused/attention.h"

#include "kernels/cuda/ops/staged_kernel.h"

namespace oarlock::cuda {
namespace {

AttentionShape::Array ArrayOf(const Dims& dims, const Dims& order) {
  const Selection turned = Selection::Whole(dims).Permuted(order);
  AttentionShape::Array array{};
  std::ranges::copy(turned.dims, array.lengths);
  std::ranges::copy(turned.strides, array.strides);
  return array;
}

absl::Status WriteAttention(StagedKernel& staged) {
  KernelSetup& setup = staged.setup;
  OARLOCK_ASSIGN_OR_RETURN(const Attention attention, AttentionOf(setup));
  const std::vector<Place> arrays = {setup.In("Q"), setup.In("K"), setup.In("V"), setup.In("Mask"),
                                     setup.Out("Out")};
  const Place& out = arrays.back();
  const Dims& batch = attention.batch;
  Dims mask = arrays[3].dims;
  if (SizeOf(out.dtype) != 2 || out.size == 0 || arrays[1].size == 0 || batch.size() != 2 ||
      attention.q_batch != batch || attention.k_batch != batch || attention.v_batch != batch ||
      attention.mask_widens || setup.Bool("key_transposed") ||
      (arrays[3] && (mask.empty() || mask.back() != attention.keys)))
    return Unsupported("cuDNN has no such attention");
  mask.insert(mask.begin(), 4 - mask.size(), 1);
  const Dims order = setup.Bool("heads_inner") ? Dims{0, 2, 1, 3} : Dims{0, 1, 2, 3};
  const AttentionShape shape{out.dtype,
                             ArrayOf(arrays[0].dims, order),
                             ArrayOf(arrays[1].dims, order),
                             ArrayOf(arrays[2].dims, order),
                             ArrayOf(mask, {0, 1, 2, 3}),
                             ArrayOf(out.dims, order),
                             bool{arrays[3]},
                             static_cast<float>(setup.Float("scale"))};
  OARLOCK_ASSIGN_OR_RETURN(Kernel call, Calling(setup, shape, arrays));
  if (!call) return Unsupported("cuDNN declines it");
  staged.Then(std::move(call));
  return absl::OkStatus();
}

}  // namespace

OARLOCK_KERNELS { Register("fused_attention_qkv", "Q K V Mask", WriteAttention); }

}  // namespace oarlock::cuda
