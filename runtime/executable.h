#pragma once

#include <memory>
#include <span>
#include <vector>

#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/StringRef.h"
#include "runtime/compile.h"
#include "runtime/memory.h"
#include "runtime/session.h"
#include "runtime/state.h"

namespace oarlock {

using InputsByName = llvm::SmallDenseMap<llvm::StringRef, const Tensor*, 16>;

class SeedSequence;

// A plan bound to memory and kernels.
class Executable {
 public:
  static absl::StatusOr<std::unique_ptr<Executable>> Bind(Compiled compiled,
                                                          const RunOptions& options, Memory memory,
                                                          StateStore& state, SeedSequence& seeds,
                                                          WeightCache& weights);
  virtual ~Executable() = default;

  // `inputs` holds every input of the graph, with a type that it was compiled for.
  virtual absl::StatusOr<std::vector<NamedTensor>> Run(const InputsByName& inputs) = 0;
  virtual std::vector<OpTime> Profile() const = 0;
  // It holds the types of so many past sizes that a new one had better take its place.
  virtual bool IsCluttered() const = 0;
};

}  // namespace oarlock
