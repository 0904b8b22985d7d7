// An LSTM's gates are in the order input, forget, candidate, output, and a GRU's in the order
// reset, update, candidate.
#include "kernels/cpu/sequence/rnn_cell.h"

#include <algorithm>

#include "kernels/cpu/dense/gemm.h"
#include "kernels/cpu/tensor/simd.h"

namespace oarlock::tensor_ops {
namespace {

void AddTo(float* sums, const float* terms, int64_t count) {
  for (int64_t i = 0; i < count; ++i) sums[i] += terms[i];
}

void AddRows(float* sums, const float* rows, int64_t count, int64_t width) {
  for (int64_t i = 0; sums && i < count; ++i) AddTo(sums, rows + i * width, width);
}

}  // namespace

RnnCell::RnnCell(const RnnLayout& layout, int64_t index, const Dims& input_dims)
    : layout_(layout),
      reverse_(index % layout.directions == 1),
      steps_(input_dims[0]),
      batch_(input_dims[1]),
      input_width_(index < layout.directions ? input_dims[2] : layout.directions * layout.hidden) {}

int64_t RnnCell::GatesAt(int64_t time, int64_t lane) const {
  return (time * batch_ + lane) * layout_.gate_width;
}

int64_t RnnCell::StateAt(int which, int64_t done, int64_t lane) const {
  return GatesAt(steps_, 0) + ((which * (steps_ + 1) + done) * batch_ + lane) * layout_.hidden;
}

int64_t RnnCell::trace_size() const { return StateAt(2, 0, 0); }

// The hidden state's share in the gates of one step.
int64_t RnnCell::scratch_size() const { return batch_ * layout_.gate_width; }

const float* RnnCell::LastState(const float* trace, int which) const {
  return trace + StateAt(which, steps_, 0);
}

void RnnCell::StepLane(const float* recurrent, int64_t step, int64_t lane, float* trace) const {
  const int64_t n = layout_.hidden;
  float* gates = trace + GatesAt(TimeOf(step), lane);
  float* hidden = trace + StateAt(0, step + 1, lane);
  float* second = trace + StateAt(1, step + 1, lane);
  AddTo(gates, recurrent, layout_.kind == CellKind::kGru ? 2 * n : layout_.gate_width);
  if (layout_.kind == CellKind::kLstm) {
    const float* cell = trace + StateAt(1, step, lane);
    Sigmoid(gates, 2 * n);
    Tanh(gates + 2 * n, n);
    Sigmoid(gates + 3 * n, n);
    for (int64_t i = 0; i < n; ++i)
      second[i] = gates[n + i] * cell[i] + gates[i] * gates[2 * n + i];
    std::copy_n(second, n, hidden);
    Tanh(hidden, n);
    for (int64_t i = 0; i < n; ++i) hidden[i] *= gates[3 * n + i];
  } else if (layout_.kind == CellKind::kGru) {
    const float* previous = trace + StateAt(0, step, lane);
    float* candidate = gates + 2 * n;
    Sigmoid(gates, 2 * n);
    std::copy_n(recurrent + 2 * n, n, second);
    for (int64_t i = 0; i < n; ++i) candidate[i] += gates[i] * second[i];
    Tanh(candidate, n);
    for (int64_t i = 0; i < n; ++i)
      hidden[i] = candidate[i] + gates[n + i] * (previous[i] - candidate[i]);
  } else {
    (layout_.kind == CellKind::kTanh ? Tanh : Relu)(gates, n);
    std::copy_n(gates, n, hidden);
  }
}

void RnnCell::Forward(const float* x, const std::array<PackedMatrix, 2>& weights,
                      std::array<const float*, 2> states, const int64_t* lengths, float* trace,
                      float* scratch, float* out) const {
  const int64_t n = layout_.hidden;
  const int64_t width = layout_.gate_width;
  const int kept_states = layout_.kind == CellKind::kLstm ? 2 : 1;
  weights[0].Multiply(steps_ * batch_, {x, input_width_}, {trace, width});
  for (int i = 0; i < kept_states; ++i)
    std::copy_n(states[i], batch_ * n, trace + StateAt(i, 0, 0));
  float* recurrent = scratch;
  for (int64_t step = 0; step < steps_; ++step) {
    weights[1].Multiply(batch_, {trace + StateAt(0, step, 0), n}, {recurrent, width});
    for (int64_t lane = 0; lane < batch_; ++lane) {
      float* result = out + ((TimeOf(step) * batch_ + lane) * layout_.directions + reverse_) * n;
      if (TimeOf(step) < lengths[lane]) {
        StepLane(recurrent + lane * width, step, lane, trace);
        std::copy_n(trace + StateAt(0, step + 1, lane), n, result);
        continue;
      }
      std::fill_n(result, n, 0.0F);
      for (int i = 0; i < kept_states; ++i) {
        std::copy_n(trace + StateAt(i, step, lane), n, trace + StateAt(i, step + 1, lane));
      }
    }
  }
}

// Replaces the lane's gates by the gradients of the input's share in them, and gives those of the
// hidden state's share in `recurrent_grad`. Leaves in `hidden_grad` what bypasses the gates.
void RnnCell::StepLaneBack(int64_t step, int64_t lane, float* trace, float* hidden_grad,
                           float* cell_grad, float* recurrent_grad) const {
  const int64_t n = layout_.hidden;
  float* gates = trace + GatesAt(TimeOf(step), lane);
  float* second = trace + StateAt(1, step + 1, lane);
  if (layout_.kind == CellKind::kLstm) Tanh(second, n);
  for (int64_t i = 0; i < n; ++i) {
    const float gradient = std::exchange(hidden_grad[i], 0);
    if (layout_.kind == CellKind::kLstm) {
      const float input = gates[i];
      const float forget = gates[n + i];
      const float candidate = gates[2 * n + i];
      const float output = gates[3 * n + i];
      const float of_cell = cell_grad[i] + gradient * output * (1 - second[i] * second[i]);
      gates[i] = of_cell * candidate * input * (1 - input);
      gates[n + i] = of_cell * trace[StateAt(1, step, lane) + i] * forget * (1 - forget);
      gates[2 * n + i] = of_cell * input * (1 - candidate * candidate);
      gates[3 * n + i] = gradient * second[i] * output * (1 - output);
      cell_grad[i] = of_cell * forget;
    } else if (layout_.kind == CellKind::kGru) {
      const float reset = gates[i];
      const float update = gates[n + i];
      const float candidate = gates[2 * n + i];
      const float of_candidate = gradient * (1 - update) * (1 - candidate * candidate);
      gates[i] = of_candidate * second[i] * reset * (1 - reset);
      gates[n + i] =
          gradient * (trace[StateAt(0, step, lane) + i] - candidate) * update * (1 - update);
      gates[2 * n + i] = of_candidate;
      recurrent_grad[2 * n + i] = of_candidate * reset;
      hidden_grad[i] = gradient * update;
    } else if (layout_.kind == CellKind::kTanh) {
      gates[i] = gradient * (1 - gates[i] * gates[i]);
    } else {
      gates[i] = gates[i] > 0 ? gradient : 0;
    }
  }
  std::copy_n(gates, layout_.kind == CellKind::kGru ? 2 * n : layout_.gate_width, recurrent_grad);
}

void RnnCell::Backward(const float* x, const Parameters<const float*>& parameters,
                       const int64_t* lengths, const float* out_grad, float* trace, float* scratch,
                       std::array<float*, 2> state_grads, float* x_grad,
                       const Parameters<float*>& gradients) const {
  const int64_t n = layout_.hidden;
  const int64_t width = layout_.gate_width;
  for (int64_t step = steps_; step-- > 0;) {
    for (int64_t lane = 0; lane < batch_; ++lane) {
      if (TimeOf(step) >= lengths[lane]) {
        std::fill_n(trace + GatesAt(TimeOf(step), lane), width, 0.0F);
        std::fill_n(scratch + lane * width, width, 0.0F);
        continue;
      }
      AddTo(state_grads[0] + lane * n,
            out_grad + ((TimeOf(step) * batch_ + lane) * layout_.directions + reverse_) * n, n);
      StepLaneBack(step, lane, trace, state_grads[0] + lane * n, state_grads[1] + lane * n,
                   scratch + lane * width);
    }
    Gemm(false, false, batch_, n, width, 1, scratch, width, parameters.weights[1], n, 1,
         state_grads[0], n);
    AddRows(gradients.biases[1], scratch, batch_, width);
    if (gradients.weights[1]) {
      Gemm(true, false, width, n, batch_, 1, scratch, width, trace + StateAt(0, step, 0), n, 1,
           gradients.weights[1], n);
    }
  }
  const int64_t rows = steps_ * batch_;
  Gemm(false, false, rows, input_width_, width, 1, trace, width, parameters.weights[0],
       input_width_, 1, x_grad, input_width_);
  AddRows(gradients.biases[0], trace, rows, width);
  if (gradients.weights[0]) {
    Gemm(true, false, width, input_width_, rows, 1, trace, width, x, input_width_, 1,
         gradients.weights[0], input_width_);
  }
}

}  // namespace oarlock::tensor_ops
