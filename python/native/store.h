// A graph as Python sees it. Python holds no pointer into it, only numbered handles, and each use
// of one checks that its object is still there and that this thread may touch the graph now. Every
// method needs the GIL, and raises.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <thread>
#include <vector>

#include "converters/model.h"
#include "ir/edit/transaction.h"
#include "llvm/ADT/DenseMap.h"
#include "python/native/call.h"

namespace oarlock::python {

using Handle = size_t;

class Store {
 public:
  enum Mode : uint8_t {
    kFree,
    kBusy,    // C++ is changing the graph without the GIL.
    kInRule,  // A rule's function may read it.
    kInPass,  // A pass's function may edit it.
    kInEdit,  // A transaction is open, outside a pass.
  };

  explicit Store(Model model);
  Store();  // For Lend.
  Store(const Store&) = delete;
  Store& operator=(const Store&) = delete;
  ~Store();

  const std::string& program_path() const { return model_.program_path; }
  const std::shared_ptr<InputFiles>& inputs() const { return model_.inputs; }

  Graph& Read() const;
  // For edits that need no rewriter.
  Graph& Write() const;
  // That of the running pass, or one that lasts until the next Settle.
  Rewriter& Editor();
  bool in_pass() const { return mode_ == kInPass; }
  Tensor Constant(const Value& value) const;
  // Clears away what edits have left behind, for work on the graph as a whole.
  Graph& Settle();
  // After an edit outside a pass: builds the backward part again, or else undoes the edit.
  void KeepGradients();
  // A copy, for work without the GIL.
  Model Snapshot();

  // Lets `change` have a copy without the GIL, and keeps that only if nothing is raised. Handles
  // follow their objects either way. A PIR program is lowered first.
  void Transact(absl::FunctionRef<absl::Status(Graph&)> change);

  // Until EndEdit, each edit is a part of this transaction. False past the limit on rewrites.
  bool BeginEdit(Symbol name, SourceLine line);
  void EndEdit(bool commit);
  Transaction* transaction() const { return edit_ ? &edit_->transaction : nullptr; }
  // What an Expr has become in this transaction, so that it is built once.
  std::optional<Pattern>& PatternOf(nb::handle expr) const;

  // Calls Python with the Store of the rewriter's graph: its own during Transact, and otherwise one
  // that is void afterwards.
  static void Lend(Rewriter& rewriter, Mode mode, absl::FunctionRef<void(nb::handle)> call);

  Handle HandleOf(const void* object);
  // None for null, and for an absent result.
  nb::object HandleOrNone(const Value* value);
  // After Rewriter::Rebuild with the same results.
  void Forward(const Op& old_op, Op& new_op);

  Op* FindOp(Handle handle) const;  // Null if it is gone.
  Op& GetOp(Handle handle) const;
  Value& GetValue(Handle handle) const;
  Type TypeOf(Handle value) const;
  Variable& GetVariable(Handle handle) const;

 private:
  struct Handles {
    explicit Handles(size_t count = 0) : objects(count) {}  // All gone.

    std::vector<void*> objects;
    llvm::DenseMap<const void*, Handle> numbers;
  };
  struct Edits;
  struct OpenEdit {
    OpenEdit(Rewriter& rewriter, Symbol name, SourceLine line)
        : transaction(rewriter, name, std::move(line)) {}

    Transaction transaction;
    Handles handles_then;
    size_t heirs_seen = 0;
    std::map<PyObject*, std::pair<nb::object, std::optional<Pattern>>> patterns;
  };

  void FollowHeirs() const;
  void* Find(Handle handle) const;
  Handles HandlesIn(const Graph& copy) const;

  Model model_;             // Without a graph if that is lent.
  Graph* graph_ = nullptr;  // Null once a loan has ended.
  mutable Handles handles_;
  Mode mode_ = kFree;
  std::thread::id thread_;        // That has it, unless it is free.
  Rewriter* rewriter_ = nullptr;  // In a rule or a pass.
  std::unique_ptr<Edits> edits_;
  std::unique_ptr<OpenEdit> edit_;
};

// The parts of the module, a file each.
void BindDims(nb::module_& module, nb::class_<Store>& store);
void BindWalk(nb::class_<Store>& store);
void BindEdits(nb::class_<Store>& store);
void BindTransactions(nb::class_<Store>& store);
void BindUserOps(nb::module_& module, nb::class_<Store>& store);
void BindPasses(nb::class_<Store>& store);
void BindRun(nb::module_& module, nb::class_<Store>& store);
void BindInspect(nb::module_& module, nb::class_<Store>& store);

}  // namespace oarlock::python
