// Values that share memory form a buffer, which remembers the last read of each range of its bytes.
// A result may overwrite a range that nothing reads after its op. Nothing is ever undone, so the
// time is linear. A region is analysed by itself: it may overwrite what it carries, and only that.
#include "passes/memory/inplace.h"

#include <algorithm>
#include <optional>

#include "ir/builder.h"
#include "ir/devices.h"
#include "ir/regions.h"
#include "ir/schema.h"
#include "llvm/ADT/STLExtras.h"
#include "passes/memory/last_reads.h"
#include "passes/memory/pooled.h"

namespace oarlock {
namespace {

// A view this many times smaller than its buffer is copied rather than let it keep the buffer.
constexpr int64_t kSmallView = 4;

struct Range {
  int32_t buffer = -1;
  int64_t begin = 0;
  int64_t end = 0;

  bool Overlaps(const Range& other) const {
    return buffer == other.buffer && begin < other.end && other.begin < end;
  }
  friend bool operator==(const Range&, const Range&) = default;
};

struct OperandBytes {
  const Use* use;
  Range range;
  // The furthest buffer and end of this operand, and of those that start before it.
  std::pair<int32_t, int64_t> reach;
  const Value* overwritten_by = nullptr;
};

struct Buffer {
  enum Owner : uint8_t { kLocal, kCarried, kState, kConstant, kInput, kOuter };

  const Value* first;
  Owner owner;
  LastReads reads;
  int32_t parent = -1;  // The buffer of the concat that it became a part of.
  int64_t offset = 0;   // In the parent.
};

// The size of a pooled value is not known, and it is only ever shared whole.
int64_t Extent(const Value& value) {
  return value.type().IsStatic() ? value.type().byte_size() : 1;
}

bool HasBytes(const Value* value) { return value && value->type().dense() && Extent(*value) > 0; }

bool IsMisaligned(const Value& value, int64_t offset) {
  return offset % kDeviceAlignment != 0 && OnDevice(value);
}

const Value* BeforeCopies(const Value* value) {
  while (value && value->op() && value->op()->Is("assign")) value = value->op()->Input("X");
  return value;
}

// Whether a concat extends a value that the next iteration or step will extend again, so that it
// pays to leave room. Appending changes no element of the operand, so later readers do not matter.
bool Grows(const Op& op) {
  const Op& yield = op.block().yield();
  if (!op.Is("concat") || OnDevice(op) || op.operands().size() != op.Inputs("X").size() ||
      op.operands().size() < 2 || !yield.Inputs(kSavedSlot).empty() || op.block().forward())
    return false;
  const Value* first = BeforeCopies(op.Input("X"));
  if (!first || first->op() || first->type().IsStatic()) return false;
  const auto feeds_back = [&](const Use& use) {
    return use.get() && use.get()->home() == first->home() &&
           BeforeCopies(use.get()) == op.Output("Out");
  };
  return std::ranges::any_of(yield.Inputs(op.block().owner() ? kCarriedSlot : kStateSlot),
                             feeds_back);
}

class Analysis {
 public:
  Analysis(Graph& graph, const OpFacts& facts)
      : graph_(graph),
        facts_(facts),
        pooled_(graph),
        position_(graph),
        last_read_(graph.value_id_bound()),
        ranges_(graph.value_id_bound()) {}

  std::vector<Refusal> Run() && {
    Builder(graph_).ClearSharing();
    Walk(graph_.top(), [&](const Op& op) {
      for (const Use& use : op.operands()) {
        if (use.get() && use.ReadsData()) last_read_[use.get()->id()] = &use;
      }
    });
    const std::vector<const Value*> updated = StateUpdatedInPlace(graph_, pooled_);
    for (const Value* argument : graph_.top().arguments()) {
      const bool state = argument->kind() == ValueKind::kState;
      NewBuffer(*argument, !state                            ? Buffer::kInput
                           : updated[argument->home()->id()] ? Buffer::kState
                                                             : Buffer::kConstant);
    }
    VisitBlock(graph_.top());
    return std::move(refusals_);
  }

 private:
  int When(const Use& use) const { return position_.Position(use.user()); }

  Range RangeOf(const Value& value) {
    Range& range = ranges_[value.id()];
    while (range.buffer >= 0 && buffers_[range.buffer].parent >= 0) {
      const Buffer& part = buffers_[range.buffer];
      range = {part.parent, range.begin + part.offset, range.end + part.offset};
    }
    return range;
  }

  void Settle(const Value& value, Range range) {
    ranges_[value.id()] = range;
    if (const Use* use = last_read_[value.id()])
      buffers_[range.buffer].reads.Add(range.begin, range.end, {When(*use), use});
  }

  void NewBuffer(const Value& value, Buffer::Owner owner) {
    buffers_.push_back({&value, owner, LastReads(Extent(value))});
    Settle(value, {static_cast<int32_t>(buffers_.size() - 1), 0, Extent(value)});
  }

  // The last read of these bytes, if it comes after `op`.
  const Use* LaterRead(Range range, const Op& op) {
    const LastReads::Read last = buffers_[range.buffer].reads.Find(range.begin, range.end);
    return last.time > position_.Position(op) ? last.use : nullptr;
  }

  void VisitBlock(const Block& block) {
    for (Op& op : block.ops()) {
      sharing_.clear();
      operands_.clear();
      const Schema* schema = op.schema();
      if (schema && schema->view) DecideViews(op, *schema->view);
      if (schema && schema->parts) DecideParts(op, *schema->parts);
      if (schema && !schema->in_place.empty()) DecideInPlace(op, *schema);
      if (ControlRegions(op).size() == 1) DecideCarried(op);
      for (const Value& result : op.results()) {
        if (!IsSettled(result)) NewBuffer(result, op.Is("feed") ? Buffer::kInput : Buffer::kLocal);
      }
      if (!sharing_.empty()) Builder(graph_).SetSharing(op, sharing_);
      for (const Block* region : ControlRegions(op)) {
        for (const Value* argument : region->arguments()) {
          const bool own =
              argument->kind() == ValueKind::kCarried || argument->kind() == ValueKind::kBound;
          NewBuffer(*argument, own ? Buffer::kCarried : Buffer::kOuter);
        }
        VisitBlock(*region);
      }
    }
  }

  bool IsSettled(const Value& value) const { return ranges_[value.id()].buffer >= 0; }

  // Where each part lies in the whole; empty if the rule cannot tell.
  std::vector<int64_t> OffsetsOf(const Op& op, const SlotPair& pair) const {
    if (!pair.offset) return std::vector<int64_t>(op.results().size());
    const auto fixed = [&](const Value* value) { return !value || value->type().IsStatic(); };
    const bool known = std::ranges::all_of(op.operands(), fixed, &Use::get) &&
                       std::ranges::all_of(op.Outputs(pair.output.str()),
                                           [&](const Value& v) { return !v.home() || fixed(&v); });
    return known ? pair.offset(OpView(op, facts_)) : std::vector<int64_t>();
  }

  void DecideViews(const Op& op, const SlotPair& pair) {
    const std::span<Use> operands = op.Inputs(pair.input.str());
    const std::span<Value> results = op.Outputs(pair.output.str());
    if (operands.size() != 1 || !HasBytes(operands[0].get())) return;
    const Value& source = *operands[0].get();
    const Range whole = RangeOf(source);
    const std::vector<int64_t> offsets = OffsetsOf(op, pair);
    for (const auto& [result, offset] : llvm::zip(results, offsets)) {
      if (!op.Writes(result) || !HasBytes(&result)) continue;
      const bool pooled = pooled_.contains(source);
      if (pooled != pooled_.contains(result) ||
          (pooled && pair.offset && source.type().byte_size() != result.type().byte_size())) {
        refusals_.push_back({Sharing::kView, Refusal::kSize, &source, &result});
      } else if (IsMisaligned(result, offset)) {
        refusals_.push_back({Sharing::kView, Refusal::kMisaligned, &source, &result});
      } else if (!pooled && results.size() == 1 && WouldKeepAlive(whole, result, op)) {
        refusals_.push_back({Sharing::kView, Refusal::kKeepsAlive, &source, &result, &source});
      } else {
        sharing_.push_back({Sharing::kView, operands[0].index(), result.index(), offset});
        const int64_t begin = whole.begin + offset;
        Settle(result, pooled ? whole : Range{whole.buffer, begin, begin + Extent(result)});
      }
    }
  }

  bool WouldKeepAlive(Range whole, const Value& view, const Op& op) {
    const Use* view_read = last_read_[view.id()];
    if (buffers_[whole.buffer].owner != Buffer::kLocal || !view_read ||
        Extent(view) * kSmallView >= whole.end - whole.begin)
      return false;
    const Use* other_read = LaterRead(whole, op);
    return When(*view_read) > (other_read ? When(*other_read) : position_.Position(op)) + 1;
  }

  static std::optional<Refusal::Cause> WhyReadOnly(const Buffer& buffer) {
    switch (buffer.owner) {
      case Buffer::kConstant:
        return Refusal::kState;
      case Buffer::kInput:
        return Refusal::kInput;
      case Buffer::kOuter:
        return Refusal::kOuterValue;
      default:
        return std::nullopt;
    }
  }

  void DecideParts(const Op& op, const SlotPair& pair) {
    const Value* result = op.Output(pair.output.str());
    if (!HasBytes(result) || IsSettled(*result)) return;
    if (pooled_.contains(*result)) {
      if (Grows(op)) sharing_.push_back({Sharing::kAppend, 0, result->index()});
      return;
    }
    const std::span<Use> parts = op.Inputs(pair.input.str());
    // State lasts for ever, so it joins only other state and padding.
    const bool all_state = std::ranges::all_of(parts, [&](const Use& use) {
      if (!HasBytes(use.get())) return true;
      const Op* source = use.get()->op();
      return buffers_[RangeOf(*use.get()).buffer].owner == Buffer::kState ||
             (source && source->operands().empty());
    });
    const auto whole = static_cast<int32_t>(buffers_.size());
    NewBuffer(*result, Buffer::kLocal);
    const std::vector<int64_t> offsets = OffsetsOf(op, pair);
    for (const auto& [use, offset] : llvm::zip(parts, offsets)) {
      if (!HasBytes(use.get())) continue;
      const Range range = RangeOf(*use.get());
      Buffer& part = buffers_[range.buffer];
      std::optional<Refusal::Cause> cause = WhyReadOnly(part);
      if (pooled_.contains(*use.get())) cause = Refusal::kSize;
      if (!cause && IsMisaligned(*result, offset)) cause = Refusal::kMisaligned;
      if (!cause && part.owner == Buffer::kState && !all_state) cause = Refusal::kState;
      if (!cause && (part.owner == Buffer::kCarried || range.buffer == whole ||
                     range.end - range.begin != Extent(*part.first))) {
        cause = Refusal::kPlacedAlready;
      }
      if (cause) {
        refusals_.push_back({Sharing::kPart, *cause, use.get(), result, part.first});
        continue;
      }
      sharing_.push_back({Sharing::kPart, use.index(), result->index(), offset});
      part.parent = whole;
      part.offset = offset;
      if (part.owner == Buffer::kState) buffers_[whole].owner = Buffer::kState;
      std::exchange(part.reads, LastReads(0))
          .ForEach([&](int64_t begin, int64_t end, LastReads::Read read) {
            if (read.time > position_.Position(op))
              buffers_[whole].reads.Add(begin + part.offset, end + part.offset, read);
          });
    }
  }

  bool SameSize(const Value& a, const Value& b) const {
    if (pooled_.contains(a) != pooled_.contains(b) ||
        SizeOf(a.type().dtype()) != SizeOf(b.type().dtype()))
      return false;
    if (a.type().IsStatic()) return a.type().size() == b.type().size();
    return a.type().ranked() && b.type().ranked() &&
           (MustEqual(a.type().dims(), b.type().dims()) ||
            MustEqual(Product(a.type().dims()), Product(b.type().dims())));
  }

  // The operands of the op in hand that have some of these bytes, by their position.
  llvm::SmallVector<OperandBytes*, 4> OperandsIn(Range range, const Op& op) {
    const auto start = [](const OperandBytes& each) {
      return std::pair(each.range.buffer, each.range.begin);
    };
    if (operands_.empty()) {
      for (const Use& use : op.operands()) {
        if (HasBytes(use.get())) operands_.push_back({&use, RangeOf(*use.get())});
      }
      std::ranges::sort(operands_, {}, start);
      std::pair<int32_t, int64_t> reach;
      for (OperandBytes& each : operands_)
        each.reach = reach = std::max(reach, {each.range.buffer, each.range.end});
    }
    llvm::SmallVector<OperandBytes*, 4> found;
    auto each = std::ranges::upper_bound(operands_, std::pair(range.buffer, range.begin), {},
                                         &OperandBytes::reach);
    for (; each != operands_.end() && start(*each) < std::pair(range.buffer, range.end); ++each) {
      if (each->range.Overlaps(range)) found.push_back(&*each);
    }
    std::ranges::sort(found, {}, &OperandBytes::use);
    return found;
  }

  // `conflicts` tells which other operands may not lie in the overwritten bytes.
  std::optional<Refusal> TryOverwrite(
      const Use& use, const Value& result,
      llvm::function_ref<bool(const Use&, bool same_range)> conflicts) {
    const Value& operand = *use.get();
    const auto refuse = [&](Refusal::Cause cause, const Value* blocker,
                            const Op* reader = nullptr) {
      return Refusal{Sharing::kInPlace, cause, &operand, &result, blocker, reader};
    };
    if (!SameSize(operand, result)) return refuse(Refusal::kSize, nullptr);
    const Range range = RangeOf(operand);
    if (const auto cause = WhyReadOnly(buffers_[range.buffer]))
      return refuse(*cause, buffers_[range.buffer].first);
    const llvm::SmallVector<OperandBytes*, 4> overlapping = OperandsIn(range, use.user());
    for (const OperandBytes* other : overlapping) {
      if (other->overwritten_by) return refuse(Refusal::kSameOp, other->overwritten_by);
    }
    if (const Use* later = LaterRead(range, use.user())) {
      const Op& reader = later->user();
      const Symbol slot = reader.SlotOf(*later).name;
      const bool output = reader.Is("fetch") || (reader.Is(kYield) && slot == kOutputsSlot);
      const bool state = reader.Is(kYield) && slot == kStateSlot;
      return refuse(output  ? Refusal::kOutput
                    : state ? Refusal::kState
                            : Refusal::kLaterReader,
                    later->get(), &reader);
    }
    for (const OperandBytes* other : overlapping) {
      if (other->use != &use && other->use->ReadsData() &&
          conflicts(*other->use, other->range == range))
        return refuse(Refusal::kSameOp, other->use->get());
    }
    sharing_.push_back({Sharing::kInPlace, use.index(), result.index()});
    (*std::ranges::find(overlapping, &use, &OperandBytes::use))->overwritten_by = &result;
    Settle(result, range);
    return std::nullopt;
  }

  void DecideInPlace(const Op& op, const Schema& schema) {
    for (const Value& result : op.results()) {
      if (IsSettled(result) || !op.Writes(result) || !HasBytes(&result)) continue;
      const Slot& slot = op.SlotOf(result);
      const size_t index = result.index() - slot.begin;
      llvm::SmallVector<const Use*, 4> candidates;
      for (const SlotPair& pair : schema.in_place) {
        const std::span<Use> uses =
            pair.output == slot.name ? op.Inputs(pair.input.str()) : std::span<Use>();
        // The one result of a fusion pairs with each of its operands.
        const size_t end = schema.HasTrait(Trait::kFusion) ? uses.size() : index + 1;
        for (size_t i = index; i < std::min(end, uses.size()); ++i) {
          if (HasBytes(uses[i].get()) && (!pair.when || pair.when(OpView(op, facts_))))
            candidates.push_back(&uses[i]);
        }
      }
      const auto conflicts = [&](const Use& other, bool same_range) {
        return !same_range || !llvm::is_contained(candidates, &other) ||
               !SameSize(*other.get(), result);
      };
      std::optional<Refusal> best;
      for (const Use* use : candidates) {
        const std::optional<Refusal> refusal = TryOverwrite(*use, result, conflicts);
        if (!refusal || !best || refusal->cause < best->cause) best = refusal;
        if (!refusal) break;
      }
      if (best) refusals_.push_back(*best);
    }
  }

  // The op reads its condition, and copies the other carried values, before the region starts.
  void DecideCarried(const Op& op) {
    const auto conflicts = [&](const Use& other, bool) {
      return op.SlotOf(other).kind == SlotKind::kRegion &&
             ArgumentOf(other).kind() == ValueKind::kCaptured;
    };
    const std::span<Value> results = op.RegionResults();
    for (size_t i = 0; i < results.size(); ++i) {
      const Use& use = op.RegionOperands()[i];
      if (!HasBytes(use.get()) || !HasBytes(&results[i])) continue;
      if (pooled_.contains(*use.get()) && pooled_.contains(results[i]))
        continue;  // It is handed on.
      if (const std::optional<Refusal> refusal = TryOverwrite(use, results[i], conflicts))
        refusals_.push_back(*refusal);
    }
  }

  Graph& graph_;
  const OpFacts& facts_;
  const PooledValues pooled_;
  const OpNamer position_;
  std::vector<const Use*> last_read_;  // By value.
  std::vector<Range> ranges_;          // By value.
  std::vector<Buffer> buffers_;
  std::vector<Refusal> refusals_;
  // Of the op in hand.
  std::vector<Sharing> sharing_;
  std::vector<OperandBytes> operands_;  // By where they start, once OperandsIn has been asked.
};

}  // namespace

std::vector<Refusal> DecideSharing(Graph& graph, const OpFacts& facts) {
  return Analysis(graph, facts).Run();
}

}  // namespace oarlock
