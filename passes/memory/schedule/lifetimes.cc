#include "passes/memory/schedule/lifetimes.h"

#include <algorithm>
#include <numeric>

#include "ir/schema.h"
#include "llvm/ADT/SmallVector.h"
#include "llvm/Support/MathExtras.h"

namespace oarlock::schedule {
namespace {

// So that the sum over any graph fits in 63 bits.
constexpr int64_t kMaxBytes = int64_t{1} << 38;

bool IsInArena(const Value& value) { return value.home() && !value.home()->persistable(); }

// The results that are bytes of an operand.
std::span<Value> Views(const Op& op) {
  if (!op.schema() || !op.schema()->view) return {};
  const SlotPair& view = *op.schema()->view;
  const std::span<Value> results = op.Outputs(view.output.str());
  const Value* operand = op.Input(view.input.str());
  if (!operand || (view.when && !view.when(OpView(op)))) return {};
  if (!view.offset) return results;
  const auto is_static = [](const Value& value) { return value.type().IsStatic(); };
  const bool fixed = is_static(*operand) && std::ranges::all_of(results, is_static);
  return fixed && !view.offset(OpView(op)).empty() ? results : std::span<Value>();
}

}  // namespace

Lifetimes::Lifetimes(const Block& block, Dim unknown) : unknown_(unknown) {
  const auto add_nodes = [&](size_t count) {
    while (count-- > 0) nodes_.push_back({.root = nodes()});
  };
  add_nodes(block.arguments().size());
  for (Op& op : block.ops()) {
    steps_[&op] = steps();
    first_nodes_.push_back(nodes());
    add_nodes(op.results().size());
    AddResults(op);
    AddReads(op);
    ops_.push_back(&op);
  }
}

int64_t BytesOf(Type type, Dim unknown) {
  if (!type.ranked()) return 0;
  int64_t bytes = static_cast<int64_t>(SizeOf(type.dtype()));
  for (const Dim dim : type.dims()) {
    if (llvm::MulOverflow(bytes, dim < 0 ? unknown : dim, bytes)) return kMaxBytes;
  }
  return static_cast<int64_t>(llvm::alignTo(std::min(bytes, kMaxBytes), kAlignment));
}

void Lifetimes::AddResults(const Op& op) {
  const std::span<Value> views = Views(op);
  for (const Value& result : op.results()) {
    Node& node = nodes_[NodeOf(result)];
    node.step = steps();
    if (!IsInArena(result) || !op.Writes(result) || op.Is(kUndef) || op.Is("feed")) continue;
    if (!views.empty() && &result >= &views.front() && &result <= &views.back()) {
      node.root = nodes_[NodeOf(*op.Input(op.schema()->view->input.str()))].root;
    } else {
      node.bytes = BytesOf(result.type(), unknown_);
      if (node.bytes > 0) allocations_.Add(node.root);
    }
  }
  allocations_.EndList();
}

void Lifetimes::AddReads(const Op& op) {
  llvm::SmallVector<bool, 16> may_overwrite(op.operands().size());
  llvm::SmallVector<bool, 16> counted(op.results().size());
  int64_t in_place_bytes = 0;
  for (const SlotPair& pair : op.schema() ? op.schema()->in_place : std::span<const SlotPair>()) {
    const std::span<Use> operands = op.Inputs(pair.input.str());
    const std::span<Value> results = op.Outputs(pair.output.str());
    for (size_t i = 0; i < std::min(operands.size(), results.size()); ++i) {
      const Value* operand = operands[i].get();
      const int64_t bytes = nodes_[NodeOf(results[i])].bytes;
      if (!operand || bytes == 0 || bytes != BytesOf(operand->type(), unknown_)) continue;
      if (pair.when && !pair.when(OpView(op))) continue;
      may_overwrite[operands[i].index()] = true;
      if (!std::exchange(counted[results[i].index()], true)) in_place_bytes += bytes;
    }
  }
  for (const Use& use : op.operands()) {
    if (!use.get() || !use.ReadsData()) continue;
    reads_.Add({NodeOf(*use.get()), may_overwrite[use.index()]});
  }
  reads_.EndList();
  in_place_bytes_.push_back(in_place_bytes);
}

Usage Lifetimes::Present() const {
  std::vector<int> sequence(ops_.size());
  std::iota(sequence.begin(), sequence.end(), 0);
  return Measure(sequence);
}

Usage Lifetimes::Measure(std::span<const int> sequence, const std::vector<bool>& dropped) const {
  struct Life {
    int last_time = -1;
    bool overwritten = false;
  };
  std::vector<Life> lives(nodes_.size());
  std::vector<int64_t> change(sequence.size() + 1);
  std::vector<int64_t> overwritten(sequence.size());
  const auto release = [&](int root) {
    const Life life = lives[root];
    if (life.last_time < 0) return;
    change[life.last_time + 1] -= nodes_[root].bytes;
    if (life.overwritten) overwritten[life.last_time] += nodes_[root].bytes;
  };
  for (int time = 0; time < std::ssize(sequence); ++time) {
    for (const Read read : reads(sequence[time])) {
      Life& life = lives[nodes_[read.node].root];
      life = {time, read.may_overwrite && (life.last_time < time || life.overwritten)};
    }
    for (const int root : allocations(sequence[time])) {
      change[time] += nodes_[root].bytes;
      if (lives[root].last_time >= 0 && !dropped[root]) {
        change[time + 1] -= nodes_[root].bytes;  // Made again, but nothing reads it.
        continue;
      }
      release(root);
      lives[root] = {time, false};
    }
  }
  for (int root = 0; root < nodes(); ++root) release(root);

  Usage usage;
  int64_t held = 0;
  for (int time = 0; time < std::ssize(sequence); ++time) {
    held += change[time];
    const int64_t alive = held - std::min(overwritten[time], in_place_bytes_[sequence[time]]);
    usage.area += static_cast<double>(alive);
    if (alive > usage.peak) {
      usage.peak = alive;
      usage.peak_time = time;
    }
  }
  return usage;
}

}  // namespace oarlock::schedule
