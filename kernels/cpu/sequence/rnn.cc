// The `rnn` op: layers of cells on a padded batch. Its gradient runs them again to get their
// traces, so the forward op keeps nothing alive.
#include <algorithm>

#include "kernels/cpu/dense/common.h"
#include "kernels/cpu/sequence/rnn_cell.h"
#include "kernels/cpu/tensor/common.h"

namespace oarlock::tensor_ops {
namespace {

int64_t ReserveFloats(KernelSetup& setup, int64_t count) {
  return setup.ReserveWorkspace(count * static_cast<int64_t>(sizeof(float)));
}

class Layers {
 public:
  // Without `keeps_traces`, the cells take turns in one trace.
  Layers(KernelSetup& setup, const RnnLayout& layout, bool keeps_traces)
      : layout_(layout),
        x_(setup.In("Input")),
        given_lengths_(setup.In("SequenceLength")),
        first_states_(setup.Ins("PreState")),
        weights_(setup.Ins("WeightList")),
        state_size_(x_.type.dim(1) * layout.hidden),
        out_size_(x_.type.dim(0) * state_size_ * layout.directions),
        lengths_(setup.ReserveWorkspace(x_.type.dim(1) * static_cast<int64_t>(sizeof(int64_t)))) {
    for (int64_t i = 0; i < layout.cells(); ++i) {
      cells_.emplace_back(layout, i, x_.type.dims());
      traces_.push_back(keeps_traces || i == 0 ? ReserveFloats(setup, cells_[i].trace_size())
                                               : traces_[0]);
      for (const int which : {0, 1}) {
        const Operand& weight = weights_[layout.InputWeight(i) + which];
        const Dims& dims = weight.type.dims();
        packed_.emplace_back(setup, absl::StrCat("rnn ", dims[0], " ", dims[1]),
                             PackedMatrix::ByteSize(dims[1], dims[0]), weight,
                             weights_[layout.InputBias(i) + which]);
      }
    }
    for (int64_t i = 0; i < layout.layers; ++i) {
      outs_.push_back(keeps_traces || i < 2 ? ReserveFloats(setup, out_size_) : outs_[i - 2]);
    }
    scratch_ =
        ReserveFloats(setup, std::max(cells_.front().scratch_size(), cells_.back().scratch_size()));
  }

  absl::Status Forward(KernelArgs& args, const Result& out, std::span<const Result> last_states) {
    int64_t* lengths = args.workspace<int64_t>(lengths_);
    for (int64_t i = 0; i < x_.type.dim(1); ++i) {
      lengths[i] = given_lengths_ ? Integers(args, given_lengths_)[i] : x_.type.dim(0);
      OARLOCK_REQUIRE(lengths[i] >= 0, "a sequence has length ", lengths[i]);
    }
    for (int64_t i = 0; i < layout_.cells(); ++i) {
      const int64_t layer = i / layout_.directions;
      float* trace = args.workspace<float>(traces_[i]);
      cells_[i].Forward(InputOf(args, layer), {Packed(args, i, 0), Packed(args, i, 1)},
                        {args.In<float>(first_states_.front()) + i * state_size_,
                         args.In<float>(first_states_.back()) + i * state_size_},
                        lengths, trace, args.workspace<float>(scratch_),
                        out && layer + 1 == layout_.layers ? args.Out<float>(out)
                                                           : args.workspace<float>(outs_[layer]));
      for (int which = 0; which < std::ssize(last_states); ++which) {
        if (!last_states[which]) continue;
        std::copy_n(cells_[i].LastState(trace, which), state_size_,
                    args.Out<float>(last_states[which]) + i * state_size_);
      }
    }
    return absl::OkStatus();
  }

  void BackwardCell(KernelArgs& args, int64_t i, const float* out_grad,
                    std::array<float*, 2> state_grads, float* x_grad,
                    std::span<const Result> weight_grads) const {
    const int weight = layout_.InputWeight(i);
    const int bias = layout_.InputBias(i);
    const auto at = [&](int index) { return args.Out<float>(weight_grads[index]); };
    cells_[i].Backward(InputOf(args, i / layout_.directions), ParametersOf(args, i),
                       args.workspace<int64_t>(lengths_), out_grad,
                       args.workspace<float>(traces_[i]), args.workspace<float>(scratch_),
                       state_grads, x_grad,
                       {{at(weight), at(weight + 1)}, {at(bias), at(bias + 1)}});
  }

  int64_t state_size() const { return state_size_; }
  int64_t widest_input() const { return std::max(x_.type.size(), out_size_); }

 private:
  const float* InputOf(const KernelArgs& args, int64_t layer) const {
    return layer == 0 ? args.In<float>(x_) : args.workspace<float>(outs_[layer - 1]);
  }

  PackedMatrix Packed(const KernelArgs& args, int64_t cell, int which) {
    const auto [weights, biases] = ParametersOf(args, cell);
    const int64_t depth = weights_[layout_.InputWeight(cell) + which].type.dim(1);
    const auto matrix = [&, bias = biases[which]](float* storage) {
      return PackedMatrix(depth, layout_.gate_width, storage, bias != nullptr);
    };
    return matrix(packed_[2 * cell + which].Get(args, [&](float* storage) {
      matrix(storage).Pack(weights[which], 1, depth);
      matrix(storage).SetBias(biases[which]);
    }));
  }

  RnnCell::Parameters<const float*> ParametersOf(const KernelArgs& args, int64_t cell) const {
    const int weight = layout_.InputWeight(cell);
    const int bias = layout_.InputBias(cell);
    const auto at = [&](int index) { return args.In<float>(weights_[index]); };
    return {{at(weight), at(weight + 1)}, {at(bias), at(bias + 1)}};
  }

  RnnLayout layout_;
  Operand x_;
  Operand given_lengths_;
  std::vector<Operand> first_states_;
  std::vector<Operand> weights_;
  int64_t state_size_;  // Of one cell.
  int64_t out_size_;
  std::vector<RnnCell> cells_;
  std::vector<PackedStorage> packed_;  // Two for each cell.
  // Places in the workspace.
  int64_t lengths_;
  int64_t scratch_;
  std::vector<int64_t> traces_;
  std::vector<int64_t> outs_;
};

absl::StatusOr<RnnLayout> SupportedLayout(const OpView& op) {
  OARLOCK_RETURN_IF_ERROR(RequireF32(op.Input("Input")));
  if (!op.Bool("is_test") && op.Float("dropout_prob") != 0 && op.Int("num_layers") > 1) {
    return Unsupported("dropout between layers is not supported in training");
  }
  return RnnLayoutOf(op);
}

absl::StatusOr<Kernel> PrepareRnn(KernelSetup& setup) {
  OARLOCK_ASSIGN_OR_RETURN(const RnnLayout layout, SupportedLayout(setup));
  return Kernel([layers = Layers(setup, layout, false), out = setup.Out("Out"),
                 states = setup.Outs("State")](KernelArgs& args) mutable {
    return layers.Forward(args, out, states);
  });
}

absl::StatusOr<Kernel> PrepareRnnGrad(KernelSetup& setup) {
  OARLOCK_ASSIGN_OR_RETURN(const RnnLayout layout, SupportedLayout(setup));
  Layers layers(setup, layout, true);
  const int64_t size = layers.state_size();
  const Operand out_grad = setup.In("Out@GRAD");
  const Result x_grad = setup.Out("Input@GRAD");
  const std::array last_grads = {setup.In("State@GRAD", 0), setup.In("State@GRAD", 1)};
  const std::array first_grads = {setup.Out("PreState@GRAD", 0), setup.Out("PreState@GRAD", 1)};
  std::vector<Result> weight_grads = setup.Outs("WeightList@GRAD");
  weight_grads.resize(4 * layout.cells());
  const std::array between = {ReserveFloats(setup, layers.widest_input()),
                              ReserveFloats(setup, layers.widest_input())};
  const int64_t carried = ReserveFloats(setup, 2 * size);
  return Kernel([=](KernelArgs& args) mutable -> absl::Status {
    OARLOCK_RETURN_IF_ERROR(layers.Forward(args, {}, {}));
    for (const Result& result : weight_grads) {
      if (result) FillZeros(args.Out(result), result.type.byte_size());
    }
    const std::array states = {args.workspace<float>(carried),
                               args.workspace<float>(carried) + size};
    const float* above = args.In<float>(out_grad);
    for (int64_t layer = layout.layers; layer-- > 0;) {
      float* below = args.workspace<float>(between[layer % 2]);
      std::fill_n(below, layers.widest_input(), 0.0F);
      for (int64_t i = layer * layout.directions; i < (layer + 1) * layout.directions; ++i) {
        std::fill_n(states[0], 2 * size, 0.0F);
        for (int s = 0; s < 2; ++s) {
          if (last_grads[s]) std::copy_n(args.In<float>(last_grads[s]) + i * size, size, states[s]);
        }
        layers.BackwardCell(args, i, above, states, below, weight_grads);
        for (int s = 0; s < 2; ++s) {
          if (first_grads[s])
            std::copy_n(states[s], size, args.Out<float>(first_grads[s]) + i * size);
        }
      }
      above = below;
    }
    if (x_grad) CopyBytes(args.Out(x_grad), above, x_grad.type.byte_size());
    return absl::OkStatus();
  });
}

}  // namespace

OARLOCK_KERNELS {
  RegisterAll("rnn", PrepareRnn);
  RegisterAll("rnn_grad", PrepareRnnGrad);
}

}  // namespace oarlock::tensor_ops
