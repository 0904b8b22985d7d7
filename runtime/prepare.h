// Prepares kernels: once for an op whose operands' types the plan knows, else for each that it
// meets.
#pragma once

#include <span>
#include <vector>

#include "ir/graph.h"
#include "kernels/kernel.h"
#include "runtime/cell.h"

namespace oarlock {

struct PreparedKernel {
  Kernel kernel;
  int64_t workspace_bytes = 0;
  std::vector<Type> results;  // Filled in by PrepareFor only.
};

// Where the op runs.
Target TargetOf(const Op& op, cuda::Stream* stream);

// `constant` tells by position which operands are.
absl::StatusOr<PreparedKernel> Prepare(const Op& op, const OpFacts& facts,
                                       std::function<bool(int)> constant, Target target);

// For these operands, by position, whatever types the graph has. Applies the shape rule first.
absl::StatusOr<PreparedKernel> PrepareFor(const Op& op, std::span<const Cell* const> operands,
                                          std::function<bool(int)> constant, Target target = {});

// The type that KernelArgs::Allocate gives a result.
absl::StatusOr<Type> AllocatedType(Type result, const Dims& dims);

// The LoD of the first operand that has one for as many rows as `result`.
std::shared_ptr<const Lod> InheritedLod(std::span<const Cell* const> operands, Type result);

// Whether the CPU's kernel can read this operand at any address.
bool TakesUnaligned(const Use& use);

}  // namespace oarlock
