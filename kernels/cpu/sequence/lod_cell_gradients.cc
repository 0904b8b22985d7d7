// The gradients of `lstm` and `gru`. The forward states are given, so one product finds the gates
// of all steps again, and another the weight's gradient. Only the states' gradient goes step by
// step.
#include <algorithm>

#include "kernels/cpu/dense/gemm.h"
#include "kernels/cpu/sequence/lod_cells.h"
#include "kernels/cpu/tensor/common.h"
#include "kernels/cpu/tensor/offsets.h"

namespace oarlock::tensor_ops {
namespace {

// What both have: `n` hidden values and `width` gates in each of `rows` steps.
class Unrolled {
 public:
  explicit Unrolled(KernelSetup& setup)
      : x_(setup.In("Input")),
        bias_(setup.In("Bias")),
        hidden_(setup.In("Hidden")),
        first_hidden_(setup.In("H0")),
        hidden_grad_(setup.In("Hidden@GRAD")),
        x_grad_(setup.Out("Input@GRAD")),
        bias_grad_(setup.Out("Bias@GRAD")),
        first_hidden_grad_(setup.Out("H0@GRAD")),
        reverse_(setup.Bool("is_reverse")),
        weight(setup.In("Weight")),
        weight_grad(setup.Out("Weight@GRAD")),
        rows(x_.type.dim(0)),
        n(weight.type.dim(0)),
        width(x_.type.dim(1)) {}

  // Fills `before`, and `gates` with the input and the bias.
  absl::Status Start(const KernelArgs& args) {
    OARLOCK_ASSIGN_OR_RETURN(offsets_, RowOffsets(args, x_));
    OARLOCK_RETURN_IF_ERROR(Shift(args, hidden_, first_hidden_, before));
    gates.assign(args.In<float>(x_), args.In<float>(x_) + rows * width);
    for (int64_t i = 0; bias_ && i < rows * width; ++i)
      gates[i] += args.In<float>(bias_)[i % width];
    if (bias_grad_) FillZeros(args.Out(bias_grad_), bias_grad_.type.byte_size());
    return absl::OkStatus();
  }

  // The state with which each step began.
  absl::Status Shift(const KernelArgs& args, const Operand& states, const Operand& first,
                     std::vector<float>& shifted) const {
    OARLOCK_REQUIRE(!first || first.type.dim(0) == SequenceCount(offsets_), "the first state is ",
                    first.type, ", but there are ", SequenceCount(offsets_), " sequences");
    shifted.assign(rows * n, 0);
    for (int64_t i = 0; i < SequenceCount(offsets_); ++i) {
      const float* state = first ? args.In<float>(first) + i * n : nullptr;
      for (int64_t step = 0; step < Length(i); ++step) {
        if (state) std::copy_n(state, n, &shifted[Row(i, step) * n]);
        state = args.In<float>(states) + Row(i, step) * n;
      }
    }
    return absl::OkStatus();
  }

  // `step(row, hidden, cell)` turns the gradients of the states after a step into those before it,
  // and the row of `gates` into the gradient of their sums.
  template <typename Step>
  void Rewind(KernelArgs& args, const Result& first_cell_grad, Step step) {
    for (int64_t i = 0; i < SequenceCount(offsets_); ++i) {
      carried_.assign(2 * n, 0);
      for (int64_t time = Length(i); time-- > 0;) {
        const int64_t row = Row(i, time);
        for (int64_t j = 0; j < n; ++j) carried_[j] += args.In<float>(hidden_grad_)[row * n + j];
        step(row, carried_.data(), &carried_[n]);
      }
      if (first_hidden_grad_)
        std::copy_n(carried_.data(), n, args.Out<float>(first_hidden_grad_) + i * n);
      if (first_cell_grad) std::copy_n(&carried_[n], n, args.Out<float>(first_cell_grad) + i * n);
    }
    if (x_grad_) {
      std::ranges::copy(gates, args.Out<float>(x_grad_));
      args.SetLod(x_grad_, {});  // As in Paddle.
    }
    for (int64_t i = 0; bias_grad_ && i < rows * width; ++i)
      args.Out<float>(bias_grad_)[i % width] += gates[i];
  }

 private:
  int64_t Length(int64_t sequence) const { return offsets_[sequence + 1] - offsets_[sequence]; }
  int64_t Row(int64_t sequence, int64_t step) const {
    return reverse_ ? offsets_[sequence + 1] - 1 - step : offsets_[sequence] + step;
  }

  Operand x_, bias_, hidden_, first_hidden_, hidden_grad_;
  Result x_grad_, bias_grad_, first_hidden_grad_;
  bool reverse_;
  Offsets offsets_;
  std::vector<float> carried_;

 public:
  Operand weight;
  Result weight_grad;
  int64_t rows, n, width;
  std::vector<float> before, gates;
};

// As in Paddle, no gradient comes from Cell.
absl::StatusOr<Kernel> PrepareLstmGrad(KernelSetup& setup) {
  OARLOCK_RETURN_IF_ERROR(CheckCell(setup));
  OARLOCK_ASSIGN_OR_RETURN(const Activation of_gate, ActivationOf(setup, "gate_activation"));
  OARLOCK_ASSIGN_OR_RETURN(const Activation of_cell, ActivationOf(setup, "cell_activation"));
  OARLOCK_ASSIGN_OR_RETURN(const Activation of_candidate,
                           ActivationOf(setup, "candidate_activation"));
  const Operand bias = setup.In("Bias");
  const Operand cells = setup.In("Cell");
  const Operand first_cell = setup.In("C0");
  const Result bias_grad = setup.Out("Bias@GRAD");
  const Result first_cell_grad = setup.Out("C0@GRAD");
  const bool peeps = setup.Bool("use_peepholes");
  return Kernel([=, u = Unrolled(setup), old_cells = std::vector<float>(),
                 shown = std::vector<float>()](KernelArgs& args) mutable -> absl::Status {
    OARLOCK_RETURN_IF_ERROR(u.Start(args));
    OARLOCK_RETURN_IF_ERROR(u.Shift(args, cells, first_cell, old_cells));
    const int64_t n = u.n;
    const float* weight = args.In<float>(u.weight);
    const float* peepholes = args.In<float>(bias) + 4 * n;
    Gemm(false, false, u.rows, 4 * n, n, 1, u.before.data(), n, weight, 4 * n, 1, u.gates.data(),
         4 * n);
    u.Rewind(args, first_cell_grad, [&](int64_t row, float* d_hidden, float* d_cell) {
      float* gates = &u.gates[row * 4 * n];
      const float* cell = args.In<float>(cells) + row * n;
      const float* seen[] = {&old_cells[row * n], &old_cells[row * n], cell};
      for (int k = 0; peeps && k < 3; ++k)
        AddPeephole(gates + (k + 1) * n, seen[k], peepholes + k * n, n);
      of_candidate(gates, n);
      of_gate(gates + n, 3 * n);
      shown.assign(cell, cell + n);
      of_cell(shown.data(), n);
      for (int64_t i = 0; i < n; ++i) {
        const float candidate = gates[i];
        const float input = gates[n + i];
        const float forget = gates[2 * n + i];
        const float output = gates[3 * n + i];
        const auto peep = [&](int k) {
          return peeps ? gates[(k + 1) * n + i] * peepholes[k * n + i] : 0;
        };
        gates[3 * n + i] = d_hidden[i] * shown[i] * of_gate.slope(output);
        const float d = d_cell[i] + d_hidden[i] * output * of_cell.slope(shown[i]) + peep(2);
        gates[i] = d * input * of_candidate.slope(candidate);
        gates[n + i] = d * candidate * of_gate.slope(input);
        gates[2 * n + i] = d * seen[0][i] * of_gate.slope(forget);
        d_cell[i] = d * forget + peep(0) + peep(1);
      }
      for (int k = 0; peeps && bias_grad && k < 3; ++k)
        AddPeephole(args.Out<float>(bias_grad) + (4 + k) * n, seen[k], gates + (k + 1) * n, n);
      Gemm(false, true, 1, n, 4 * n, 1, gates, 4 * n, weight, 4 * n, 0, d_hidden, n);
    });
    if (u.weight_grad) {
      Gemm(true, false, n, 4 * n, u.rows, 1, u.before.data(), n, u.gates.data(), 4 * n, 0,
           args.Out<float>(u.weight_grad), 4 * n);
    }
    return absl::OkStatus();
  });
}

absl::StatusOr<Kernel> PrepareGruGrad(KernelSetup& setup) {
  OARLOCK_RETURN_IF_ERROR(CheckCell(setup));
  OARLOCK_ASSIGN_OR_RETURN(const Activation of_gate, ActivationOf(setup, "gate_activation"));
  OARLOCK_ASSIGN_OR_RETURN(const Activation of_candidate, ActivationOf(setup, "activation"));
  const bool update_keeps = setup.Bool("origin_mode");
  return Kernel([=, u = Unrolled(setup), kept = std::vector<float>(),
                 d_kept = std::vector<float>()](KernelArgs& args) mutable -> absl::Status {
    OARLOCK_RETURN_IF_ERROR(u.Start(args));
    const int64_t n = u.n;
    const float* for_gates = args.In<float>(u.weight);
    const float* for_candidate = for_gates + 2 * n * n;
    float* all = u.gates.data();
    Gemm(false, false, u.rows, 2 * n, n, 1, u.before.data(), n, for_gates, 2 * n, 1, all, 3 * n);
    kept = u.before;
    for (int64_t row = 0; row < u.rows; ++row) {
      of_gate(all + row * 3 * n, 2 * n);
      for (int64_t i = 0; i < n; ++i) kept[row * n + i] *= all[row * 3 * n + n + i];
    }
    Gemm(false, false, u.rows, n, n, 1, kept.data(), n, for_candidate, n, 1, all + 2 * n, 3 * n);
    d_kept.resize(n);
    u.Rewind(args, {}, [&](int64_t row, float* d_hidden, float*) {
      float* update = all + row * 3 * n;
      float* reset = update + n;
      float* candidate = reset + n;
      const float* before = &u.before[row * n];
      of_candidate(candidate, n);
      for (int64_t i = 0; i < n; ++i) {
        const float taken = update_keeps ? 1 - update[i] : update[i];
        const float d_taken = d_hidden[i] * (candidate[i] - before[i]);
        update[i] = (update_keeps ? -d_taken : d_taken) * of_gate.slope(update[i]);
        candidate[i] = d_hidden[i] * taken * of_candidate.slope(candidate[i]);
        d_hidden[i] *= 1 - taken;
      }
      Gemm(false, true, 1, n, n, 1, candidate, n, for_candidate, n, 0, d_kept.data(), n);
      for (int64_t i = 0; i < n; ++i) {
        d_hidden[i] += d_kept[i] * reset[i];
        reset[i] = d_kept[i] * before[i] * of_gate.slope(reset[i]);
      }
      Gemm(false, true, 1, n, 2 * n, 1, update, 2 * n, for_gates, 2 * n, 1, d_hidden, n);
    });
    if (float* d_weight = args.Out<float>(u.weight_grad)) {
      Gemm(true, false, n, 2 * n, u.rows, 1, u.before.data(), n, all, 3 * n, 0, d_weight, 2 * n);
      Gemm(true, false, n, n, u.rows, 1, kept.data(), n, all + 2 * n, 3 * n, 0,
           d_weight + 2 * n * n, n);
    }
    return absl::OkStatus();
  });
}

}  // namespace

OARLOCK_KERNELS {
  RegisterAll("lstm_grad", PrepareLstmGrad);
  RegisterAll("gru_grad", PrepareGruGrad);
}

}  // namespace oarlock::tensor_ops
