// The vector loops of these kernels. The instruction set is chosen when the program runs.
#pragma once

#include <cstdint>

namespace oarlock::tensor_ops {

// target[r * target_stride + c] = source[c * source_stride + r], for elements of four bytes.
void Transpose32(const uint32_t* source, int64_t source_stride, uint32_t* target,
                 int64_t target_stride, int64_t rows, int64_t columns);

// target[i] = source[indices[i]], for elements of four bytes.
void Gather32(const uint32_t* source, const int32_t* indices, uint32_t* target, int64_t count);

// target[i] = the sum over k < taps of weights[k] * source[rows[k] * count + i].
void BlendRows(const float* source, const int32_t* rows, const float* weights, int taps,
               float* target, int64_t count);

// target[i] = the sum over k < taps of weights[k * count + i] * source[indices[k * count + i]].
void BlendElements(const float* source, const int32_t* indices, const float* weights, int taps,
                   float* target, int64_t count);

// In place.
void Sigmoid(float* values, int64_t count);
void Tanh(float* values, int64_t count);
void Relu(float* values, int64_t count);

}  // namespace oarlock::tensor_ops
