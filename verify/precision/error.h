// The error of a lossy program, as docs/precision.md defines it.
#pragma once

#include <limits>
#include <string>

#include "verify/execution.h"

namespace oarlock {

inline constexpr double kInfiniteError = std::numeric_limits<double>::infinity();

// Of two tensors, or of several pairs as if they were one.
struct Distance {
  void Add(const Tensor& want, const Tensor& got);
  // The L2 norm of the difference, over that of what is wanted.
  double relative() const;

  double squared_difference = 0;
  double squared_norm = 0;
  double largest = 0;
  int64_t overflows = 0;  // Elements that should be finite, and are not.
};

struct OutputError {
  double error = 0;
  std::string value;
  int64_t batch = 0;

  std::string ToString() const;  // "moves y by 0.5 of its norm"
};

// The worst of the outputs and the written state. `graph` gave `want`.
OutputError ErrorOf(const Outcome& want, const Outcome& got, const Graph& graph);

// Measures programs against one that it runs once. Each batch is one step from the given weights.
class ErrorMeter {
 public:
  // These raise if a program cannot run.
  ErrorMeter(const Graph& reference, std::span<const Batch> batches, uint64_t seed);
  // Of the worst batch. It stops at one whose error is past `enough`, and tries that first the next
  // time. With `tuned` the program runs after the default pipeline, and otherwise op by op.
  OutputError Measure(const Graph& graph, double enough = kInfiniteError, bool tuned = false);
  // Only on the batch that has been worst.
  OutputError Estimate(const Graph& graph) { return Measure(graph, -1); }

  const std::vector<Batch>& batches() const { return batches_; }

 private:
  const Graph& reference_;
  const uint64_t seed_;
  std::vector<Batch> batches_;
  std::vector<Outcome> wanted_;
  std::vector<int64_t> order_;
};

}  // namespace oarlock
