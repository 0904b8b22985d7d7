// Turns ops on mutable names into SSA, in one walk. A name that a block reads before writing gets
// an `undef` at the block's start; when the block ends, those that stand for something outside it
// become arguments.
#include <algorithm>

#include "converters/paddle/desc_blocks.h"
#include "converters/paddle/desc_fields.h"
#include "converters/paddle/program_desc.h"
#include "ir/infer.h"
#include "ir/program.h"
#include "ir/regions.h"
#include "ir/schema.h"
#include "ir/user_ops.h"
#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/SetVector.h"

namespace oarlock {
namespace {

struct Frame {
  struct Name {
    Value* initial = nullptr;  // An undef or an argument, once something has needed it.
    Value* current = nullptr;
    bool written = false;
  };
  Block* block = nullptr;
  llvm::MapVector<Variable*, Name> names;  // In order of first mention.
};

// The outer variables of a region, in the order of its arguments.
struct Boundary {
  std::vector<Variable*> carried;
  std::vector<Variable*> captured;
};

std::vector<Symbol> NamesIn(const proto::OpDesc::Var& slot) {
  return {slot.arguments().begin(), slot.arguments().end()};
}

std::vector<std::string> SlotArguments(const proto::OpDesc& op, std::string_view name) {
  for (const proto::OpDesc::Var& slot : op.inputs()) {
    if (slot.parameter() == name) return {slot.arguments().begin(), slot.arguments().end()};
  }
  return {};
}

// Whether the program cannot do without the value. `written` tells if its variable ever is.
bool IsNeeded(const Value& value, bool written) {
  return std::ranges::any_of(value.uses(), [&](const Use& use) {
    const Slot& slot = use.user().SlotOf(use);
    if (slot.kind == SlotKind::kRegion) return IsNeeded(ArgumentOf(use), written);
    if (slot.kind == SlotKind::kKept || use.user().Is(kYield)) return false;
    const bool optional = slot.schema && slot.schema->may_be_undefined;
    return !optional || (!written && use.user().regions().empty());
  });
}

// What a training loop copies at the start of each iteration, for its gradient to read.
llvm::DenseSet<const Variable*> CopiedEachIteration(const Op& loop) {
  llvm::DenseSet<const Variable*> copied;
  if (!HasTrait(loop, Trait::kLoop) || loop.attrs().Bool("is_test")) return copied;
  for (const Slot& slot : loop.signature().inputs) {
    for (Symbol name : slot.names) {
      const Variable* variable = loop.block().Find(name.str());
      if (variable && variable->type().dense() && !variable->is_parameter())
        copied.insert(variable);
    }
  }
  for (const Op& op : loop.regions()[0]->ops()) {
    for (const Value& result : op.results()) {
      const auto same_home = [&](const Use& use) {
        return use.get() && use.get()->home() == result.home();
      };
      if (std::ranges::any_of(op.operands(), same_home)) copied.erase(result.home());
    }
  }
  return copied;
}

class Importer {
 public:
  Importer(const proto::ProgramDesc& program, Graph& graph)
      : program_(program), graph_(graph), builder_(graph) {}

  absl::Status Run() {
    OARLOCK_ASSIGN_OR_RETURN(is_region_, DeclareBlocks(program_, builder_));
    frames_.resize(graph_.blocks().size());
    for (Block* block : graph_.blocks()) {
      if (is_region_[block->index()]) continue;
      OARLOCK_ASSIGN_OR_RETURN(Frame * frame, ImportOps(*block, 0));
      block == &graph_.top() ? CloseTop(*frame) : void(CloseRegion(*frame, nullptr, nullptr));
    }
    for (const Frame& frame : frames_)
      OARLOCK_REQUIRE(frame.block, "the ops that own its blocks form a cycle");
    frames_.clear();
    DistrustOverwrittenDeclarations();
    OARLOCK_RETURN_IF_ERROR(SetOutputs(graph_));
    AdoptGuests(graph_);
    return InferTypes(graph_).status();
  }

 private:
  Variable* Resolve(const Block& block, std::string_view name) {
    if (name == kEmptyName) return nullptr;
    if (Variable* variable = block.Find(name)) return variable;
    return &builder_.AddVariable(
        graph_.top(), name,
        {.type = Type::Unranked(TypeKind::kDense), .source = Declaration::kUndeclared});
  }

  Value* Initial(Frame& frame, Variable& variable) {
    Frame::Name& name = frame.names[&variable];
    if (!name.initial) {
      Block::OpList& ops = frame.block->ops();
      Op& undef = builder_.Insert(*frame.block, ops.empty() ? nullptr : &ops.front(),
                                  OpSpec(kUndef).Out("Out", &variable));
      name.initial = undef.results().data();
    }
    return name.initial;
  }

  Value* Read(Frame& frame, Variable* variable) {
    if (!variable) return nullptr;
    Value* current = frame.names[variable].current;
    return current ? current : Initial(frame, *variable);
  }

  absl::StatusOr<Frame*> ImportOps(Block& block, int depth) {
    OARLOCK_REQUIRE(depth <= kMaxNesting, "blocks are nested more than ", kMaxNesting, " deep");
    Frame& frame = frames_[block.index()];
    frame.block = &block;
    for (const proto::OpDesc& op : program_.blocks(block.index()).ops())
      OARLOCK_RETURN_IF_ERROR(ImportOp(frame, op, depth));
    return &frame;
  }

  absl::Status ReadSlots(Frame& frame, const proto::OpDesc& desc, OpSpec& spec) {
    const Schema* schema = FindSchema(desc.type());
    for (const proto::OpDesc::Var& slot : desc.inputs()) {
      OpSpec::Input& input = spec.inputs.emplace_back(OpSpec::Input{slot.parameter()});
      if (const SlotSchema* known = schema ? schema->FindInput(slot.parameter()) : nullptr;
          known && known->names_only) {
        input = {input.name, SlotKind::kNames, {}, NamesIn(slot)};
        continue;
      }
      for (const std::string& name : slot.arguments())
        input.values.push_back(Read(frame, Resolve(*frame.block, name)));
    }
    for (const proto::OpDesc::Var& slot : desc.outputs()) {
      OpSpec::Output& output = spec.outputs.emplace_back(OpSpec::Output{slot.parameter()});
      const SlotSchema* known = schema ? schema->FindOutput(slot.parameter()) : nullptr;
      if (known && known->names_only) {
        output = {output.name, SlotKind::kNames, {}, NamesIn(slot)};
        continue;
      }
      for (const std::string& name : slot.arguments()) {
        Variable* home = Resolve(*frame.block, name);
        output.results.push_back({home, home ? home->type() : Type()});
      }
      if (!known || !known->kept) continue;
      // Old contents are found by the name of their slot.
      OARLOCK_REQUIRE(std::ranges::count(spec.outputs, output.name, &OpSpec::Output::name) == 1,
                      desc.type(), " in block ", frame.block->index(), ": the slot ", output.name,
                      " is given twice");
      OpSpec::Input& kept = spec.inputs.emplace_back(OpSpec::Input{output.name, SlotKind::kKept});
      for (const OpSpec::Result& result : output.results)
        kept.values.push_back(Read(frame, result.home));
    }
    return absl::OkStatus();
  }

  absl::Status ImportOp(Frame& frame, const proto::OpDesc& desc, int depth) {
    OARLOCK_REQUIRE(desc.type() != kYield && desc.type() != kUndef && desc.type() != "fusion",
                    "the op type ", desc.type(), " is reserved");
    OpSpec spec(desc.type());
    OARLOCK_RETURN_IF_ERROR(ReadSlots(frame, desc, spec));
    spec.attrs.reserve(desc.attrs_size());
    for (const proto::OpDesc::Attr& attr : desc.attrs()) {
      Attr& added = spec.attrs.emplace_back(attr.name(), ReadAttr(attr));
      if (added.value.kind != AttrKind::kVar && added.value.kind != AttrKind::kVars) continue;
      OpSpec::Input& input =
          spec.inputs.emplace_back(OpSpec::Input{added.name, SlotKind::kAttribute});
      for (const std::string& name : std::exchange(added.value.strings, {}))
        input.values.push_back(Read(frame, Resolve(*frame.block, name)));
    }
    for (int i = 0; i < desc.attrs_size(); ++i) {
      const std::vector<int> blocks = BlocksOf(program_, desc, desc.attrs(i));
      for (int index : blocks) {
        if (!is_region_[index]) continue;
        OARLOCK_REQUIRE(
            spec.attrs[i].value.kind != AttrKind::kOpaque && spec.regions.size() < kMaxRegions,
            "a ", desc.type(), " op has a malformed block attribute, or more than ", kMaxRegions,
            " blocks");
        spec.attrs[i].value.ints.assign(desc.attrs(i).blocks_idx_size() > std::ssize(blocks),
                                        kGradientBlock);
        OARLOCK_RETURN_IF_ERROR(
            ImportRegion(frame, desc, spec.attrs[i].name, *graph_.blocks()[index], depth, spec));
      }
    }
    if (desc.has_is_target() || !desc.unknown_fields().empty()) {
      proto::OpDesc rest;
      if (desc.has_is_target()) rest.set_is_target(desc.is_target());
      rest.mutable_unknown_fields()->MergeFrom(desc.unknown_fields());
      spec.attrs.emplace_back(kExtraAttr, EncodeExtra(rest));
    }
    const Op& op = builder_.Insert(*frame.block, nullptr, spec);
    for (Value& result : op.results()) {
      if (!op.Writes(result)) continue;
      Frame::Name& name = frame.names[result.home()];
      name.current = &result;
      name.written = true;
    }
    return absl::OkStatus();
  }

  absl::Status ImportRegion(Frame& outer, const proto::OpDesc& desc, Symbol attr, Block& body,
                            int depth, OpSpec& spec) {
    OARLOCK_ASSIGN_OR_RETURN(Frame * frame, ImportOps(body, depth + 1));
    // What the op lists crosses the boundary even if the body ignores it, since Paddle looks for
    // it.
    const auto mention = [&](std::span<const Symbol> names, bool written) {
      for (Symbol name : names) {
        Variable* variable = outer.block->Find(name.str());
        if (variable && variable == body.Find(name.str()))
          frame->names[variable].written |= written;
      }
    };
    for (const OpSpec::Input& slot : spec.inputs) mention(slot.names, false);
    for (const OpSpec::Output& slot : spec.outputs) mention(slot.names, true);

    const Boundary boundary = CloseRegion(*frame, &outer, &desc);
    OpSpec::Input input{attr, SlotKind::kRegion};
    OpSpec::Output output{attr, SlotKind::kRegion};
    for (Variable* variable : boundary.carried) {
      input.values.push_back(Read(outer, variable));
      output.results.push_back({variable, variable->type()});
    }
    for (Variable* variable : boundary.captured) input.values.push_back(Read(outer, variable));
    spec.inputs.push_back(std::move(input));
    spec.outputs.push_back(std::move(output));
    spec.regions.push_back(&body);
    return absl::OkStatus();
  }

  void MakeArgument(Frame& frame, Variable& variable, ValueKind kind) {
    Value& argument = builder_.AddArgument(*frame.block, kind, variable, variable.type());
    if (Value* undef = std::exchange(frame.names[&variable].initial, &argument)) {
      builder_.ReplaceAllUses(*undef, argument);
      builder_.Erase(*undef->op());
    }
  }

  void CloseTop(Frame& frame) {
    for (auto& [variable, name] : frame.names) {
      if (!name.initial) continue;
      if (variable->persistable()) {
        MakeArgument(frame, *variable, ValueKind::kState);
      } else if (variable->type().dense() && (variable->flags().need_check_feed == Flag::kTrue ||
                                              IsNeeded(*name.initial, name.written))) {
        MakeArgument(frame, *variable, ValueKind::kInput);
      }
    }
  }

  // The value of the forward region that a gradient region finds under this name, if there is one.
  Value* SavedValue(Frame& forward, Variable& variable, Frame& outer,
                    const llvm::DenseSet<const Variable*>& copied) {
    if (&variable.block() == forward.block && !variable.persistable())
      return Read(forward, &variable);
    Value* start = copied.contains(&variable) ? forward.names.lookup(&variable).initial : nullptr;
    if (!start || start->op()) return nullptr;
    // No copy is needed of what has not changed since.
    const Frame::Name now = outer.names.lookup(&variable);
    const bool unchanged = start->kind() == ValueKind::kCaptured &&
                           OperandOf(*start)->get() == (now.current ? now.current : now.initial);
    return unchanged ? nullptr : start;
  }

  void Save(Block& forward, std::span<Value* const> values) {
    if (values.empty()) return;
    std::vector<Value*> saved;
    for (const Use& use : forward.yield().Inputs(kSavedSlot)) saved.push_back(use.get());
    const llvm::DenseSet<Value*> already(saved.begin(), saved.end());
    std::ranges::copy_if(values, std::back_inserter(saved),
                         [&](Value* value) { return !already.contains(value); });
    OpSpec spec(forward.yield());
    builder_.Erase(forward.yield());
    builder_.Insert(forward, nullptr, spec.In(kSavedSlot, saved));
  }

  // `outer` and `desc` are null for a block that no op owns.
  Boundary CloseRegion(Frame& frame, Frame* outer, const proto::OpDesc* desc) {
    Block& body = *frame.block;
    const Schema* schema = desc ? FindSchema(desc->type()) : nullptr;
    const bool gradient = schema && schema->HasTrait(Trait::kGradientRegion);
    Frame* forward = outer && body.forward() && body.forward()->owner()
                         ? &frames_[body.forward()->index()]
                         : nullptr;
    const auto copied =
        forward ? CopiedEachIteration(*forward->block->owner()) : llvm::DenseSet<const Variable*>();

    llvm::SetVector<Variable*> bound;
    if (gradient) {
      for (const proto::OpDesc::Attr& attr : desc->attrs()) {
        if (attr.name() != "original_output_grad") continue;
        for (const std::string& name : attr.strings()) {
          if (Variable* variable = Resolve(body, name); variable && bound.insert(variable))
            frame.names[variable];
        }
      }
    }
    // Arguments are made kind by kind, so that none has to be moved.
    Boundary boundary;
    std::vector<Value*> saved;
    for (const auto& [variable, name] : frame.names) {
      if (bound.contains(variable) || (&variable->block() == &body && !variable->persistable()))
        continue;
      if (Value* value = forward ? SavedValue(*forward, *variable, *outer, copied) : nullptr) {
        if (name.initial) saved.push_back(value);
      } else {
        (name.written && outer ? boundary.carried : boundary.captured).push_back(variable);
      }
    }
    for (Variable* variable : boundary.carried) MakeArgument(frame, *variable, ValueKind::kCarried);
    for (Variable* variable : boundary.captured)
      MakeArgument(frame, *variable, ValueKind::kCaptured);
    for (const Value* value : saved) MakeArgument(frame, *value->home(), ValueKind::kSaved);
    for (Variable* variable : bound) MakeArgument(frame, *variable, ValueKind::kBound);
    if (forward) Save(*forward->block, saved);

    OpSpec yield(kYield);
    std::vector<Value*> values;
    for (Variable* variable : boundary.carried) values.push_back(Read(frame, variable));
    if (!values.empty()) yield.In(kCarriedSlot, values);
    if (gradient) yield.In(kGradientsSlot, InnerGradients(frame, *desc, std::move(bound)));
    builder_.Insert(body, nullptr, yield);
    return boundary;
  }

  // The last values of the bound names, and of `x@GRAD` for each input `x` of the op.
  std::vector<Value*> InnerGradients(Frame& frame, const proto::OpDesc& desc,
                                     llvm::SetVector<Variable*> variables) {
    for (std::string_view slot : {"X", "Input"}) {
      for (const std::string& input : SlotArguments(desc, slot)) {
        Variable* variable = frame.block->Find(input + "@GRAD");
        if (!variable || !frame.names.lookup(variable).written) continue;
        // A branch looks only in its own scope, and gives zeros for what an outer block declares.
        const Block* scope = &variable->block();
        if (slot == "X" || scope == frame.block || scope == frame.block->forward())
          variables.insert(variable);
      }
    }
    std::vector<Value*> values;
    for (Variable* variable : variables) values.push_back(Read(frame, variable));
    return values;
  }

  // A variable has one declared type, which holds for only one of its writes.
  void DistrustOverwrittenDeclarations() {
    std::vector<Value*> first_write(graph_.variable_id_bound());
    for (const Block* block : graph_.blocks()) {
      for (const Op& op : block->ops()) {
        if (op.Is(kUndef) || op.Is("feed") || !op.regions().empty()) continue;
        for (Value& result : op.results()) {
          if (!op.Writes(result)) continue;
          Value* earlier = std::exchange(first_write[result.home()->id()], &result);
          if (!earlier) continue;
          for (Value* value : {earlier, &result})
            builder_.SetType(*value, Type::Unranked(value->type().kind()));
        }
      }
    }
  }

  static constexpr size_t kMaxRegions = 255;

  const proto::ProgramDesc& program_;
  Graph& graph_;
  Builder builder_;
  std::vector<bool> is_region_;
  std::vector<Frame> frames_;  // By block. A gradient region looks into its forward region's.
};

}  // namespace

absl::StatusOr<std::unique_ptr<Graph>> ImportProgramDesc(const proto::ProgramDesc& program) {
  auto graph = std::make_unique<Graph>();
  OARLOCK_RETURN_IF_ERROR(Importer(program, *graph).Run());
  return graph;
}

}  // namespace oarlock
