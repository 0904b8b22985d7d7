// Attention and its gradient, a head and a block of queries at a time, so that the scores stay in
// the cache.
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
// So few queries, as in a step of decoding, read keys and values where they lie.
constexpr int64_t kFewQueries = 2;

// Where an operand has the matrix for each head of the result.
class Heads {
 public:
  // `batch` is the operand's own, in which each head counts `group` times.
  Heads(Dims batch, int64_t group, int64_t rows, int64_t columns, bool inner)
      : batch_(std::move(batch)),
        group_(group),
        inner_heads_(inner ? batch_.back() / group : 1),
        columns_(columns),
        run_(rows * row_stride()) {}

  int64_t row_stride() const { return inner_heads_ * columns_; }

  // `pitch` is as in KernelArgs, for the axis of the rows.
  const float* At(const float* data, const Dims& all, int64_t head, int64_t pitch = 0) const {
    int64_t own = 0;
    int64_t stride = 1;
    for (auto axis = std::ssize(all); axis-- > 0; head /= all[axis]) {
      own += batch_[axis] == 1 ? 0 : head % all[axis] * stride;
      stride *= batch_[axis];
    }
    own /= group_;
    const int64_t run = pitch > 0 ? pitch / int64_t{sizeof(float)} : run_;
    return data + own / inner_heads_ * run + own % inner_heads_ * columns_;
  }

 private:
  Dims batch_;
  int64_t group_;
  int64_t inner_heads_;  // 1 unless the heads are inside the length.
  int64_t columns_;
  int64_t run_;
};

// What the op and its gradient share.
class AttentionOperands {
 protected:
  AttentionOperands(KernelSetup& setup, Attention shape)
      : shape_(std::move(shape)),
        q_(setup.In("Q")),
        k_(setup.In("K")),
        v_(setup.In("V")),
        mask_(setup.In("Mask")),
        inner_(setup.Bool("heads_inner")),
        key_transposed_(setup.Bool("key_transposed")),
        scale_(static_cast<float>(setup.Float("scale"))),
        mask_rows_(mask_.type.rank() > 1 ? mask_.type.dim(-2) : 1),
        mask_columns_(mask_.type.rank() > 0 ? mask_.type.dim(-1) : 1),
        queries_(shape_.q_batch, 1, shape_.queries, shape_.key_width, inner_),
        keys_(shape_.k_batch, setup.Int("group"), shape_.keys, shape_.key_width, inner_),
        values_(shape_.v_batch, setup.Int("group"), shape_.keys, shape_.value_width, inner_),
        masks_(MaskBatch(), 1, mask_rows_, mask_columns_, false),
        results_(shape_.batch, 1, shape_.queries, shape_.value_width, inner_) {}

  void ForEachHead(llvm::function_ref<void(int64_t head, int thread)> body) const {
    ParallelFor(Product(shape_.batch),
                GrainFor(shape_.queries * shape_.keys * shape_.key_width / 4),
                [&](int64_t first, int64_t last, int thread) {
                  for (int64_t head = first; head < last; ++head) body(head, thread);
                });
  }

  // Turns the scores of some queries into weights.
  void Weigh(const KernelArgs& args, int64_t head, int64_t first, int64_t rows, float* row) const {
    const LineKernels<float>& lines = Lines<float>();
    const float* mask = mask_ ? masks_.At(args.In<float>(mask_), shape_.batch, head) : nullptr;
    for (int64_t query = first; query < first + rows; ++query, row += shape_.keys) {
      const float* row_mask = mask_rows_ == 1 ? mask : mask + query * mask_columns_;
      lines.scale_and_mask(row, scale_, row_mask, mask_columns_ == 1 ? 0 : 1, shape_.keys);
      lines.softmax(row, row, shape_.keys, 1, /*logarithm=*/false);
    }
  }

  // The distances in K to the next key, and to the next element of one.
  int64_t key_stride() const { return key_transposed_ ? 1 : keys_.row_stride(); }
  int64_t width_stride() const { return key_transposed_ ? shape_.keys : 1; }

  Dims MaskBatch() const {
    Dims dims = mask_.type.dims();
    dims.insert(dims.begin(), shape_.batch.size() + 2 - dims.size(), 1);
    dims.resize(shape_.batch.size());
    return dims;
  }

  Attention shape_;
  Operand q_;
  Operand k_;
  Operand v_;
  Operand mask_;
  bool inner_;
  bool key_transposed_;
  float scale_;
  int64_t mask_rows_;
  int64_t mask_columns_;
  Heads queries_;
  Heads keys_;
  Heads values_;
  Heads masks_;
  Heads results_;
};

class AttentionKernel : AttentionOperands {
 public:
  AttentionKernel(KernelSetup& setup, Attention shape)
      : AttentionOperands(setup, std::move(shape)), out_(setup.Out("Out")) {
    const int rows = inner_ ? 1 : k_.type.rank() - 2;
    if (!key_transposed_) setup.TakeGaps(k_, rows);
    setup.TakeGaps(v_, rows);
    for (int thread = 0; thread < ThreadCount(); ++thread) {
      Scratch& scratch = scratch_.emplace_back();
      scratch.scores = Reserve<float>(setup, std::min(kQueryBlock, shape_.queries) * shape_.keys);
      if (!packs()) continue;
      scratch.keys = setup.ReserveWorkspace(PackedMatrix::ByteSize(shape_.key_width, shape_.keys));
      scratch.values =
          setup.ReserveWorkspace(PackedMatrix::ByteSize(shape_.keys, shape_.value_width));
    }
  }

  absl::Status operator()(KernelArgs& args) const {
    ForEachHead([&](int64_t head, int thread) { Attend(args, head, scratch_[thread]); });
    return absl::OkStatus();
  }

 private:
  struct Scratch {
    int64_t scores = 0;
    int64_t keys = 0;
    int64_t values = 0;
  };

  bool packs() const { return shape_.queries > kFewQueries; }

  void Attend(KernelArgs& args, int64_t head, const Scratch& scratch) const {
    const LineKernels<float>& lines = Lines<float>();
    const auto& [batch, q_batch, k_batch, v_batch, queries, keys, key_width, value_width, widens] =
        shape_;
    const float* q = queries_.At(args.In<float>(q_), batch, head);
    const float* k = keys_.At(args.In<float>(k_), batch, head, args.Pitch(k_));
    const float* v = values_.At(args.In<float>(v_), batch, head, args.Pitch(v_));
    auto* out = const_cast<float*>(results_.At(args.Out<float>(out_), batch, head));
    auto* scores = args.workspace<float>(scratch.scores);

    if (!packs()) {
      for (int64_t i = 0; i < queries; ++i) {
        const float* query = q + i * queries_.row_stride();
        if (key_transposed_) {
          lines.mix(k, key_width, keys, keys, query, scores);
        } else {
          lines.dots(k, keys, key_width, keys_.row_stride(), query, scores);
        }
        Weigh(args, head, i, 1, scores);
        lines.mix(v, keys, value_width, values_.row_stride(), scores,
                  out + i * results_.row_stride());
      }
      return;
    }
    PackedMatrix packed_keys(key_width, keys, args.workspace<float>(scratch.keys));
    PackedMatrix packed_values(keys, value_width, args.workspace<float>(scratch.values));
    packed_keys.Pack(k, width_stride(), key_stride());
    packed_values.Pack(v, values_.row_stride(), 1);
    for (int64_t first = 0; first < queries; first += kQueryBlock) {
      const int64_t rows = std::min(kQueryBlock, queries - first);
      packed_keys.Multiply(rows, {q + first * queries_.row_stride(), queries_.row_stride()},
                           {scores, keys});
      Weigh(args, head, first, rows, scores);
      packed_values.Multiply(rows, {scores, keys},
                             {out + first * results_.row_stride(), results_.row_stride()});
    }
  }

  Result out_;
  std::vector<Scratch> scratch_;  // By thread.
};

// For operands that are not broadcast, so that each head has gradients of its own.
class GradientKernel : AttentionOperands {
 public:
  GradientKernel(KernelSetup& setup, Attention shape)
      : AttentionOperands(setup, std::move(shape)),
        dy_(setup.In("Out@GRAD")),
        dq_(setup.Out("Q@GRAD")),
        dk_(setup.Out("K@GRAD")),
        dv_(setup.Out("V@GRAD")) {
    const auto matrix = [&](int64_t depth, int64_t columns) {
      return setup.ReserveWorkspace(PackedMatrix::ByteSize(depth, columns));
    };
    const int64_t keys = shape_.keys;
    for (int thread = 0; thread < ThreadCount(); ++thread) {
      scratch_.push_back(
          {Reserve<float>(setup, 2 * kQueryBlock * keys), matrix(shape_.key_width, keys),
           matrix(keys, shape_.key_width), matrix(shape_.value_width, keys),
           matrix(kQueryBlock, std::max({keys, shape_.key_width, shape_.value_width}))});
    }
  }

  absl::Status operator()(KernelArgs& args) const {
    ForEachHead([&](int64_t head, int thread) { Differentiate(args, head, scratch_[thread]); });
    return absl::OkStatus();
  }

 private:
  struct Scratch {
    int64_t weights;  // And then their gradients.
    int64_t turned_keys;
    int64_t keys;
    int64_t turned_values;
    int64_t block;
  };

  // A row for each query of a block.
  struct Rows {
    const float* data;
    int64_t stride;
    int64_t width;
  };

  void Differentiate(KernelArgs& args, int64_t head, const Scratch& scratch) const {
    const auto& [batch, q_batch, k_batch, v_batch, queries, keys, key_width, value_width, widens] =
        shape_;
    const auto out = [&](const Heads& heads, const Result& result) {
      return result ? const_cast<float*>(heads.At(args.Out<float>(result), batch, head)) : nullptr;
    };
    float* dq = out(queries_, dq_);
    float* dk = out(keys_, dk_);
    float* dv = out(values_, dv_);
    const float* k = keys_.At(args.In<float>(k_), batch, head);
    PackedMatrix turned_keys(key_width, keys, args.workspace<float>(scratch.turned_keys));
    PackedMatrix packed_keys(keys, key_width, args.workspace<float>(scratch.keys));
    PackedMatrix turned_values(value_width, keys, args.workspace<float>(scratch.turned_values));
    turned_keys.Pack(k, width_stride(), key_stride());
    packed_keys.Pack(k, key_stride(), width_stride());
    turned_values.Pack(values_.At(args.In<float>(v_), batch, head), 1, values_.row_stride());
    auto* weights = args.workspace<float>(scratch.weights);
    float* slopes = weights + kQueryBlock * keys;

    for (int64_t first = 0; first < queries; first += kQueryBlock) {
      const int64_t rows = std::min(kQueryBlock, queries - first);
      const auto block_of = [&](const Heads& heads, const Operand& operand, int64_t width) {
        const float* data = heads.At(args.In<float>(operand), batch, head);
        return Rows{data + first * heads.row_stride(), heads.row_stride(), width};
      };
      // total += left^T right
      const auto add_product = [&](const Rows& left, const Rows& right, float* total,
                                   int64_t stride) {
        if (!total) return;
        std::array<int64_t, kQueryBlock> offsets{};
        for (int64_t i = 0; i < rows; ++i) offsets[i] = i * left.stride;
        PackedMatrix packed(rows, right.width, args.workspace<float>(scratch.block));
        packed.Pack(right.data, right.stride, 1);
        packed.Multiply(left.width, {left.data, 1, nullptr, offsets.data()},
                        {total, stride, first > 0 ? total : nullptr});
      };
      const Rows q = block_of(queries_, q_, key_width);
      const Rows dy = block_of(results_, dy_, value_width);
      turned_keys.Multiply(rows, {q.data, q.stride}, {weights, keys});
      Weigh(args, head, first, rows, weights);
      add_product({weights, keys, keys}, dy, dv, values_.row_stride());
      turned_values.Multiply(rows, {dy.data, dy.stride}, {slopes, keys});
      for (int64_t i = 0; i < rows * keys; i += keys)
        Lines<float>().softmax_grad(weights + i, slopes + i, slopes + i, keys, 1, false);
      if (scale_ != 1) Lines<float>().scale_and_mask(slopes, scale_, nullptr, 0, rows * keys);
      if (dq) packed_keys.Multiply(rows, {slopes, keys}, {dq + first * q.stride, q.stride});
      if (key_transposed_) {
        add_product(q, {slopes, keys, keys}, dk, keys);
      } else {
        add_product({slopes, keys, keys}, q, dk, keys_.row_stride());
      }
    }
  }

  Operand dy_;
  Result dq_;
  Result dk_;
  Result dv_;
  std::vector<Scratch> scratch_;  // By thread.
};

absl::StatusOr<Kernel> PrepareGradient(KernelSetup& setup) {
  OARLOCK_ASSIGN_OR_RETURN(Attention shape, AttentionOf(setup));
  const bool empty = setup.In("Q").type.size() == 0 || setup.In("V").type.size() == 0;
  if (empty || !shape.HasOwnHeads() || setup.Int("group") != 1)
    return Unsupported("an operand is empty, or is broadcast");
  return Kernel(GradientKernel(setup, std::move(shape)));
}

absl::StatusOr<Kernel> PrepareAttention(KernelSetup& setup) {
  OARLOCK_ASSIGN_OR_RETURN(Attention shape, AttentionOf(setup));
  const Result out = setup.Out("Out");
  if (!out || out.type.size() == 0 || shape.keys == 0) return ZeroResults({out});
  if (shape.mask_widens) return Unsupported("the mask has more queries or keys than Q and K");
  return Kernel(AttentionKernel(setup, std::move(shape)));
}

}  // namespace

OARLOCK_KERNELS {
  RegisterKernel(Device::kCpu, "fused_attention_qkv",
                 ByFloatType({"Q", "K", "V", "Mask"}, PrepareAttention, nullptr));
  RegisterKernel(Device::kCpu, "fused_attention_qkv_grad",
                 ByFloatType({"Q", "K", "V", "Mask", "Out@GRAD"}, PrepareGradient, nullptr));
}

}  // namespace oarlock
