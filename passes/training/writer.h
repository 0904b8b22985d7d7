// Writes the ops of a backward part. They may read any forward value, wherever it was computed:
// what a loop or a branch computes reaches its reverse by way of a *tape*, a tensor array with an
// element for each time that the region has run. So a backward part has only ordinary loops and
// branches, which any reader runs, and which can be differentiated again.
#pragma once

#include <deque>
#include <memory>
#include <span>
#include <vector>

#include "ir/emitter.h"
#include "ir/rewrite/rewriter.h"
#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/MapVector.h"

namespace oarlock {

// By forward region: the variable that counts its runs, over all runs of those around it. A branch
// outside any loop needs none.
using Counters = llvm::DenseMap<const Block*, Variable*>;
Counters AddCounters(Rewriter& rewriter, std::span<Block* const> regions);

class BackwardWriter {
 public:
  using Step = llvm::function_ref<Terms(const Terms& carried)>;

  // It writes before `end`, an op of the top block.
  BackwardWriter(Rewriter& rewriter, KnownValues& known, Op& end, const Counters& counters);

  // For the innermost region that is being written.
  Emitter& emitter() { return *frames_.back().emitter; }
  Term operator()(Value* value) { return emitter()(value); }
  const KnownValues& known() const { return known_; }
  std::vector<Op*> ForwardOps() const;  // Of the top block.
  // What stands for the value in that region.
  Value& Local(Value& value) { return Local(frames_.size() - 1, value); }
  // Calls `build` with an emitter that shares no op with another, and returns the ops that it made.
  std::vector<Op*> Apart(llvm::function_ref<void(Emitter&)> build);

  // A region that runs as often as that of `forward` did, last run first. It carries values of
  // these types, and returns them as they are in the end.
  Terms Reverse(const Op& forward, const Terms& initial, std::span<const Type> types, Step step);
  // A loop that carries an array, and calls `step` for each index below `length`.
  Term ForEach(Term length, Term array, llvm::function_ref<Term(Term array, Term index)> step);

  Term NewArray(Type type);
  Term Write(Term array, Term index, Term element);
  Term LengthOf(Value& forward_array);

  // These give a new value's variable a name, or the value a home, if need be by a copy.
  void Name(Value& value, std::string_view name);
  Value& MoveTo(Value& value, Variable& home);

  // Drops what is not read, has the forward regions fill the tapes, and marks all as derived.
  void Finish();

 private:
  struct Frame {
    Block* block;
    const Block* forward;
    std::unique_ptr<Emitter> emitter;
    Value* position = nullptr;  // In the tapes of `forward`.
    llvm::DenseMap<const Value*, Value*> locals{0};
  };
  struct Tape {
    Value* empty;  // Stands for the full tape until Finish.
    Op* write;
  };

  void Open(Block& block, const Block* forward);
  Op& PlaceIn(size_t frame) const;
  Op& Insert(size_t frame, OpSpec spec);
  Value& Local(size_t frame, Value& value);
  Value& Recall(size_t frame, Value& value);
  Value& Like(Value& value, const Value& original);
  Value& Carry(Term value, Type type);
  Terms Region(const Block* forward, bool loop, Term condition, const Terms& initial,
               std::span<const Type> types, Step step);
  bool IsNameless(const Value& value) const;
  void EraseDead(Op* last, const Op* stop);
  void FillTapes();

  Rewriter& rewriter_;
  KnownValues& known_;
  Op& end_;
  Op& start_;  // Marks where the top block's new ops begin.
  const Counters& counters_;
  const uint32_t first_variable_;
  std::deque<Frame> frames_;
  llvm::MapVector<Block*, std::vector<Tape>> tapes_;  // By forward region.
  llvm::DenseSet<const Variable*> named_;
};

}  // namespace oarlock
