// Attention, a head and a block of queries at a time, so that the scores stay in the cache.
#include "ops/fused/attention.h"

#include <algorithm>
#include <array>

#include "kernels/cpu/dense/common.h"
#include "kernels/cpu/dense/packed_matrix.h"
#include "kernels/cpu/dense/simd/lines.h"
#include "support/threads.h"

namespace oarlock {
namespace {

constexpr int64_t kQueryBlock = 48;

// Where the rows of each head lie.
struct HeadLayout {
  int64_t inner_heads;  // 1 unless the heads are inside the length.
  int64_t length;
  int64_t width;

  int64_t row_stride() const { return inner_heads * width; }
  int64_t Start(int64_t head) const {
    return head / inner_heads * length * row_stride() + head % inner_heads * width;
  }
};

// The mask's stride along each axis of the scores, which is 0 where it is repeated.
Dims MaskStrides(const Operand& mask, size_t rank) {
  Dims strides(rank, 0);
  int64_t stride = 1;
  for (int i = 1; i <= mask.type.rank(); ++i) {
    if (mask.type.dim(-i) != 1) strides[rank - i] = stride;
    stride *= mask.type.dim(-i);
  }
  return strides;
}

absl::StatusOr<Kernel> PrepareAttention(KernelSetup& setup) {
  OARLOCK_ASSIGN_OR_RETURN(const Attention shape, AttentionOf(setup));
  const Operand q = setup.In("Q");
  const Operand k = setup.In("K");
  const Operand v = setup.In("V");
  const Operand mask = setup.In("Mask");
  const Result out = setup.Out("Out");
  if (!out || out.type.size() == 0 || shape.keys == 0) return ZeroResults({out});

  const int64_t inner_heads = setup.Bool("heads_inner") ? shape.batch.back() : 1;
  const HeadLayout queries = {inner_heads, shape.queries, shape.key_width};
  const HeadLayout keys = {inner_heads, shape.keys, shape.key_width};
  const HeadLayout values = {inner_heads, shape.keys, shape.value_width};
  const HeadLayout results = {inner_heads, shape.queries, shape.value_width};
  const bool key_transposed = setup.Bool("key_transposed");
  const auto scale = static_cast<float>(setup.Float("scale"));
  const Dims mask_strides = MaskStrides(mask, shape.batch.size() + 2);
  std::vector<std::array<int64_t, 3>> scratch(ThreadCount());
  for (auto& [packed_keys, packed_values, scores] : scratch) {
    packed_keys = setup.ReserveWorkspace(PackedMatrix::ByteSize(shape.key_width, shape.keys));
    packed_values = setup.ReserveWorkspace(PackedMatrix::ByteSize(shape.keys, shape.value_width));
    scores = Reserve<float>(setup, std::min(kQueryBlock, shape.queries) * shape.keys);
  }

  const auto attend = [=](KernelArgs& args, int64_t head, int thread) {
    const LineKernels<float>& lines = Lines<float>();
    PackedMatrix packed_keys(shape.key_width, shape.keys,
                             args.workspace<float>(scratch[thread][0]));
    PackedMatrix packed_values(shape.keys, shape.value_width,
                               args.workspace<float>(scratch[thread][1]));
    auto* scores = args.workspace<float>(scratch[thread][2]);
    packed_keys.Pack(args.In<float>(k) + keys.Start(head), key_transposed ? shape.keys : 1,
                     key_transposed ? 1 : keys.row_stride());
    packed_values.Pack(args.In<float>(v) + values.Start(head), values.row_stride(), 1);
    const float* head_mask = args.In<float>(mask);
    for (int64_t axis = std::ssize(shape.batch), rest = head; axis-- > 0;) {
      head_mask += rest % shape.batch[axis] * mask_strides[axis];
      rest /= shape.batch[axis];
    }
    for (int64_t first = 0; first < shape.queries; first += kQueryBlock) {
      const int64_t rows = std::min(kQueryBlock, shape.queries - first);
      const float* block = args.In<float>(q) + queries.Start(head) + first * queries.row_stride();
      packed_keys.Multiply(rows, {block, queries.row_stride()}, {scores, shape.keys});
      for (int64_t i = 0; i < rows; ++i) {
        float* row = scores + i * shape.keys;
        const float* row_mask = head_mask + (first + i) * mask_strides[shape.batch.size()];
        lines.scale_and_mask(row, scale, row_mask, mask_strides.back(), shape.keys);
        lines.softmax(row, row, shape.keys, 1, /*logarithm=*/false);
      }
      float* target = args.Out<float>(out) + results.Start(head) + first * results.row_stride();
      packed_values.Multiply(rows, {scores, shape.keys}, {target, results.row_stride()});
    }
  };
  return Kernel([=, heads = Product(shape.batch)](KernelArgs& args) {
    ParallelFor(heads, GrainFor(shape.queries * shape.keys * shape.key_width / 4),
                [&](int64_t first, int64_t last, int thread) {
                  for (int64_t head = first; head < last; ++head) attend(args, head, thread);
                });
    return absl::OkStatus();
  });
}

}  // namespace

OARLOCK_KERNELS {
  RegisterKernel(Device::kCpu, "fused_attention_qkv",
                 ByFloatType({"Q", "K", "V", "Mask"}, PrepareAttention, nullptr));
}

}  // namespace oarlock
