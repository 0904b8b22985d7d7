// What the parts of a Transaction share.
#pragma once

#include "ir/checkpoint.h"
#include "ir/edit/transaction.h"
#include "ir/match/result.h"
#include "ir/rewrite/state.h"
#include "llvm/ADT/SetVector.h"

namespace oarlock {

struct Transaction::State final : ResultMaker {
  State(Transaction& owner, SourceLine line);

  Value* Given(const Pattern& pattern) override;
  Op* Reuse(Op& op) override;
  Value* Reuse(Value& value) override;
  Value& Constant(const Tensor& tensor) override;
  Value& Weight(const Pattern::Node& node, std::span<const Value* const> sources) override;
  Op& Emit(OpSpec spec, const AttrList& hints) override;
  using ResultMaker::Create;

  Transaction& owner;
  const SourceLine line;
  Builder::Checkpoint checkpoint;
  const Rewriter::State rewriter_then;
  bool committed = false;
  absl::Status failure;

  Block* block;          // Where ops go that no operand or point places.
  Op* before = nullptr;  // The point that the user has chosen.
  KnownValues known;
  bool stale_types = false;

  llvm::SetVector<Block*> regions;  // That may have come to capture what they do not read.
  llvm::DenseMap<const Value*, Type> replaced_types;  // By the value that stands there now.
  std::map<const void*, SourceLine> lines;  // Of the ops and values whose types an edit changed.
};

}  // namespace oarlock
