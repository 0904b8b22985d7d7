#include "ir/builder.h"

#include <algorithm>
#include <limits>

#include "ir/graph_storage.h"
#include "ir/schema.h"
#include "ir/user_ops.h"
#include "llvm/ADT/Hashing.h"

namespace oarlock {
namespace {

template <typename T>
T* Make(Arena& arena, size_t count) {
  if (count == 0) return nullptr;
  T* objects = arena.Allocate<T>(count);
  std::uninitialized_value_construct_n(objects, count);
  return objects;
}

size_t SizeOf(const OpSpec::Input& slot) { return slot.values.size(); }
size_t SizeOf(const OpSpec::Output& slot) { return slot.results.size(); }

template <typename Specs>
uint64_t HashSlots(uint64_t hash, const Specs& specs) {
  for (const auto& spec : specs) {
    hash = llvm::hash_combine(hash, spec.name.key(), SizeOf(spec));
    for (Symbol name : spec.names) hash = llvm::hash_combine(hash, name.key());
  }
  return hash;
}

template <typename Specs>
bool SameSlots(const std::vector<Slot>& slots, const Specs& specs) {
  return std::ranges::equal(slots, specs, [](const Slot& slot, const auto& spec) {
    return slot.name == spec.name && slot.kind == spec.kind && slot.size == SizeOf(spec) &&
           slot.names == spec.names;
  });
}

// Returns how many values the slots hold.
template <typename Specs>
uint32_t MakeSlots(const Specs& specs, std::vector<Slot>& slots) {
  uint32_t position = 0;
  for (const auto& spec : specs) {
    position += slots.emplace_back(spec.name, spec.kind, position, SizeOf(spec), spec.names).size;
  }
  return position;
}

void SetSchema(Signature& signature, const Schema& schema) {
  const auto declare = [](std::vector<Slot>& slots, const std::vector<SlotSchema>& declared) {
    for (Slot& slot : slots) {
      const auto found = std::ranges::find(declared, slot.name, &SlotSchema::name);
      slot.schema = slot.kind > SlotKind::kNames || found == declared.end() ? nullptr : &*found;
    }
  };
  signature.schema = &schema;
  declare(signature.inputs, schema.inputs);
  declare(signature.outputs, schema.outputs);
}

}  // namespace

Block& Builder::AddBlock() {
  Block& block = *graph_->storage_->blocks.emplace_back(new Block);
  block.graph_ = graph_;
  block.index_ = static_cast<int>(graph_->blocks_.size());
  graph_->blocks_.push_back(&block);
  return block;
}

void Builder::Link(Block& block, Block* parent, Block* forward) {
  block.parent_ = parent;
  block.forward_ = forward;
}

void Builder::DropErasedBlocks() {
  auto& erased = graph_->storage_->erased_blocks;
  if (erased.empty()) return;
  // A block that no op owns may name variables of its erased parent. It takes them over.
  for (Block* block : graph_->blocks_) {
    if (block->owner() || erased.contains(block)) continue;
    for (const Value* argument : block->arguments()) {
      Variable* variable = argument->home();
      if (variable->IsState() || !erased.contains(variable->block_)) continue;
      Unindex(*variable);
      std::erase(variable->block_->variables_, variable);
      variable->block_ = block;
      block->variables_.push_back(variable);
      Index(*variable);
    }
  }
  std::vector<Variable*> orphaned_state;
  std::erase_if(graph_->blocks_, [&](Block* block) {
    if (!erased.contains(block)) return false;
    for (Variable* variable : block->variables_) {
      if (variable->IsState() && block->Find(variable->name()) == variable)
        orphaned_state.push_back(variable);
      Unindex(*variable);
    }
    return true;
  });
  // A persistable is global wherever it was declared, so it outlives its block.
  for (Variable* variable : orphaned_state) {
    if (graph_->top().FindLocal(variable->name())) continue;
    variable->block_ = &graph_->top();
    graph_->top().variables_.push_back(variable);
    Index(*variable);
  }
  int index = 0;
  for (Block* block : graph_->blocks_) {
    block->index_ = index++;
    while (erased.contains(block->parent_)) block->parent_ = block->parent_->parent_;
    if (erased.contains(block->forward_)) block->forward_ = nullptr;
  }
  erased.clear();
}

void Builder::Index(Variable& variable) {
  Block& block = variable.block();
  // Of two declarations in one block the later counts, as in Paddle.
  if (Variable* earlier = block.FindLocal(variable.name())) Unindex(*earlier);
  block.names_->variables.insert(Block::NameIndex::Entry(&variable));
  if (&block != &graph_->top())
    graph_->storage_->inner_variables[variable.name()].push_back(&variable);
}

void Builder::Unindex(const Variable& variable) {
  auto* key = const_cast<Variable*>(&variable);
  if (!variable.block().names_->variables.erase(Block::NameIndex::Entry(key)) ||
      &variable.block() == &graph_->top())
    return;
  llvm::erase(graph_->storage_->inner_variables[variable.name()], key);
}

Variable& Builder::AddVariable(Block& block, std::string_view name,
                               const Declaration& declaration) {
  Arena& arena = graph_->storage_->arena;
  Variable& variable = *Make<Variable>(graph_->storage_->variables, 1);
  variable.name_ = llvm::StringRef(name).copy(arena);
  variable.block_ = &block;
  variable.declaration_ = declaration;
  variable.id_ = graph_->variable_id_bound_++;
  block.variables_.push_back(&variable);
  Index(variable);
  return variable;
}

Variable& Builder::AddFreshVariable(Block& block, std::string_view stem,
                                    const Declaration& declaration) {
  Graph::Storage& storage = *graph_->storage_;
  std::string name(stem);
  while (graph_->top().FindLocal(name) || storage.inner_variables.contains(name)) {
    name = absl::StrCat(stem, "_", ++storage.next_suffix[stem]);
  }
  return AddVariable(block, name, declaration);
}

VariableDetails& Builder::details(Variable& variable) {
  if (!variable.details_) variable.details_ = &graph_->storage_->details.emplace_back();
  return *variable.details_;
}

void Builder::Rename(Variable& variable, std::string_view name) {
  Unindex(variable);
  variable.name_ = llvm::StringRef(name).copy(graph_->storage_->arena);
  Index(variable);
}

void Builder::RemoveVariablesIf(Block& block, llvm::function_ref<bool(const Variable&)> remove) {
  std::erase_if(block.variables_, [&](Variable* variable) {
    if (!remove(*variable)) return false;
    Unindex(*variable);
    if (variable->details_) variable->details_->weight = {};
    return true;
  });
}

Value& Builder::AddArgument(Block& block, ValueKind kind, Variable& home, Type type) {
  Value& value = *Make<Value>(graph_->storage_->arena, 1);
  value.type_ = type;
  value.home_ = &home;
  value.owner_ = &block;
  value.id_ = graph_->value_id_bound_++;
  value.kind_ = kind;
  std::vector<Value*>& arguments = block.arguments_;
  size_t position = arguments.size();
  while (&block != &graph_->top() && position > 0 && arguments[position - 1]->kind() > kind)
    --position;
  arguments.insert(arguments.begin() + static_cast<ptrdiff_t>(position), &value);
  for (; position < arguments.size(); ++position) arguments[position]->index_ = position;
  return value;
}

void Builder::RemoveArgumentsIf(Block& block, llvm::function_ref<bool(const Value&)> remove) {
  std::erase_if(block.arguments_, [&](const Value* value) {
    if (!remove(*value)) return false;
    OARLOCK_CHECK(!value->HasUses());
    return true;
  });
  uint32_t index = 0;
  for (Value* value : block.arguments_) value->index_ = index++;
}

const Signature& Builder::Intern(Symbol type, const OpSpec& spec) {
  auto& table = graph_->storage_->signatures;
  const uint64_t hash =
      HashSlots(HashSlots(llvm::hash_value(type.key()), spec.inputs), spec.outputs);
  for (auto [entry, end] = table.equal_range(hash); entry != end; ++entry) {
    const Signature& known = entry->second;
    if (known.type == type && SameSlots(known.inputs, spec.inputs) &&
        SameSlots(known.outputs, spec.outputs)) {
      return known;
    }
  }
  Signature signature{type};
  signature.num_operands = MakeSlots(spec.inputs, signature.inputs);
  signature.num_results = MakeSlots(spec.outputs, signature.outputs);
  const Schema* schema = FindSchema(type.str());
  if (!schema) schema = FindUserOp(*graph_, type.str());
  if (schema) SetSchema(signature, *schema);
  return table.emplace(hash, std::move(signature))->second;
}

void Builder::Bind(const Schema& user_op) {
  Graph::Storage& storage = *graph_->storage_;
  storage.user_ops.emplace_back(user_op.self);
  std::erase_if(graph_->user_ops_, [&](const Schema* old) { return old->type == user_op.type; });
  graph_->user_ops_.push_back(&user_op);
  for (auto& [hash, signature] : storage.signatures) {
    if (signature.type == user_op.type) SetSchema(signature, user_op);
  }
  storage.derived_types.clear();
}

const AttrList& Builder::Intern(const AttrList& attrs) {
  auto& table = graph_->storage_->attr_lists;
  uint64_t hash = 0;
  for (const Attr& attr : attrs)
    hash = llvm::hash_combine(hash, attr.name.key(), attr.value.Hash());
  for (auto [entry, end] = table.equal_range(hash); entry != end; ++entry) {
    if (entry->second == attrs) return entry->second;
  }
  return table.emplace(hash, attrs)->second;
}

void Builder::Place(Op& op, Block& block, Op* before) {
  op.block_ = &block;
  block.ops_.insert(before ? before->getIterator() : block.ops_.end(), op);
  constexpr uint32_t kGap = 1024;
  const uint32_t low = op.previous() ? op.previous()->order_ : 0;
  const uint32_t high = before ? before->order_ : std::numeric_limits<uint32_t>::max();
  // A short step keeps room for a run of insertions before one op.
  op.order_ = low + std::min(before ? kGap / 32 : kGap, (high - low) / 2);
  if (op.order_ == low) block.ordered_ = false;
}

Op& Builder::Insert(Block& block, Op* before, const OpSpec& spec) {
  Arena& arena = graph_->storage_->arena;
  Op& op = *Make<Op>(graph_->storage_->ops, 1);
  op.signature_ = &Intern(spec.user_op ? Adopt(*graph_, *spec.user_op).type : spec.type, spec);
  op.attrs_ = &Intern(spec.attrs);
  op.id_ = graph_->op_id_bound_++;
  op.operands_ = Make<Use>(arena, op.signature_->num_operands);
  op.results_ = Make<Value>(arena, op.signature_->num_results);

  Use* use = op.operands_;
  for (const OpSpec::Input& slot : spec.inputs) {
    for (Value* value : slot.values) {
      use->user_ = &op;
      SetOperand(*use++, value);
    }
  }
  uint32_t index = 0;
  for (const OpSpec::Output& slot : spec.outputs) {
    for (const OpSpec::Result& result : slot.results) {
      Value& value = op.results_[index];
      value.type_ = result.type;
      value.home_ = result.home;
      value.owner_ = &op;
      value.id_ = graph_->value_id_bound_++;
      value.index_ = index++;
    }
  }
  OARLOCK_CHECK(spec.regions.size() <= std::numeric_limits<uint8_t>::max());
  op.regions_ = Make<Block*>(arena, spec.regions.size());
  op.num_regions_ = spec.regions.size();
  std::ranges::copy(spec.regions, op.regions_);
  for (Block* region : spec.regions) region->owner_ = &op;
  Place(op, block, before);
  if (op.Is("feed") || op.Is("fetch")) graph_->storage_->feeds_and_fetches.push_back(&op);
  return op;
}

void Builder::Erase(Op& op) {
  OARLOCK_CHECK(!op.HasUsedResults());
  for (Use& use : op.operands()) SetOperand(use, nullptr);
  for (Block* region : op.regions()) {
    if (region->owner_ != &op) continue;  // Another op has taken it.
    while (!region->ops_.empty()) Erase(region->ops_.back());
    graph_->storage_->erased_blocks.insert(region);
  }
  op.block_->ops_.remove(op);
  op.block_ = nullptr;
}

void Builder::Move(Op& op, Op& before) {
  OARLOCK_CHECK(op.block_ == before.block_ && &op != &before);
  op.block_->ops_.remove(op);
  Place(op, before.block(), &before);
}

void Builder::SetAttrs(Op& op, const AttrList& attrs) { op.attrs_ = &Intern(attrs); }

void Builder::SetSharing(Op& op, std::span<const Sharing> sharing) {
  auto* copy = Make<Sharing>(graph_->storage_->arena, sharing.size());
  std::ranges::copy(sharing, copy);
  op.sharing_ = copy;
  op.num_sharing_ = sharing.size();
  graph_->storage_->has_sharing |= !sharing.empty();
}

void Builder::ClearSharing() {
  if (!std::exchange(graph_->storage_->has_sharing, false)) return;
  for (Block* block : graph_->blocks_) {
    for (Op& op : block->ops_) op.num_sharing_ = 0;
  }
}

void Builder::SetOperand(Use& use, Value* value) {
  if (use.value_) {
    *use.link_ = use.next_;
    if (use.next_) use.next_->link_ = use.link_;
  }
  use.value_ = value;
  use.next_ = nullptr;
  if (!value) return;
  use.link_ = &value->first_use_;
  use.next_ = std::exchange(value->first_use_, &use);
  if (use.next_) use.next_->link_ = &use.next_;
}

void Builder::ReplaceAllUses(Value& old_value, Value& new_value) {
  OARLOCK_CHECK(&old_value != &new_value);
  while (old_value.first_use_) SetOperand(*old_value.first_use_, &new_value);
}

Dim Builder::NewSymbol() { return SymbolDim(++graph_->storage_->last_symbol); }

void Builder::ReserveSymbols(uint32_t last) {
  graph_->storage_->last_symbol = std::max(graph_->storage_->last_symbol, last);
}

Builder::DerivedTypes& Builder::derived_types() { return graph_->storage_->derived_types; }

}  // namespace oarlock
