// Plays Paddle's rules: a name holds a buffer, an offset and a type, and a write reuses the buffer
// if its bytes fit. A write makes the other names over those bytes stale. Only when one of those is
// read are ops made that gather its value, so an alias that nothing looks through costs nothing.
#include <algorithm>

#include "ir/program.h"
#include "ir/regions.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/STLExtras.h"
#include "ops/paddle/aliases.h"
#include "passes/memory/aliases/contents.h"
#include "passes/memory/aliases/tracker.h"

namespace oarlock {
namespace {

struct Buffer {
  Type first;             // If it is not static, only a value of this very type is known to fit.
  int64_t capacity;       // Then 1, which stands for its size.
  bool exact = true;      // Otherwise an earlier step or iteration may have left it larger.
  bool doubtful = false;  // Its names may or may not still share it.
  const Op* shared_by = nullptr;
  BufferContents contents;
};

struct Name {
  int buffer = -1;
  int64_t offset = 0;
  Type type;
  Value* value = nullptr;  // Unless stale, what it holds; perhaps under another home.
  bool stale = false;
  bool changed = false;
  const Op* lost_at = nullptr;  // A write that may or may not have changed it.
};

struct Memory {
  llvm::MapVector<Variable*, Name> names;
  std::vector<Buffer> buffers;
};

int64_t Extent(Type type) { return type.IsStatic() ? type.byte_size() : 1; }

bool Overlap(const Name& a, const Name& b) {
  return a.buffer >= 0 && a.buffer == b.buffer && a.offset < b.offset + Extent(b.type) &&
         b.offset < a.offset + Extent(a.type);
}

class BufferTracker final : public AliasTracker {
 public:
  BufferTracker(const AliasClass& group, Rewriter& rewriter) : group_(group), rewriter_(rewriter) {}

  void Write(Value& value, Op&) override {
    Name& name = now_.names[value.home()];
    if (!value.type() || !value.type().dense()) {
      name = {.value = &value, .changed = value.op() && !value.op()->Is(kUndef)};
      return;
    }
    Place(*value.home(), value.type(), value.op());
    Hold(name, value);
    name.changed = value.op() != nullptr;
    // Only a persistable that is written can have had another size.
    if (value.kind() == ValueKind::kState)
      now_.buffers[name.buffer].exact = !FindYielded(value.block(), kStateSlot, value.name());
  }

  absl::Status Share(Op& op, std::span<const AliasEdge> edges) override {
    if (group_.outlasts_iteration == &op)
      return RefuseAlias(op, "what its names share depends on the iteration before");
    if (op.Is("coalesce_tensor")) return Coalesce(op);
    for (const auto& [source, target] : edges) {
      Name name = now_.names.lookup(source->home());
      if (name.buffer < 0)
        return RefuseAlias(op, absl::StrCat(source->name(), " holds no dense tensor here"));
      name.changed = true;
      now_.names[target->home()] = name;
      now_.buffers[name.buffer].shared_by = &op;
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Value*> Read(Variable& variable, Op& op, bool data) override {
    const auto found = now_.names.find(&variable);
    if (found == now_.names.end()) return nullptr;
    Name& name = found->second;
    if (!data && name.value && name.value->home() == &variable) return name.value;
    if (name.lost_at) {
      return Refuse(name,
                    absl::StrCat("whether ", AsInFile(*name.lost_at), " changes ", variable.name(),
                                 " depends on a size that is not known before the run"));
    }
    if (name.stale) {
      name.value = now_.buffers[name.buffer].contents.Read(
          name.offset, name.offset + Extent(name.type), name.type, rewriter_, op);
      if (!name.value)
        return Refuse(name,
                      absl::StrCat(variable.name(),
                                   " would read bytes that were written as another type or size"));
      name.stale = false;
    }
    if (name.value && name.value->home() != &variable)
      name.value = &EmitCopy(rewriter_, op, *name.value, variable);
    return name.value;
  }

  std::vector<Variable*> Live() const override {
    std::vector<Variable*> live;
    for (const auto& [variable, name] : now_.names) {
      if (name.buffer >= 0 && !name.lost_at) live.push_back(variable);
    }
    return live;
  }

  void Enter(Block& body) override {
    outer_.push_back(now_);
    for (Buffer& buffer : now_.buffers) buffer.contents.Forget();
    for (auto& [variable, name] : now_.names) name.value = nullptr;
    for (Value* argument : body.arguments()) {
      if (!llvm::is_contained(group_.variables, argument->home())) continue;
      Name& name = now_.names[argument->home()];
      if (argument->kind() > ValueKind::kCaptured) name = {};
      if (name.buffer < 0) {
        Write(*argument, body.ops().front());
      } else {
        now_.buffers[name.buffer].doubtful |=
            name.type != argument->type() && Company(now_, name) > 1;
        if (name.type != argument->type() && Company(now_, name) == 1)
          NewBuffer(name, argument->type());
        Hold(name, *argument);
      }
      if (name.buffer >= 0 && argument->kind() == ValueKind::kCarried &&
          HasTrait(*body.owner(), Trait::kLoop))
        now_.buffers[name.buffer].exact = false;
    }
  }

  absl::Status Leave(Op& op) override {
    const Memory inner = std::exchange(now_, std::move(outer_.back()));
    outer_.pop_back();
    std::vector<Value*> carried;
    for (Value& result : op.RegionResults()) {
      if (inner.names.contains(result.home())) carried.push_back(&result);
    }
    for (const Value* result : carried) {
      for (const auto& [variable, after] : inner.names) {
        if (variable == result->home() ||
            (!now_.names.contains(variable) &&
             !FindYielded(*op.regions()[0], kCarriedSlot, variable->name())))
          continue;
        if (Distance(now_.names.lookup(result->home()), now_.names.lookup(variable)) ==
            Distance(inner.names.lookup(result->home()), after))
          continue;
        const Op* cause = after.buffer >= 0 ? inner.buffers[after.buffer].shared_by : nullptr;
        return RefuseAlias(
            cause ? *cause : *group_.first_op,
            absl::StrCat("whether ", result->name(), " and ", variable->name(),
                         " share depends on whether ", AsInFile(op), " runs its block"));
      }
    }
    for (Value* result : carried) Resume(*result, inner);
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<Variable*>> Finish() override {
    const Graph& graph = rewriter_.graph();
    const bool startup = graph.top().arguments().empty() && ProgramInputs(graph).empty();
    std::vector<Variable*> changed;
    for (const auto& [variable, name] : now_.names) {
      if (!variable->persistable()) continue;
      if (name.changed) changed.push_back(variable);
      if (!startup && !group_.outlasts_step) continue;
      for (const auto& [other, other_name] : now_.names) {
        if (other == variable || !other->persistable() || !Overlap(name, other_name)) continue;
        return Refuse(name,
                      absl::StrCat("it leaves the persistables ", variable->name(), " and ",
                                   other->name(), " sharing memory for ",
                                   startup ? "the main program, which no weights file can record"
                                           : "the next step"));
      }
    }
    return changed;
  }

 private:
  static int Company(const Memory& memory, const Name& name) {
    return static_cast<int>(std::ranges::count(
        memory.names, name.buffer, [](const auto& entry) { return entry.second.buffer; }));
  }

  static std::optional<int64_t> Distance(const Name& a, const Name& b) {
    return a.buffer >= 0 && a.buffer == b.buffer ? std::optional(b.offset - a.offset)
                                                 : std::nullopt;
  }

  absl::Status Refuse(const Name& name, std::string_view reason) const {
    const Op* cause = name.buffer >= 0 ? now_.buffers[name.buffer].shared_by : nullptr;
    return RefuseAlias(cause ? *cause : *group_.first_op, reason);
  }

  Buffer& NewBuffer(Name& name, Type type) {
    name.buffer = static_cast<int>(now_.buffers.size());
    name.offset = 0;
    return now_.buffers.emplace_back(type, Extent(type));
  }

  void Hold(Name& name, Value& value) {
    name = {name.buffer, name.offset, value.type(), &value, false, name.changed};
    now_.buffers[name.buffer].contents.Write(name.offset, name.offset + Extent(value.type()),
                                             value);
  }

  // Nothing if it depends on sizes that are not known.
  std::optional<bool> Fits(const Name& name, Type type) const {
    if (name.buffer < 0) return false;
    const Buffer& buffer = now_.buffers[name.buffer];
    if (!buffer.first.IsStatic() || !type.IsStatic())
      return type == buffer.first && type.ranked() ? std::optional(true) : std::nullopt;
    if (name.offset + type.byte_size() <= buffer.capacity) return true;
    return buffer.exact ? std::optional(false) : std::nullopt;
  }

  // Finds the memory for a write, and tells the other names that lie there.
  void Place(Variable& variable, Type type, const Op* writer) {
    Name& name = now_.names[&variable];
    const std::optional<bool> fits = Fits(name, type);
    name.type = type;
    if (fits == false || (!fits && Company(now_, name) == 1)) {
      NewBuffer(name, type).exact = fits.has_value();
      return;
    }
    const bool doubtful = now_.buffers[name.buffer].doubtful |= !fits;
    for (auto& [other_variable, other] : now_.names) {
      if (other_variable == &variable || other.buffer != name.buffer ||
          (!doubtful && !Overlap(name, other)))
        continue;
      other.stale = other.changed = true;
      if (doubtful) other.lost_at = writer;
    }
  }

  absl::Status Coalesce(Op& op) {
    const absl::StatusOr<CoalescedLayout> layout = LayOutCoalesced(OpView(op));
    if (!layout.ok()) return RefuseAlias(op, layout.status().message());
    if (layout->size < 0)
      return RefuseAlias(op, "its offsets depend on a size that is not known before the run");
    const bool copy = op.attrs().Bool("copy_data");
    const bool constant = !copy && op.attrs().Bool("set_constant");
    const std::span<Value> members = op.Outputs("Output");
    std::vector<Value*> initial(members.size());
    for (size_t i = 0; i < members.size(); ++i) {
      if (copy) initial[i] = op.Input("Input", i);
      if (!copy && !constant && members[i].home() && op.attrs().Bool("persist_output")) {
        OARLOCK_ASSIGN_OR_RETURN(initial[i], Read(*members[i].home(), op, true));
      }
      if (initial[i] && initial[i]->type().byte_size() != layout->members[i].byte_size())
        initial[i] = nullptr;
    }

    Variable& fused_variable = *op.Output("FusedOutput")->home();
    const Type fused_type(layout->dtype, {layout->size});
    Place(fused_variable, fused_type, &op);
    const Name fused{now_.names[&fused_variable].buffer,
                     now_.names[&fused_variable].offset,
                     fused_type,
                     nullptr,
                     true,
                     true};
    now_.names[&fused_variable] = fused;
    Buffer& buffer = now_.buffers[fused.buffer];
    if (buffer.doubtful || fused.offset != 0)
      return RefuseAlias(op, "where its fused buffer lies depends on earlier sizes");
    buffer.shared_by = &op;
    if (constant) {
      buffer.contents.Write(0, fused_type.byte_size(),
                            EmitTemporary(rewriter_, op,
                                          OpSpec("fill_constant")
                                              .Attr("shape", fused_type.dims())
                                              .Attr("dtype", static_cast<int>(layout->dtype))
                                              .Attr("value", op.attrs().Float("constant"))));
    }
    for (size_t i = 0; i < members.size(); ++i) {
      const Type type = layout->members[i];
      const int64_t offset = layout->offsets[i] * static_cast<int64_t>(SizeOf(layout->dtype));
      if (initial[i]) buffer.contents.Write(offset, offset + type.byte_size(), *initial[i]);
      if (!members[i].home()) continue;
      Name& member = now_.names[members[i].home()];
      const bool same = initial[i] && initial[i]->type() == type;
      member = {fused.buffer, offset,
                type,         same ? initial[i] : nullptr,
                !same,        member.changed || !same || initial[i]->home() != members[i].home()};
    }
    return absl::OkStatus();
  }

  // Takes up a carried value after its region.
  void Resume(Value& result, const Memory& inner) {
    Name& name = now_.names[result.home()];
    const Name after = inner.names.lookup(result.home());
    name.changed = true;
    if (!result.type() || !result.type().dense()) {
      name = {.value = &result, .changed = true};
      return;
    }
    if (name.buffer < 0 || Company(now_, name) == 1) {
      const bool same =
          name.buffer >= 0 && name.buffer == after.buffer && name.type == result.type();
      if (!same) NewBuffer(name, result.type()).exact = false;
    } else {
      now_.buffers[name.buffer].doubtful |= name.type != result.type() ||
                                            after.buffer != name.buffer ||
                                            inner.buffers[after.buffer].doubtful;
    }
    Hold(name, result);
  }

  const AliasClass& group_;
  Rewriter& rewriter_;
  Memory now_;
  std::vector<Memory> outer_;
};

}  // namespace

std::unique_ptr<AliasTracker> TrackBuffers(const AliasClass& group, Rewriter& rewriter) {
  return std::make_unique<BufferTracker>(group, rewriter);
}

}  // namespace oarlock
