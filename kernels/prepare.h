// Finds the kernel of an op: the device's own if it has one that takes the op, and otherwise one
// that computes the op's body.
#pragma once

#include <vector>

#include "ir/graph.h"
#include "kernels/kernel.h"

namespace oarlock {

struct PreparedKernel {
  Kernel kernel;
  int64_t workspace_bytes = 0;
  OperandLayouts layouts;
  std::vector<Type> results;  // Filled in by PrepareFor only.
};

// `constant` tells by position which operands are.
absl::StatusOr<PreparedKernel> Prepare(const Op& op, const OpFacts& facts,
                                       std::function<bool(int)> constant, DeviceContext target);

// These two are for the operands that `operands` tells of, whatever types the graph has.
absl::StatusOr<std::vector<Type>> ResultTypesFor(const Op& op, const OpFacts& operands);
absl::StatusOr<PreparedKernel> PrepareFor(const Op& op, const OpFacts& operands,
                                          std::function<bool(int)> constant, DeviceContext target);

// Whether Prepare can find a kernel for some ops of this type.
bool HasKernel(Device device, const Schema& schema);

// The type that KernelArgs::Allocate gives a result.
absl::StatusOr<Type> AllocatedType(Type result, const Dims& dims);

// Whether a result of this type takes over an operand's LoD, which it does if it has as many rows.
bool InheritsLod(const Lod& lod, Type result);

// Whether the CPU's kernel can read this operand at any address.
bool TakesUnaligned(const Use& use);

}  // namespace oarlock
