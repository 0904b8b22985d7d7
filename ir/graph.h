// The SSA graph of a program; docs/ir.md describes the model. Nothing here edits a graph: passes
// use a Rewriter, and readers of files a Builder.
//
// Public, but for what is marked as internal.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ir/attribute.h"
#include "ir/symbol.h"
#include "ir/type.h"
#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/ADT/iterator_range.h"
#include "llvm/ADT/simple_ilist.h"
#include "support/tensor.h"

namespace oarlock {

class Block;
class Builder;
class Graph;
class Op;
class Value;
struct Schema;
struct SlotSchema;
enum class Effect : uint8_t;

enum class Flag : uint8_t { kAbsent, kFalse, kTrue };

struct Flags {
  Flag persistable = Flag::kAbsent;
  Flag is_parameter = Flag::kAbsent;
  Flag stop_gradient = Flag::kAbsent;
  Flag need_check_feed = Flag::kAbsent;

  friend bool operator==(Flags, Flags) = default;
};

// Internal. The parts of a variable that few have. Here and below, `extra` holds the fields of the
// file that the graph does not model, in the file's own text notation.
struct VariableDetails {
  Tensor weight;
  AttrList attrs;
  std::string extra;
};

// Internal.
struct Declaration {
  enum Source : uint8_t {
    kFile,        // It has a VarDesc.
    kImplied,     // It gets one on export, but the text form may leave it to its first value.
    kUndeclared,  // Ops name it, but it has no VarDesc.
  };

  Type type;  // Its dimensions are as stored, and never symbols.
  Flags flags;
  int16_t lod_level = -1;  // -1 if absent.
  Source source = kFile;
};

// One VarDesc. It gives the values that are written to it their name and flags.
class Variable {
 public:
  std::string_view name() const { return name_; }
  Block& block() const { return *block_; }
  uint32_t id() const { return id_; }

  Type type() const { return declaration_.type; }
  Flags flags() const { return declaration_.flags; }
  bool persistable() const { return flags().persistable == Flag::kTrue; }
  bool is_parameter() const { return flags().is_parameter == Flag::kTrue; }
  bool stop_gradient() const { return flags().stop_gradient == Flag::kTrue; }
  // Persistable and a tensor, so it belongs in a weights file.
  bool IsState() const;

  const Tensor& weight() const { return details().weight; }  // False if there is none.

  // Internal.
  const Declaration& declaration() const { return declaration_; }
  const VariableDetails& details() const;

 private:
  friend Builder;
  std::string_view name_;
  Block* block_ = nullptr;
  VariableDetails* details_ = nullptr;
  Declaration declaration_;
  uint32_t id_ = 0;
};

// An operand, and a link in the list of its value's uses.
class Use {
 public:
  Value* get() const { return value_; }  // Null for @EMPTY@.
  Op& user() const { return *user_; }
  int index() const;
  Use* next() const { return next_; }

  // Whether the user finds the value by name, so that only a value of the same home may replace
  // it: fetches, yields, operands of regions, kept and tied operands, and those of unknown ops.
  bool BindsName() const;
  // False if only the value's type matters.
  bool ReadsData() const;

 private:
  friend Builder;
  Value* value_ = nullptr;
  Op* user_ = nullptr;
  Use* next_ = nullptr;
  Use** link_ = nullptr;  // The pointer that points here.
};

class UseIterator {
 public:
  using iterator_category = std::forward_iterator_tag;
  using value_type = Use;
  using difference_type = std::ptrdiff_t;
  using pointer = Use*;
  using reference = Use&;

  explicit UseIterator(Use* use = nullptr) : use_(use) {}
  Use& operator*() const { return *use_; }
  UseIterator& operator++() {
    use_ = use_->next();
    return *this;
  }
  UseIterator operator++(int) {
    const UseIterator old = *this;
    ++*this;
    return old;
  }
  friend bool operator==(UseIterator, UseIterator) = default;

 private:
  Use* use_;
};

// Where a value comes from. A region lists its arguments in this order.
enum class ValueKind : uint8_t {
  kResult,
  kInput,     // Top block: given by the caller, without a feed op.
  kState,     // Top block: a persistable as the step finds it.
  kCarried,   // Region: an outer variable that it writes. Has an operand, a yield and a result.
  kCaptured,  // Region: an outer variable that it only reads. Has an operand.
  kSaved,     // Gradient region: what the forward region yields as Saved under the same home.
  kBound,     // Region: supplied by the op in its own way, as while_grad supplies Out@GRAD.
};

// One write. Every use is in the value's own block: regions take what they need as arguments.
class Value {
 public:
  Type type() const { return type_; }
  // Null only for an absent result (@EMPTY@).
  Variable* home() const { return home_; }
  std::string_view name() const { return home_ ? home_->name() : "@EMPTY@"; }
  bool stop_gradient() const { return home_ && home_->stop_gradient(); }
  uint32_t id() const { return id_; }

  ValueKind kind() const { return kind_; }
  Op* op() const { return kind_ == ValueKind::kResult ? static_cast<Op*>(owner_) : nullptr; }
  Block& block() const;
  int index() const { return static_cast<int>(index_); }  // Among the results or arguments.

  // In no particular order.
  llvm::iterator_range<UseIterator> uses() const {
    return {UseIterator(first_use_), UseIterator()};
  }
  bool HasUses() const { return first_use_ != nullptr; }
  bool HasOneUse() const { return first_use_ && !first_use_->next(); }

 private:
  friend Builder;
  Type type_;
  Variable* home_ = nullptr;
  void* owner_ = nullptr;
  Use* first_use_ = nullptr;
  uint32_t id_ = 0;
  uint32_t index_ : 28 = 0;
  ValueKind kind_ : 4 = ValueKind::kResult;
};

// Internal.
enum class SlotKind : uint8_t {
  kStored,     // A slot of the file.
  kNames,      // A slot of the file that holds `names` and no values (Schema::NamesOnly).
  kAttribute,  // The variables of the VAR or VARS attribute of this name.
  kKept,       // The old contents of the output slot of this name.
  kRegion,     // One per region, named after its attribute. Input: carried, then captured
               // values. Output: the carried values afterwards.
};

// Internal, but for `name`.
struct Slot {
  Symbol name;
  SlotKind kind = SlotKind::kStored;
  uint32_t begin = 0;  // Position of its first operand or result.
  uint32_t size = 0;
  std::vector<Symbol> names;
  const SlotSchema* schema = nullptr;  // For kStored and kNames, if the schema declares it.
};

// Internal. An op's type and slots. Interned: within a graph, equal signatures are one object.
struct Signature {
  bool HidesAlias() const;  // It is one of Paddle's aliasing ops, such as `share_data`.

  Symbol type;
  const Schema* schema = nullptr;
  std::vector<Slot> inputs;
  std::vector<Slot> outputs;
  uint32_t num_operands = 0;
  uint32_t num_results = 0;
};

// Internal. A decision of the in-place analysis.
struct Sharing {
  enum Kind : uint8_t {
    kInPlace,  // The result overwrites the operand.
    kView,     // The result is the operand's bytes from `offset`.
    kPart,     // The operand lies in the result, at `offset`.
    kAppend,   // The result is the operand and more, which goes into room that was left behind it.
  };
  Kind kind;
  int32_t operand;
  int32_t result;
  int64_t offset = 0;
};

// Two op types are the graph's own. `undef` is a variable before its first write. `yield` ends
// every block, with the slots below.
inline constexpr std::string_view kUndef = "undef";
inline constexpr std::string_view kYield = "yield";
inline constexpr std::string_view kOutputsSlot = "Outputs";  // A fusion's; top: those not fetched.
inline constexpr std::string_view kStateSlot = "State";      // Top: written persistables.
inline constexpr std::string_view kCarriedSlot = "Carried";  // One per carried argument.
inline constexpr std::string_view kSavedSlot = "Saved";      // For the gradient region.
inline constexpr std::string_view kGradientsSlot = "Gradients";  // `x@GRAD`, for the op's `x`.

class Op : public llvm::ilist_node<Op> {
 public:
  Symbol type() const { return signature_->type; }
  bool Is(std::string_view type) const { return signature_->type == type; }
  const Schema* schema() const { return signature_->schema; }  // Null for an unknown op.
  // Interned: within a graph, equal lists are one object.
  const AttrList& stored_attrs() const { return *attrs_; }
  AttrReader attrs() const;

  Block& block() const { return *block_; }
  bool erased() const { return block_ == nullptr; }  // Its memory lasts as long as the graph.
  uint32_t id() const { return id_; }
  uint32_t origin() const { return origin_; }  // The number of the rewrite that made it, or 0.
  bool IsBefore(const Op& other) const;        // Of the same block.
  Op* next() const;
  Op* previous() const;

  std::span<Use> operands() const { return {operands_, signature_->num_operands}; }
  std::span<Value> results() const { return {results_, signature_->num_results}; }
  std::span<Use> operands(const Slot& slot) const {
    return operands().subspan(slot.begin, slot.size);
  }
  std::span<Value> results(const Slot& slot) const {
    return results().subspan(slot.begin, slot.size);
  }
  const Slot& SlotOf(const Use& operand) const;
  const Slot& SlotOf(const Value& result) const;

  // By the name of a kStored or kAttribute slot; empty or null if absent.
  std::span<Use> Inputs(std::string_view slot) const;
  std::span<Value> Outputs(std::string_view slot) const;
  Value* Input(std::string_view slot, size_t index = 0) const;
  Value* Output(std::string_view slot, size_t index = 0) const;
  std::span<Use> Kept(std::string_view slot) const;

  std::span<Block* const> regions() const;
  std::span<Use> RegionOperands(size_t region = 0) const;
  std::span<Value> RegionResults(size_t region = 0) const;

  bool IsPure() const;
  bool HasUsedResults() const;
  // False for an absent result, and for one that the op names but leaves alone (Schema::Unwritten).
  bool Writes(const Value& result) const;

  // Internal.
  const Signature& signature() const { return *signature_; }
  Effect effect() const;  // Its own, or else the first among the ops of its regions.
  bool HidesAlias() const { return signature_->HidesAlias(); }
  std::span<const Sharing> sharing() const { return {sharing_, num_sharing_}; }

 private:
  friend Builder;
  friend Block;
  const Signature* signature_ = nullptr;
  const AttrList* attrs_ = nullptr;
  Block* block_ = nullptr;
  Use* operands_ = nullptr;
  Value* results_ = nullptr;
  Block** regions_ = nullptr;
  const Sharing* sharing_ = nullptr;
  mutable uint32_t order_ = 0;  // Gapped, so that an insertion seldom renumbers the block.
  uint32_t id_ = 0;
  uint32_t origin_ = 0;
  uint32_t num_sharing_ : 24 = 0;
  uint32_t num_regions_ : 8 = 0;
};

inline int Use::index() const { return static_cast<int>(this - user_->operands().data()); }

// The top block, a region of an op, or a block of the file that no op owns.
class Block {
 public:
  using OpList = llvm::simple_ilist<Op>;

  ~Block();

  Graph& graph() const { return *graph_; }
  int index() const { return index_; }  // In Graph::blocks(), and so in the file.
  Op* owner() const { return owner_; }
  // Where names are looked up next: as the file has them, so `parent` is usually the owner's block.
  Block* parent() const { return parent_; }
  Block* forward() const { return forward_; }

  // Internal.
  const std::string& extra() const { return extra_; }

  OpList& ops() const { return ops_; }  // In the order of execution, the yield last.
  Op& yield() const { return ops_.back(); }
  std::span<Value* const> arguments() const { return arguments_; }

  std::span<Variable* const> variables() const { return variables_; }  // In file order.
  Variable* FindLocal(std::string_view name) const;
  // Paddle's search: this block, then its forward block and its parent, breadth first. All
  // persistables of one name are one variable, the first in the file.
  Variable* Find(std::string_view name) const;

 private:
  friend Builder;
  friend Op;
  struct NameIndex;
  Block();

  Graph* graph_ = nullptr;
  int index_ = 0;
  mutable bool ordered_ = true;
  Op* owner_ = nullptr;
  Block* parent_ = nullptr;
  Block* forward_ = nullptr;
  std::string extra_;
  mutable OpList ops_;
  std::vector<Value*> arguments_;
  std::vector<Variable*> variables_;
  std::unique_ptr<NameIndex> names_;
};

// Internal. What `jit.save` records of a variable in .pdiparams.info.
struct JitInfo {
  std::string name;
  std::optional<std::string> structured_name;
  Flag stop_gradient = Flag::kAbsent;
  Flag trainable = Flag::kAbsent;
};

// Internal.
struct ProgramInfo {
  enum Dialect : uint8_t { kProgramDesc, kPir };

  Dialect dialect = kProgramDesc;
  std::optional<int64_t> version;
  std::optional<std::vector<std::pair<std::string, int32_t>>> op_versions;
  std::string extra;
  std::optional<std::vector<JitInfo>> jit_info;  // Travels with the weights, not in the text.
};

inline constexpr int kMaxNesting = 64;

class Graph {
 public:
  Graph();  // With an empty top block, which still lacks its yield.
  ~Graph();
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  Block& top() const { return *blocks_.front(); }
  std::span<Block* const> blocks() const { return blocks_; }

  // Internal.
  const ProgramInfo& info() const { return info_; }
  // The definitions that it has adopted (ir/user_ops.h), though no op may use them now.
  std::span<const Schema* const> user_ops() const { return user_ops_; }

  // Ids are below these bounds and never reused, so an analysis can index a vector with them.
  uint32_t op_id_bound() const { return op_id_bound_; }
  uint32_t value_id_bound() const { return value_id_bound_; }
  uint32_t variable_id_bound() const { return variable_id_bound_; }
  // These spare a walk over all ops. Both count ops that have been erased too.
  std::span<Op* const> feeds_and_fetches() const;
  bool HasHad(llvm::function_ref<bool(const Signature&)> is_wanted) const;

 private:
  friend Builder;
  friend Block;
  struct Storage;

  std::unique_ptr<Storage> storage_;
  std::vector<Block*> blocks_;
  ProgramInfo info_;
  std::vector<const Schema*> user_ops_;
  uint32_t op_id_bound_ = 0;
  uint32_t value_id_bound_ = 0;
  uint32_t variable_id_bound_ = 0;
};

// Visits the ops of a block in order, each before those of its regions. A fusion counts as one op.
void Walk(const Block& block, llvm::function_ref<void(Op&)> visit);

}  // namespace oarlock
