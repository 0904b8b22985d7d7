// One direction of one layer of the `rnn` op, over a whole padded batch.
#pragma once

#include <array>

#include "kernels/cpu/dense/packed_matrix.h"
#include "ops/paddle/recurrent.h"

namespace oarlock::tensor_ops {

// Tensors are [steps, batch, width]. A step past a sequence's length leaves its state as it is.
class RnnCell {
 public:
  // Of the input and then of the hidden state.
  template <typename Pointer>
  struct Parameters {
    std::array<Pointer, 2> weights;
    std::array<Pointer, 2> biases;
  };

  RnnCell(const RnnLayout& layout, int64_t index, const Dims& input_dims);

  // What Forward records and Backward needs, in elements.
  int64_t trace_size() const;
  int64_t scratch_size() const;

  // `states` are the first hidden state and, for an LSTM, cell. `out` is the layer's result, of
  // which this writes its direction's columns. The weights are transposed, and have their biases.
  void Forward(const float* x, const std::array<PackedMatrix, 2>& weights,
               std::array<const float*, 2> states, const int64_t* lengths, float* trace,
               float* scratch, float* out) const;
  const float* LastState(const float* trace, int which) const;

  // Turns `state_grads` from those of the last states into those of the first, and adds to
  // `x_grad`. Absent parameter gradients are null. Overwrites the trace.
  void Backward(const float* x, const Parameters<const float*>& parameters, const int64_t* lengths,
                const float* out_grad, float* trace, float* scratch,
                std::array<float*, 2> state_grads, float* x_grad,
                const Parameters<float*>& gradients) const;

 private:
  // Where a trace keeps the activated gates of one lane at a time step.
  int64_t GatesAt(int64_t time, int64_t lane) const;
  // The same for a state after `done` steps. The second state of a GRU is the hidden state's share
  // of its candidate.
  int64_t StateAt(int which, int64_t done, int64_t lane) const;
  int64_t TimeOf(int64_t step) const { return reverse_ ? steps_ - 1 - step : step; }

  void StepLane(const float* recurrent, int64_t step, int64_t lane, float* trace) const;
  void StepLaneBack(int64_t step, int64_t lane, float* trace, float* hidden_grad, float* cell_grad,
                    float* recurrent_grad) const;

  RnnLayout layout_;
  bool reverse_;
  int64_t steps_;
  int64_t batch_;
  int64_t input_width_;
};

}  // namespace oarlock::tensor_ops
