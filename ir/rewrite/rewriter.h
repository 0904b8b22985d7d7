// The one way for a pass to edit a graph. It looks after names, flags, bookkeeping and clean-up,
// and records each rewrite:
//
//   rewriter.Apply("double-relu", op, [&] { return rewriter.Replace(op, *op.Input("X")); });
//
// Edits outside Apply form one rewrite, which is named after the pass and ends at Finish.
//
// Public, but for what is marked as internal.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "ir/builder.h"
#include "ir/infer.h"
#include "ir/rewrite/record.h"

namespace oarlock {

// What the program is for, which decides what a rewrite may give up.
enum class Goal : uint8_t {
  kTraining,   // A later append_backward must compute the same. No weight is a constant.
  kUnstated,   // Unwritten weights are constants, but no rewrite crosses a stopped gradient.
  kInference,  // Only the values count, and stock Paddle must run the result.
  kRun,        // Only the values count, and only Oarlock runs the result.
};

class Rewriter;
class Transaction;

// Internal.
struct RewriterOptions {
  Symbol pass;
  Goal goal = Goal::kUnstated;
  Evaluator evaluate;
  // Called before `old_value` is replaced, while the ops behind both values are in the graph.
  std::function<void(Rewriter&, const Value& old_value, const Value& new_value)> before_replace;
  // Called as a pattern is tried at an op, and with a null op afterwards, so that a crash in
  // between can be traced to it.
  std::function<void(Symbol pattern, const Op* root)> on_attempt;
  // Whether a reader is in a backward part that will be built again, and so keeps no op from going.
  std::function<bool(const Use&)> is_rebuilt;
};

// Internal. A change to the arguments of a region. The values are in the block of the region's op.
struct ArgumentEdit {
  std::vector<Value*> carry;  // Yielded unchanged at first. One that was captured is now carried.
  std::vector<Value*> capture;
  // Arguments of the region. One may have no use but its own yield, nor its result any.
  std::vector<const Value*> drop;
};

class Rewriter {
 public:
  Graph& graph() const { return builder_.graph(); }
  Goal goal() const { return options_.goal; }

  // One rewrite. `edit` returns whether it applied; if not, what it has created is removed, and it
  // must have changed nothing else. If so, pure ops that it left unread are erased. Past the
  // record's limit, `edit` is not called.
  bool Apply(Symbol pattern, Op& root, llvm::function_ref<bool()> edit);
  // Gives the reason for --why-not, and returns false.
  template <typename... Parts>
  bool Decline(const Parts&... parts) {
    if (explaining()) Explain(absl::StrCat(parts...));
    return false;
  }

  // Whether the two are equal at all sizes. If that cannot be shown, it declines with the reason.
  bool RequireEqual(Dim a, Dim b);
  bool RequireEqual(const Dims& a, const Dims& b);

  // Adds the schema's default attributes and required results, and the bookkeeping of the root (or
  // outside Apply, of `before`). A result without a home gets a fresh one, and without a type the
  // shape rule's. If that rule fails, a later Replace declines.
  Op& Create(Op& before, OpSpec spec);
  // Before the root. Returns the main result.
  Value& Create(OpSpec spec);
  // An op before the root that gives these elements; null if no op of Paddle's can.
  Value* CreateConstant(const Tensor& tensor);
  // A new persistable, as a value of the root's block; null if that block cannot take one. It is a
  // parameter if any weight in `sources` is, and stops gradients if all of them do. A name that is
  // taken gets a number.
  Value* CreateWeight(Tensor tensor, std::span<const Value* const> sources,
                      std::string_view name = "");

  // Redirects the uses, or else declines and returns false. Where a use binds the old name, the new
  // value takes that name over or is copied to it.
  bool Replace(Value& old_value, Value& new_value);
  // By position, all or none. Results with a null replacement must be unused. Erases the op.
  bool Replace(Op& op, std::span<Value* const> new_values);
  // Several values of one block, all or none. The ops behind the new ones move ahead of the
  // readers.
  bool Replace(std::span<Value* const> old_values, std::span<Value* const> new_values);
  // Of the main result.
  bool Replace(Op& op, Value& new_value);
  bool Replace(Op& op, OpSpec spec);

  // Puts an op in place of another exactly as described, with no check of meaning; start from
  // OpSpec(op). A used result passes to the one of the same slot and home, or else of that home.
  // Results in new slots get homes and types as in Create.
  Op& Rebuild(Op& op, OpSpec spec);
  // A use that binds its name must get a value of the same home.
  void SetOperand(Use& use, Value* value);
  void Move(Op& op, Op& before);
  // Its results must have no uses.
  void Erase(Op& op);

  // The elements of a weight that the goal lets count as a constant, or of a small result of a
  // pure op without operands; otherwise false.
  Tensor Constant(const Value& value);

  // Internal.
  Rewriter(Graph& graph, Record& record, RewriterOptions options);
  ~Rewriter();
  const Evaluator& evaluator() const { return options_.evaluate; }
  const Record& record() const { return *record_; }
  bool explaining() const { return record_->options().keep_remarks; }
  // For a driver, whose matching comes before Apply.
  void Announce(Symbol pattern, const Op* root) const {
    if (options_.on_attempt) options_.on_attempt(pattern, root);
  }
  // The rewrite in progress.
  const Rewrite& current() const;
  // Rebuilds an op with one region, and keeps its lists of names in step.
  Op& EditArguments(Op& op, const ArgumentEdit& edit);
  // Exactly as described.
  Op& Insert(Op& before, const OpSpec& spec);
  // As Replace, but whatever the types and flags. It raises where it cannot.
  void Substitute(Value& old_value, Value& new_value);
  // For edits that have no method here, such as those of variables. Counts as a change.
  Builder& Edit();
  // The ops that the last rewrite made, or whose operands or readers it changed.
  std::span<Op* const> touched() const;
  // Ends the pass: removes the blocks and temporaries that its rewrites have left unused.
  void Finish();

 private:
  friend Transaction;
  struct State;

  void Explain(std::string reason);
  void BeginEdit();
  void Commit();
  void RemoveDeadOps();
  void RollBack();
  void Touch(Op* op);
  void Release(const Use& use);
  void Remove(Op& op);
  void CompleteResult(Op& op, Value& result, Type inferred);
  Op& Swap(Op& op, const OpSpec& spec);
  void CaptureWeights();
  void RemoveOrphans();

  enum class Naming : uint8_t { kKeep, kTakeOver, kCopy };
  Naming NamingFor(const Value& old_value, const Value& new_value) const;
  bool MayReplace(const Value& old_value, const Value& new_value);
  bool MayBypass(const Value& old_value, const Value& new_value);
  void Redirect(Value& old_value, Value& new_value);

  Builder builder_;
  Record* record_;
  RewriterOptions options_;
  std::unique_ptr<State> state_;
};

// The first result that the op writes and that is no by-product; null if there is none.
Value* MainResult(const Op& op);
// Pure, and with no result that is read.
bool IsDead(const Op& op);
// False inside an op whose use of its block is unknown, since that op may find any value by name.
bool IsEditable(const Block& block);
// Of the editable blocks, in order, each op before those of its regions.
std::vector<Op*> EditableOps(const Graph& graph);

// Internal. False for a gradient region and for one whose scope is read: names tie the two.
bool HasEditableArguments(const Op& op);
// The same, and they do not decide whether the region runs, as they do without a scalar condition.
bool HasFreeArguments(const Op& op);
// An op that gives these elements, if Paddle has one.
std::optional<OpSpec> ConstantSpec(const Tensor& tensor, Goal goal);
// Declares a new persistable, and returns its argument of the top block.
Value& AddWeight(Graph& graph, std::string_view stem, const Tensor& tensor, Flags flags);

}  // namespace oarlock
