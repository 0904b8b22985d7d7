#pragma once

#include <list>
#include <memory>
#include <span>
#include <vector>

#include "kernels/weight_cache.h"
#include "runtime/contract.h"
#include "runtime/executable.h"

namespace oarlock {

// A session's program after its passes, with the executables that run it.
//
// The *open* executable takes any sizes. Its open values lie in the pool, and an op prepares its
// kernel again when its operands change. The first sizes, and those that keep coming, get a *sized*
// one, with a plan for just them. Both give the same bits, and share the packed weights.
class OptimizedProgram {
 public:
  // What it runs with, all of which must outlive it.
  struct Host {
    const RunOptions& options;
    Memory memory;
    StateStore& state;
    SeedSequence& seeds;
  };

  static absl::StatusOr<std::unique_ptr<OptimizedProgram>> Create(const Graph& graph,
                                                                  std::span<const Type> inputs,
                                                                  Host host);
  const InputContract& contract() const { return contract_; }

  // `tensors` are the inputs, which the contract covers, and then the state that a step reads.
  absl::StatusOr<std::vector<NamedTensor>> Run(const InputsByName& inputs,
                                               std::span<const Tensor* const> tensors);
  std::vector<OpTime> Profile() const;

 private:
  // The dimensions of all those tensors, and the threads, by which kernels divide their work.
  using Sizes = std::vector<int64_t>;
  struct Sized {
    Sizes sizes;
    std::unique_ptr<Executable> executable;
  };

  OptimizedProgram(InputContract contract, Host host)
      : contract_(std::move(contract)), host_(host) {}

  bool MayRunOpen() const;
  absl::StatusOr<Executable*> ExecutableFor(std::span<const Tensor* const> tensors);
  absl::StatusOr<std::unique_ptr<Executable>> Compile(std::span<const Type> inputs, bool open);

  const InputContract contract_;
  const Host host_;
  std::vector<std::pair<std::string, Type>> inputs_;
  std::unique_ptr<Graph> graph_;
  WeightCache weights_;
  std::list<Sized> sized_;  // The latest first.
  std::unique_ptr<Executable> open_;
  int open_threads_ = 0;
  Sizes last_;  // Those of the latest runs, and how many those are.
  int64_t repeats_ = 0;
};

}  // namespace oarlock
