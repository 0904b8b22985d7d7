// The `lstm` and `gru` ops, on sequences with LoD. All sequences advance together, longest first,
// so that each step is one matrix product over those that have not ended.
#include "kernels/cpu/sequence/lod_cells.h"

#include <algorithm>
#include <numeric>

#include "kernels/cpu/dense/packed_matrix.h"
#include "kernels/cpu/tensor/common.h"
#include "kernels/cpu/tensor/offsets.h"
#include "kernels/cpu/tensor/simd.h"

namespace oarlock::tensor_ops {
namespace {

// The sequences that run side by side, each in a lane, with their states.
class Lanes {
 public:
  explicit Lanes(KernelSetup& setup)
      : x_(setup.In("Input")),
        bias_(setup.In("Bias")),
        reverse_(setup.Bool("is_reverse")),
        hidden_(setup.Input("Weight").dim(0)),
        width_(x_.type.dim(1)) {}

  absl::Status Start(const KernelArgs& args) {
    OARLOCK_ASSIGN_OR_RETURN(offsets_, RowOffsets(args, x_));
    order_.resize(SequenceCount(offsets_));
    std::iota(order_.begin(), order_.end(), 0);
    std::ranges::sort(order_, {}, [&](int64_t i) { return std::pair(-Length(i), i); });
    gates_.resize(order_.size() * width_);
    active_ = std::ssize(order_);
    step_ = -1;
    done_ = 0;
    return absl::OkStatus();
  }

  absl::Status StartState(const KernelArgs& args, const Operand& initial,
                          std::vector<float>& state) const {
    state.assign(order_.size() * hidden_, 0);
    if (!initial) return absl::OkStatus();
    OARLOCK_REQUIRE(initial.type.dim(0) == std::ssize(order_), "the first state is ", initial.type,
                    ", but there are ", order_.size(), " sequences");
    for (int64_t lane = 0; lane < active_; ++lane) {
      std::copy_n(args.In<float>(initial) + order_[lane] * hidden_, hidden_,
                  &state[lane * hidden_]);
    }
    return absl::OkStatus();
  }

  // Loads the gates of the next step with its input and the bias. False after the last.
  bool Advance(const KernelArgs& args) {
    if (++step_ > 0) done_ += active_;
    while (active_ > 0 && Length(order_[active_ - 1]) <= step_) --active_;
    for (int64_t lane = 0; lane < active_; ++lane) {
      float* sums =
          std::copy_n(args.In<float>(x_) + Row(lane) * width_, width_, gates(lane)) - width_;
      if (bias_) std::transform(sums, sums + width_, args.In<float>(bias_), sums, std::plus());
    }
    return active_ > 0;
  }

  void Store(const KernelArgs& args, const std::vector<float>& state, const Result& result) const {
    for (int64_t lane = 0; result && lane < active_; ++lane) {
      std::copy_n(&state[lane * hidden_], hidden_, args.Out<float>(result) + Row(lane) * hidden_);
    }
  }

  // By-products list the lanes of each step in turn.
  void Record(const KernelArgs& args, const Result& result, int64_t lane, const float* values,
              int64_t count, int64_t column = 0) const {
    if (!result.read) return;
    std::copy_n(values, count,
                args.Out<float>(result) + (done_ + lane) * result.type.dim(1) + column);
  }

  // Adds the products of the lanes' rows in `left` to their gates from `column` on.
  void AddProduct(const LeftMatrix& left, const PackedMatrix& weight, int64_t column) {
    weight.Multiply(active_, left,
                    {.data = &gates_[column], .row_stride = width_, .addend = &gates_[column]});
  }

  int64_t active() const { return active_; }
  float* gates(int64_t lane) { return &gates_[lane * width_]; }

 private:
  int64_t Length(int64_t sequence) const { return offsets_[sequence + 1] - offsets_[sequence]; }
  int64_t Row(int64_t lane) const {
    return reverse_ ? offsets_[order_[lane] + 1] - 1 - step_ : offsets_[order_[lane]] + step_;
  }

  Operand x_;
  Operand bias_;
  bool reverse_;
  int64_t hidden_;
  int64_t width_;
  Offsets offsets_;
  std::vector<int64_t> order_;
  std::vector<float> gates_;
  int64_t active_ = 0;
  int64_t step_ = 0;
  int64_t done_ = 0;  // The rows of earlier steps.
};

// A weight, packed in the workspace at the start of each run.
class StepWeight {
 public:
  StepWeight(KernelSetup& setup, int64_t depth, int64_t columns)
      : depth_(depth),
        columns_(columns),
        workspace_(setup.ReserveWorkspace(PackedMatrix::ByteSize(depth, columns))) {}

  PackedMatrix Pack(const KernelArgs& args, const float* weight) const {
    PackedMatrix matrix(depth_, columns_, args.workspace<float>(workspace_));
    matrix.Pack(weight, columns_, 1);
    return matrix;
  }

 private:
  int64_t depth_;
  int64_t columns_;
  int64_t workspace_;
};

// The gates are in the order candidate, input, forget, output. Peepholes follow the biases.
absl::StatusOr<Kernel> PrepareLstm(KernelSetup& setup) {
  OARLOCK_RETURN_IF_ERROR(CheckCell(setup));
  OARLOCK_ASSIGN_OR_RETURN(const Activation of_gate, ActivationOf(setup, "gate_activation"));
  OARLOCK_ASSIGN_OR_RETURN(const Activation of_cell, ActivationOf(setup, "cell_activation"));
  OARLOCK_ASSIGN_OR_RETURN(const Activation of_candidate,
                           ActivationOf(setup, "candidate_activation"));
  const Operand weight = setup.In("Weight");
  const Operand bias = setup.In("Bias");
  const Operand first_hidden = setup.In("H0");
  const Operand first_cell = setup.In("C0");
  const Result hidden_out = setup.Out("Hidden");
  const Result cell_out = setup.Out("Cell");
  const Result gates_out = setup.Out("BatchGate");
  const Result shown_out = setup.Out("BatchCellPreAct");
  const bool peeps = setup.Bool("use_peepholes");
  const int64_t n = weight.type.dim(0);
  const StepWeight of_hidden(setup, n, 4 * n);
  return Kernel([=, lanes = Lanes(setup), hidden = std::vector<float>(),
                 cells = std::vector<float>()](KernelArgs& args) mutable -> absl::Status {
    OARLOCK_RETURN_IF_ERROR(lanes.Start(args));
    OARLOCK_RETURN_IF_ERROR(lanes.StartState(args, first_hidden, hidden));
    OARLOCK_RETURN_IF_ERROR(lanes.StartState(args, first_cell, cells));
    const float* peepholes = args.In<float>(bias) + 4 * n;
    const PackedMatrix matrix = of_hidden.Pack(args, args.In<float>(weight));
    while (lanes.Advance(args)) {
      lanes.AddProduct({hidden.data(), n}, matrix, 0);
      for (int64_t lane = 0; lane < lanes.active(); ++lane) {
        float* candidate = lanes.gates(lane);
        float* input = candidate + n;
        float* forget = input + n;
        float* output = forget + n;
        float* cell = &cells[lane * n];
        if (peeps) {
          AddPeephole(input, cell, peepholes, n);
          AddPeephole(forget, cell, peepholes + n, n);
        }
        of_candidate(candidate, n);
        of_gate(input, 2 * n);
        for (int64_t i = 0; i < n; ++i) cell[i] = candidate[i] * input[i] + cell[i] * forget[i];
        if (peeps) AddPeephole(output, cell, peepholes + 2 * n, n);
        of_gate(output, n);
        float* state = &hidden[lane * n];
        std::copy_n(cell, n, state);
        of_cell(state, n);
        lanes.Record(args, gates_out, lane, candidate, 4 * n);
        lanes.Record(args, shown_out, lane, state, n);
        for (int64_t i = 0; i < n; ++i) state[i] *= output[i];
      }
      lanes.Store(args, hidden, hidden_out);
      lanes.Store(args, cells, cell_out);
    }
    return absl::OkStatus();
  });
}

// The gates are in the order update, reset, candidate. Whatever its shape says, Weight holds an
// [n, 2n] matrix for the first two and then an [n, n] one.
absl::StatusOr<Kernel> PrepareGru(KernelSetup& setup) {
  OARLOCK_RETURN_IF_ERROR(CheckCell(setup));
  OARLOCK_ASSIGN_OR_RETURN(const Activation of_gate, ActivationOf(setup, "gate_activation"));
  OARLOCK_ASSIGN_OR_RETURN(const Activation of_candidate, ActivationOf(setup, "activation"));
  const Operand weight = setup.In("Weight");
  const Operand first_hidden = setup.In("H0");
  const Result hidden_out = setup.Out("Hidden");
  const Result gates_out = setup.Out("BatchGate");
  const Result reset_out = setup.Out("BatchResetHiddenPrev");
  const Result states_out = setup.Out("BatchHidden");
  const bool update_keeps = setup.Bool("origin_mode");
  const int64_t n = weight.type.dim(0);
  const StepWeight of_hidden(setup, n, 2 * n);
  const StepWeight of_reset(setup, n, n);
  return Kernel([=, lanes = Lanes(setup),
                 hidden = std::vector<float>()](KernelArgs& args) mutable -> absl::Status {
    OARLOCK_RETURN_IF_ERROR(lanes.Start(args));
    OARLOCK_RETURN_IF_ERROR(lanes.StartState(args, first_hidden, hidden));
    const PackedMatrix for_gates = of_hidden.Pack(args, args.In<float>(weight));
    const PackedMatrix for_candidate = of_reset.Pack(args, args.In<float>(weight) + 2 * n * n);
    while (lanes.Advance(args)) {
      lanes.AddProduct({hidden.data(), n}, for_gates, 0);
      for (int64_t lane = 0; lane < lanes.active(); ++lane) {
        of_gate(lanes.gates(lane), 2 * n);
        lanes.Record(args, gates_out, lane, lanes.gates(lane), 2 * n);
        float* reset = lanes.gates(lane) + n;
        for (int64_t i = 0; i < n; ++i) reset[i] *= hidden[lane * n + i];
        lanes.Record(args, reset_out, lane, reset, n);
      }
      lanes.AddProduct({lanes.gates(0) + n, 3 * n}, for_candidate, 2 * n);
      for (int64_t lane = 0; lane < lanes.active(); ++lane) {
        const float* update = lanes.gates(lane);
        float* candidate = lanes.gates(lane) + 2 * n;
        float* state = &hidden[lane * n];
        of_candidate(candidate, n);
        for (int64_t i = 0; i < n; ++i) {
          const float taken = update_keeps ? 1 - update[i] : update[i];
          state[i] += taken * (candidate[i] - state[i]);
        }
        lanes.Record(args, gates_out, lane, candidate, n, 2 * n);
        lanes.Record(args, states_out, lane, state, n);
      }
      lanes.Store(args, hidden, hidden_out);
    }
    return absl::OkStatus();
  });
}

}  // namespace

absl::StatusOr<Activation> ActivationOf(const OpView& op, std::string_view attr) {
  const std::string_view name = op.String(attr);
  if (name == "sigmoid") return Activation{Sigmoid, [](float y) { return y * (1 - y); }};
  if (name == "tanh") return Activation{Tanh, [](float y) { return 1 - y * y; }};
  if (name == "relu") return Activation{Relu, [](float y) { return y > 0 ? 1.0F : 0.0F; }};
  if (name == "identity" || name.empty())
    return Activation{[](float*, int64_t) {}, [](float) { return 1.0F; }};
  return Unsupported(attr, " '", name, "' is not supported");
}

absl::Status CheckCell(const OpView& op) {
  OARLOCK_REQUIRE(op.Input("Weight").size() > 0, "Weight is empty");
  return RequireF32(op.Input("Input"));
}

void AddPeephole(float* sums, const float* a, const float* b, int64_t count) {
  for (int64_t i = 0; i < count; ++i) sums[i] += a[i] * b[i];
}

OARLOCK_KERNELS {
  RegisterAll("lstm", PrepareLstm);
  RegisterAll("gru", PrepareGru);
}

}  // namespace oarlock::tensor_ops
