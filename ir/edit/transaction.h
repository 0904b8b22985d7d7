// Any number of edits as one rewrite. Between them the program need not be valid: types and the
// shapes of weights may change. It is verified as a whole at the end, and if anything fails, the
// graph is as it was. docs/building.md is the tutorial.
//
//   return Transact(rewriter, "lora", [&](Transaction& edit) {
//     Value& a = edit.AddWeight("a", tensor);
//     edit.Replace(y, m::Op("elementwise_add", {y, m::Op("matmul_v2", {x, a})}));
//   });
//
// Wherever it takes a Pattern, that is a value or an expression over values. Each part of an
// expression is built once, however often it is used. A mistake ends the function at once, and the
// error names the line.
//
// Public, but for what is marked as internal.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "ir/match/pattern.h"
#include "ir/rewrite/rewriter.h"
#include "support/source_line.h"

namespace oarlock {

class Transaction {
 public:
  using Values = std::vector<Value*>;
  using Patterns = std::vector<Pattern>;

  // New ops go to the end of the innermost block that their operands are in, unless one of these
  // says otherwise. Either way, an op moves ahead of a reader that needs it.
  void InsertBefore(Op& op, SourceLine line = {});
  void InsertAfter(Op& op, SourceLine line = {});
  void InsertAtEnd();

  // What nothing reads in the end is dropped again.
  Value& Add(const Pattern& expression, std::string_view name = "", SourceLine line = {});
  Op& AddOp(const Pattern& expression, SourceLine line = {});

  // Each name must be free. `dim_names` may name the open dimensions, by position.
  Value& AddInput(std::string_view name, Type type, const std::vector<std::string>& dim_names = {},
                  SourceLine line = {});
  void AddOutput(const Pattern& value, std::string_view name = "", SourceLine line = {});
  // A parameter.
  Value& AddWeight(std::string_view name, const Tensor& tensor, bool trainable = true,
                   SourceLine line = {});
  // A persistable that is no parameter. Update gives it the value that the next step finds.
  Value& AddState(std::string_view name, const Tensor& tensor, SourceLine line = {});
  void Update(Value& state, const Pattern& next, SourceLine line = {});

  // These may change types. The new value may be computed from the old one.
  void Replace(Value& old_value, const Pattern& new_value, SourceLine line = {});
  void SetWeight(Variable& variable, const Tensor& tensor, SourceLine line = {});
  // These two return the op that stands for it from then on.
  Op& SetInput(Op& op, std::string_view slot, size_t index, const Pattern& value,
               SourceLine line = {});
  Op& SetAttrs(Op& op, const AttrList& attrs, SourceLine line = {});
  // Nothing may read its results. A `feed` or a `fetch` takes an input or an output with it.
  void Erase(Op& op, SourceLine line = {});
  // To the place of new ops, which may be in or out of a loop or a branch.
  Op& Move(Op& op, SourceLine line = {});

  // Repeats `step` while `condition` holds, and returns the last values. Both functions get the
  // present values, may read any outer one, and may make further edits.
  Values AddLoop(const Patterns& initial, const std::function<Pattern(const Values&)>& condition,
                 const std::function<Patterns(const Values&)>& step, SourceLine line = {});
  Values AddBranch(const Pattern& condition, const std::function<Patterns()>& if_true,
                   const std::function<Patterns()>& if_false, SourceLine line = {});
  // Puts the body of an op in its place, or so many copies of the region of a loop or a branch.
  void Inline(Op& op, int64_t times = 1, SourceLine line = {});

  // Internal. Its methods raise (support/raise.h). Without Commit, the destructor undoes all.
  Transaction(Rewriter& rewriter, Symbol name, SourceLine line);
  Transaction(const Transaction&) = delete;
  Transaction& operator=(const Transaction&) = delete;
  ~Transaction();
  // `done` is called before the end, while `heirs` still answers.
  void Commit(llvm::function_ref<void()> done = nullptr);
  // The ops that have been rebuilt so far and their results, each with what stands for it.
  std::span<const std::pair<const void*, void*>> heirs() const;
  // Types lag behind the edits that change them until this is called, or an op is built.
  void RefreshTypes();
  // The place of new ops; null for the end.
  Op* point() const;

 private:
  struct State;

  // Runs one edit. If it fails, so does the whole transaction.
  void Do(const SourceLine& line, llvm::function_ref<void()> edit);
  void* HeirOf(void* object) const;
  Op& Live(Op& op) const;
  Value& Live(Value& value) const;
  Value& Make(const Pattern& pattern, Value* like = nullptr);
  Op& Emit(OpSpec spec, const AttrList& hints = {});
  Op& PlaceIn(Block& block) const;
  Value& Copy(Value& value, Variable* home);
  Value& Named(Value& value, std::string_view name);
  Value& Persistable(std::string_view name, const Tensor& tensor, Flags flags);
  Op& Rebuild(Op& op, OpSpec spec, const SourceLine& line);
  void FillRegion(Block& region, llvm::function_ref<Values()> build);
  void Settle();
  void CheckTypes();

  Rewriter& rewriter_;
  std::unique_ptr<State> state_;
};

// In a pass, outside Rewriter::Apply. Past the record's limit, `edit` is not called.
absl::Status Transact(Rewriter& rewriter, Symbol name, llvm::function_ref<void(Transaction&)> edit,
                      SourceLine line = {});

}  // namespace oarlock
