// What the parts of the Rewriter share.
#pragma once

#include "ir/program.h"
#include "ir/rewrite/rewriter.h"
#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/MapVector.h"

namespace oarlock {

struct Rewriter::State {
  // Of the rewrite in progress.
  bool open = false;
  Op* root = nullptr;   // Null outside Apply.
  bool edited = false;  // Beyond what RollBack can undo.
  Rewrite rewrite;
  std::string fault;  // Why a created op is invalid.
  std::vector<Op*> created;
  llvm::DenseSet<const Value*> fresh;  // Results that may still change their home.
  std::vector<Value*> weights;         // Top arguments, which regions capture on commit.
  std::vector<Value*> weight_arguments;
  std::vector<Op*> maybe_dead;
  std::vector<Op*> touched;
  llvm::MapVector<const void*, void*> heirs;  // In a transaction: of rebuilt ops and their results.

  // Of the pass.
  uint32_t first_variable = 0;  // Those from this id on are its own.
  llvm::DenseMap<const Value*, Tensor> constants;
  std::vector<uint8_t> writes;  // By variable: none, one or more. Counted when first needed.
  std::vector<const Variable*> maybe_orphans;
  llvm::DenseMap<const Variable*, const Variable*> successors;
  llvm::DenseSet<const Op*>
      maybe_overwriting;  // A result may have come to share an operand's home.
};

}  // namespace oarlock
