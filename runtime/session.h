// Runs a program: optimises it once, for inputs of any size, and keeps its state.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "ir/graph.h"
#include "kernels/kernel.h"
#include "support/status.h"
#include "support/tensor.h"

namespace oarlock {

// Both are by position, and false where the op has no tensor. It may overwrite a result's elements.
using Observer =
    std::function<void(const Op&, std::span<const Tensor> operands, std::span<Tensor> results)>;

struct RunOptions {
  // Applied to a copy of the graph, in which the ranks of the inputs are fixed. May be empty.
  std::function<absl::Status(Graph&)> optimize;
  // Optimises for the sizes of the inputs, and so again whenever they change.
  bool per_size = false;
  // Every value in a buffer of its own, in place of the plan. The results have the same bits.
  bool fresh_memory = false;
  // Poisons dead buffers, and fails if a kernel changes an input that it did not declare.
  bool sanitize = false;
  bool profile = false;
  // Spares the outputs a copy where it can. They are then valid only until the next run, and while
  // the session lives.
  bool lend_outputs = false;
  int threads = 0;  // 0 means OMP_NUM_THREADS, or else one per core.
  uint64_t seed = 0;
  Device device = {};
  // Is told, after compiling for CUDA, what work stays on the host, if any does.
  std::function<void(std::string_view)> note;
  bool tf32 = false;  // Lets CUDA round the operands of products and convolutions to 10 bits.
  // Sees the in-place decisions before they are planned, and may take the later ones back.
  std::function<void(Graph&)> edit_sharing;
  Observer observe;  // Is called after each kernel. It needs `fresh_memory`, and the host's memory.
};

// The time that one op took, over all runs.
struct OpTime {
  std::string type;
  std::string description;  // "conv2d at op 3: f32[1,8,4,4] conv2d_0.tmp_0"
  int64_t calls = 0;
  double seconds = 0;
  double min_seconds = 0;  // Of one call, which leaves out packing and other programs' turns.
};

class Session {
 public:
  // The state starts as the graph's weights. Says why if the device cannot be used. Ops without a
  // kernel are refused, all in one message: here, or else by Run if `optimize` leaves them.
  static absl::StatusOr<std::unique_ptr<Session>> Create(std::unique_ptr<Graph> graph,
                                                         RunOptions options);
  virtual ~Session() = default;

  virtual const Graph& graph() const = 0;  // As it was given, but for the weights that it writes.

  // One step. Inputs are found by name, must have the declared element types, and are never
  // written; others are ignored. Returns ProgramOutputs, each name once. The first run
  // optimises, and a later one only if InputContract does not cover its inputs.
  virtual absl::StatusOr<std::vector<NamedTensor>> Run(std::span<const NamedTensor> inputs) = 0;

  // Each of StateVariables(graph()) that has a value now. Valid until the next Run.
  virtual absl::StatusOr<std::vector<NamedTensor>> State() const = 0;

  // With RunOptions::profile: in program order, for the latest input shapes.
  virtual std::vector<OpTime> Profile() const = 0;
};

// The op types in the graph that cannot run, sorted.
std::vector<std::string> MissingKernels(const Graph& graph);

}  // namespace oarlock
