#include "ir/graph.h"

#include <algorithm>

#include "ir/builder.h"
#include "ir/graph_storage.h"
#include "ir/regions.h"
#include "ir/schema.h"
#include "llvm/ADT/SmallPtrSet.h"

namespace oarlock {
namespace {

const Slot* FindSlot(const std::vector<Slot>& slots, std::string_view name) {
  for (const Slot& slot : slots) {
    if (slot.name == name && (slot.kind == SlotKind::kStored || slot.kind == SlotKind::kAttribute))
      return &slot;
  }
  return nullptr;
}

const Slot& SlotAt(const std::vector<Slot>& slots, uint32_t position) {
  return *std::ranges::find_if(slots,
                               [&](const Slot& slot) { return position < slot.begin + slot.size; });
}

const Slot& RegionSlot(const std::vector<Slot>& slots, size_t region) {
  const auto slot = std::ranges::find_if(
      slots, [&](const Slot& s) { return s.kind == SlotKind::kRegion && region-- == 0; });
  OARLOCK_CHECK(slot != slots.end());
  return *slot;
}

Variable* FindDeclaration(const Block& start, std::string_view name) {
  if (Variable* local = start.FindLocal(name)) return local;
  llvm::SmallVector<const Block*, 8> queue = {&start};
  llvm::SmallPtrSet<const Block*, 8> seen = {&start};
  for (size_t i = 0; i < queue.size(); ++i) {
    for (const Block* next : {queue[i]->forward(), queue[i]->parent()}) {
      if (!next || !seen.insert(next).second) continue;
      if (Variable* variable = next->FindLocal(name)) return variable;
      queue.push_back(next);
    }
  }
  return start.graph().top().FindLocal(name);
}

}  // namespace

bool Variable::IsState() const {
  using enum TypeKind;
  const TypeKind kind = type().kind();
  return persistable() && kind != kFeedList && kind != kFetchList && kind != kReader &&
         kind != kRaw;
}

const VariableDetails& Variable::details() const {
  static const auto& none = *new VariableDetails;
  return details_ ? *details_ : none;
}

bool Use::BindsName() const {
  if (!value_) return false;
  const Schema* schema = user_->schema();
  if (!schema) return true;
  const Slot& slot = user_->SlotOf(*this);
  if (slot.kind == SlotKind::kKept || slot.kind == SlotKind::kRegion) return true;
  if (slot.schema && slot.schema->binds_name) return true;
  return std::ranges::any_of(schema->tied, [&](const SlotPair& pair) {
    if (pair.input != slot.name) return false;
    const Value* result = user_->Output(pair.output.str(), index() - slot.begin);
    return result && result->home() == value_->home();
  });
}

bool Use::ReadsData() const {
  const SlotSchema* schema = user_->SlotOf(*this).schema;
  return !schema || !schema->shape_only;
}

Block& Value::block() const { return op() ? op()->block() : *static_cast<Block*>(owner_); }

AttrReader Op::attrs() const {
  return schema() ? AttrReader(*attrs_, *schema()) : AttrReader(*attrs_, nullptr);
}

bool Op::IsBefore(const Op& other) const {
  if (!block_->ordered_) {
    const auto size = static_cast<uint32_t>(block_->ops_.size());
    const uint32_t gap = std::numeric_limits<uint32_t>::max() / 2 / (size + 1);
    uint32_t order = 0;
    for (const Op& op : block_->ops_) op.order_ = order += gap;
    block_->ordered_ = true;
  }
  return order_ < other.order_;
}

Op* Op::next() const {
  return this == &block_->ops_.back() ? nullptr : const_cast<Op*>(&*std::next(getIterator()));
}

Op* Op::previous() const {
  return this == &block_->ops_.front() ? nullptr : const_cast<Op*>(&*std::prev(getIterator()));
}

const Slot& Op::SlotOf(const Use& operand) const {
  return SlotAt(signature_->inputs, operand.index());
}

const Slot& Op::SlotOf(const Value& result) const {
  return SlotAt(signature_->outputs, result.index());
}

std::span<Use> Op::Inputs(std::string_view slot) const {
  const Slot* found = FindSlot(signature_->inputs, slot);
  return found ? operands(*found) : std::span<Use>();
}

std::span<Value> Op::Outputs(std::string_view slot) const {
  const Slot* found = FindSlot(signature_->outputs, slot);
  return found ? results(*found) : std::span<Value>();
}

Value* Op::Input(std::string_view slot, size_t index) const {
  const std::span<Use> uses = Inputs(slot);
  return index < uses.size() ? uses[index].get() : nullptr;
}

Value* Op::Output(std::string_view slot, size_t index) const {
  const std::span<Value> values = Outputs(slot);
  return index < values.size() && values[index].home() ? &values[index] : nullptr;
}

std::span<Use> Op::Kept(std::string_view name) const {
  for (const Slot& slot : signature_->inputs) {
    if (slot.kind == SlotKind::kKept && slot.name == name) return operands(slot);
  }
  return {};
}

std::span<Block* const> Op::regions() const { return {regions_, num_regions_}; }

std::span<Use> Op::RegionOperands(size_t region) const {
  return operands(RegionSlot(signature_->inputs, region));
}

std::span<Value> Op::RegionResults(size_t region) const {
  return results(RegionSlot(signature_->outputs, region));
}

Effect Op::effect() const {
  const Schema* known = schema();
  if (!known) return Effect::kUnknown;
  if (known->effect != Effect::kNone &&
      (!known->effect_when || known->effect_when(OpView(*this)))) {
    return known->effect;
  }
  for (const Block* region : regions()) {
    for (const Op& op : region->ops()) {
      if (op.Is(kYield)) continue;
      if (const Effect inner = op.effect(); inner != Effect::kNone) return inner;
    }
  }
  return Effect::kNone;
}

bool Signature::HidesAlias() const { return schema && schema->effect == Effect::kHiddenAlias; }

bool Op::IsPure() const { return effect() == Effect::kNone; }

bool Op::HasUsedResults() const { return std::ranges::any_of(results(), &Value::HasUses); }

bool Op::Writes(const Value& result) const {
  if (!result.home()) return false;
  const SlotSchema* slot = SlotOf(result).schema;
  return !slot || !slot->unwritten || !slot->unwritten(OpView(*this));
}

std::span<Op* const> Graph::feeds_and_fetches() const { return storage_->feeds_and_fetches; }

bool Graph::HasHad(llvm::function_ref<bool(const Signature&)> is_wanted) const {
  return std::ranges::any_of(storage_->signatures,
                             [&](const auto& entry) { return is_wanted(entry.second); });
}

Block::Block() : names_(std::make_unique<NameIndex>()) {}

Block::~Block() = default;

Variable* Block::FindLocal(std::string_view name) const {
  const auto found = names_->variables.find_as(NameIndex::Name(name));
  return found == names_->variables.end() ? nullptr : found->variable;
}

Variable* Block::Find(std::string_view name) const {
  Variable* variable = FindDeclaration(*this, name);
  if (!variable || !variable->persistable() || &variable->block() == &graph_->top())
    return variable;
  if (Variable* outer = graph_->top().FindLocal(name); outer && outer->persistable()) return outer;
  for (Variable* other : graph_->storage_->inner_variables.find(name)->second) {
    if (other->persistable() && other->block().index() < variable->block().index())
      variable = other;
  }
  return variable;
}

Graph::Graph() : storage_(std::make_unique<Storage>()) { Builder(*this).AddBlock(); }

Graph::~Graph() = default;

void Walk(const Block& block, llvm::function_ref<void(Op&)> visit) {
  for (Op& op : block.ops()) {
    visit(op);
    for (const Block* region : ControlRegions(op)) Walk(*region, visit);
  }
}

}  // namespace oarlock
