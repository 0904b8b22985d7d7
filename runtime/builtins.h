// The ops that the executor runs itself, because they hand on or keep whole values, which a kernel
// cannot do.
#pragma once

#include <functional>
#include <memory>

#include "runtime/machine.h"

namespace oarlock {

// Of an op type; `assign` and `sum` have kernels too, for fixed dense tensors.
bool IsBuiltin(std::string_view type);
bool RunsAsBuiltin(const Op& op, bool result_is_pooled);

// For an op without regions.
absl::StatusOr<std::unique_ptr<Step>> MakeBuiltinStep(const Op& op, Machine& machine);
// `body` runs the region's ops up to its yield.
absl::StatusOr<std::unique_ptr<Step>> MakeRegionStep(const Op& op, Machine& machine,
                                                     std::unique_ptr<Step> body);

// Appends what `op` gives out to Machine::outputs; an array's elements as NAME.0, NAME.1.
void Output(const Op& op, const Value& value, Machine& machine);

// The copies of a yield, which happen as if all at once.
class ParallelCopy {
 public:
  explicit ParallelCopy(Machine& machine) : machine_(machine) {}
  void Add(const Use& source, Location target);
  absl::Status Run();

 private:
  struct Move {
    const Value* source;
    Location target;
    Location staging;
  };
  Machine& machine_;
  std::vector<Move> moves_;
};

// Of two dense tensors or two arrays, either of which may be undefined.
absl::StatusOr<Cell> AddCells(const Cell& a, const Cell& b, Machine& machine);

}  // namespace oarlock
