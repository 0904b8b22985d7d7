// The second program runs twice: freely, and then with each value put right as soon as it has been
// compared, so that the next op's error is its own.
#include "verify/precision/compare.h"

#include <algorithm>

#include "ir/program.h"
#include "llvm/ADT/DenseSet.h"
#include "runtime/inputs/inputs.h"
#include "support/raise.h"
#include "verify/precision/observe.h"

namespace oarlock {
namespace {

constexpr size_t kMostIterations = 64;  // Of a loop. Later ones are not kept, nor compared.

bool ScalesLoss(const Graph& graph) {
  return std::ranges::any_of(graph.top().ops(),
                             [](const Op& op) { return op.Is("check_finite_and_unscale"); });
}

class Comparer {
 public:
  Comparer(const Graph& a, const Graph& b, uint64_t seed)
      : a_(a), b_(b), seed_(seed), counterparts_(Namesakes(b, a)) {
    // Where only one scales its loss, the gradients on the way differ by that factor.
    const bool alike = ScalesLoss(a) == ScalesLoss(b);
    for (auto& [value, counterpart] : counterparts_) {
      const bool scaled = !alike && (RoleBits(*value->op()) & kBackwardRole);
      if (scaled || !counterpart->HasUses()) counterpart = nullptr;
    }
  }

  OutputError Add(const Batch& batch) {
    wanted_.clear();
    const Outcome want = Run(a_, batch, [&](const Op& op, auto, std::span<Tensor> results) {
      for (const Value& result : op.results()) {
        const Tensor& tensor = results[result.index()];
        if (tensor && wanted_[&result].size() < kMostIterations)
          wanted_[&result].push_back(tensor.Copy());
      }
    });
    const Outcome got = Run(b_, batch, std::bind_front(&Comparer::Compare, this, false));
    for (const auto& [value, distance] : distances_) {
      ValueError& entry = errors_.try_emplace(value, ValueError{value}).first->second;
      entry.error = std::max(entry.error, distance.relative());
      entry.largest = std::max(entry.largest, distance.largest);
      entry.overflows += distance.overflows;
    }
    Run(b_, batch, std::bind_front(&Comparer::Compare, this, true));
    for (const auto& [value, distance] : distances_) {
      const auto entry = errors_.find(value);
      if (entry == errors_.end()) continue;
      entry->second.own_error = std::max(entry->second.own_error.value_or(0), distance.relative());
      entry->second.overflows_first |= distance.overflows > 0;
    }
    return ErrorOf(want, got, a_);
  }

  void Finish(ProgramComparison& comparison) {
    llvm::DenseMap<const Op*, int64_t> depths;
    Walk(b_.top(), [&](const Op& op) {
      int64_t depth = depths.lookup(op.block().owner());
      for (const Use& use : op.operands())
        depth = std::max(depth, use.get() ? depths.lookup(use.get()->op()) : 0);
      depths[&op] = ++depth;
      for (const Value& result : op.results()) {
        const auto found = errors_.find(&result);
        if (found == errors_.end()) {
          comparison.unmatched += computed_.contains(&result);
        } else {
          comparison.values.emplace_back(found->second).depth = depth;
        }
      }
    });
  }

 private:
  Outcome Run(const Graph& graph, const Batch& batch, const Observer& observe) {
    distances_.clear();
    iterations_.clear();
    overflowed_.clear();
    return RunObserved(graph, OrRaise(FitInputs(ProgramInputs(graph), batch)), seed_, observe);
  }

  void Compare(bool corrects, const Op& op, std::span<const Tensor>, std::span<Tensor> results) {
    const bool inherits = std::ranges::any_of(
        op.operands(), [&](const Use& use) { return overflowed_.contains(use.get()); });
    for (const Value& result : op.results()) {
      Tensor& got = results[result.index()];
      if (!got || got.size() == 0 || !result.HasUses()) continue;
      computed_.insert(&result);
      const size_t iteration = iterations_[&result]++;
      const std::vector<Tensor>& wanted = wanted_[counterparts_.lookup(&result)];
      if (iteration >= wanted.size() || wanted[iteration].dims() != got.dims()) {
        if (inherits) overflowed_.insert(&result);
        continue;
      }
      const Tensor& want = wanted[iteration];
      if (!inherits) distances_[&result].Add(want, got);
      if (!corrects) continue;
      ConvertElements(want.dtype(), want.data(), got.dtype(), got.mutable_data(), got.size());
      Distance left;
      if (want.dtype() != got.dtype()) left.Add(want, got);
      if (left.overflows > 0) overflowed_.insert(&result);
    }
  }

  const Graph& a_;
  const Graph& b_;
  const uint64_t seed_;
  llvm::DenseMap<const Value*, const Value*> counterparts_;
  llvm::DenseMap<const Value*, ValueError> errors_;
  llvm::DenseSet<const Value*> computed_;
  llvm::DenseMap<const Value*, std::vector<Tensor>> wanted_;  // Of one batch, by iteration.
  // Of one run.
  llvm::DenseMap<const Value*, Distance> distances_;
  llvm::DenseMap<const Value*, size_t> iterations_;
  llvm::DenseSet<const Value*> overflowed_;  // Its type cannot hold even the right elements.
};

}  // namespace

std::vector<const ValueError*> ProgramComparison::Worst() const {
  std::vector<const ValueError*> worst;
  for (const ValueError& each : values) {
    if (each.own_error > 0) worst.push_back(&each);
  }
  std::ranges::stable_sort(worst, std::greater(), [](const ValueError* each) {
    return std::pair(each->overflows_first, each->own_error);
  });
  return worst;
}

absl::StatusOr<ProgramComparison> ComparePrograms(const Graph& a, const Graph& b,
                                                  const Measuring& measuring) {
  ProgramComparison comparison;
  OARLOCK_RETURN_IF_ERROR(Catching([&] {
    Comparer comparer(a, b, measuring.seed);
    for (const Batch& batch : measuring.batches) {
      OutputError next = comparer.Add(batch);
      next.batch = comparison.batches++;
      if (next.batch == 0 || next.error > comparison.at_output.error) comparison.at_output = next;
      if (measuring.progress)
        measuring.progress("batch", comparison.batches, std::ssize(measuring.batches));
    }
    comparer.Finish(comparison);
  }));
  return comparison;
}

}  // namespace oarlock
