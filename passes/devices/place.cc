// Decides what runs on the GPU, marks those ops and the variables that lie there, and adds a
// to_device or to_host wherever a value is needed on the other side.
//
// An op stays on the host if it has no kernel there for its types, or if it is small and either
// computes something that the host has to read (a shape, a condition, an index) or has all its
// operands there. Inputs, outputs, arrays and what a region saves for its gradient lie on the host.
#include "passes/devices/place.h"

#include <algorithm>

#include "ir/devices.h"
#include "ir/program.h"
#include "ir/regions.h"
#include "ir/schema.h"
#include "llvm/ADT/DenseSet.h"
#include "passes/memory/pooled.h"

namespace oarlock {
namespace {

using Variables = llvm::DenseSet<const Variable*>;

bool HasData(const Use& use) { return use.get() && use.ReadsData(); }

// Such an op finds its operands by their variables, so it takes them where those lie.
bool IsStructure(const Op& op) {
  return !op.schema() || !ControlRegions(op).empty() || op.Is(kYield) || op.Is("fetch") ||
         op.Is(kUndef);
}

class SideChooser {
 public:
  SideChooser(Rewriter& rewriter, const KnownValues& known, const DeviceFacts& device)
      : rewriter_(rewriter),
        graph_(rewriter.graph()),
        known_(known),
        device_(device),
        ops_(EditableOps(graph_)) {}

  void Run() {
    FindHostVariables();
    ChooseOps();
    if (device_ops_.empty()) return;
    ChooseVariables();
    std::vector<Value*> values;
    for (const Block* block : graph_.blocks())
      values.insert(values.end(), block->arguments().begin(), block->arguments().end());
    for (Op* op : ops_) {
      if (device_ops_.contains(op)) SetAttr(*op, {kRunsOn, device_.name});
      for (Value& result : op->results()) {
        if (op->Writes(result)) values.push_back(&result);
      }
    }
    for (Value* value : values) Connect(*value);
  }

 private:
  void FindHostVariables() {
    const PooledValues pooled(graph_);
    const std::vector<const Value*> updated = StateUpdatedInPlace(graph_, pooled);
    for (const Use& use : graph_.top().yield().Inputs(kStateSlot)) {
      if (!updated[use.get()->home()->id()]) host_.insert(use.get()->home());
    }
    const auto visit = [&](const Value& value, bool stays) {
      if (stays || (value.type() && !value.type().dense())) host_.insert(value.home());
    };
    for (const Block* block : graph_.blocks()) {
      const bool closed = !IsEditable(*block);
      for (const Value* argument : block->arguments()) {
        const ValueKind kind = argument->kind();
        visit(*argument, closed || kind == ValueKind::kInput || kind > ValueKind::kCaptured ||
                             (kind == ValueKind::kState && pooled.contains(*argument)));
      }
      for (const Op& op : block->ops()) {
        const bool opaque = closed || !op.schema() || op.Is("feed");
        for (const Use& use : op.operands()) {
          if (use.get()) visit(*use.get(), opaque || IsTiedToHost(use));
        }
        for (const Value& result : op.results()) {
          visit(result, opaque || (!ControlRegions(op).empty() &&
                                   op.SlotOf(result).kind != SlotKind::kRegion));
        }
      }
    }
  }

  static bool IsTiedToHost(const Use& use) {
    const Slot& slot = use.user().SlotOf(use);
    return slot.kind == SlotKind::kKept ||
           (IsStructure(use.user()) && slot.kind != SlotKind::kRegion &&
            slot.name != kCarriedSlot && slot.name != kStateSlot);
  }

  // The small ops behind whatever steers the executor, followed by name through loops.
  llvm::DenseSet<const Op*> FindControlOps() const {
    llvm::DenseMap<const Variable*, llvm::SmallVector<const Op*, 1>> writers;
    std::vector<const Variable*> pending;
    for (const Op* op : ops_) {
      const bool small = !IsStructure(*op) && IsSmall(*op);
      for (const Value& result : op->results()) {
        if (small && op->Writes(result)) writers[result.home()].push_back(op);
      }
      const bool steered =
          !ControlRegions(*op).empty() || (device_.is_builtin(*op) && !IsStructure(*op));
      for (const Use& use : op->operands()) {
        if (!HasData(use) || op->SlotOf(use).kind == SlotKind::kRegion) continue;
        if (IsSetupData(use) || (steered && !IsFloat(use.get()->type().dtype())))
          pending.push_back(use.get()->home());
      }
    }
    llvm::DenseSet<const Op*> control;
    while (!pending.empty()) {
      const auto found = writers.find(pending.back());
      pending.pop_back();
      if (found == writers.end()) continue;
      for (const Op* op : std::exchange(found->second, {})) {
        if (!control.insert(op).second) continue;
        for (const Use& use : op->operands()) {
          if (HasData(use)) pending.push_back(use.get()->home());
        }
      }
    }
    return control;
  }

  void ChooseOps() {
    const llvm::DenseSet<const Op*> control = FindControlOps();
    const auto is_computed_on_host = [&](const Use& use) {
      const Op* source = use.get()->op();
      return source && !IsStructure(*source) && !source->Is("feed") &&
             !device_ops_.contains(source);
    };
    for (const Op* op : ops_) {
      if (IsStructure(*op) || control.contains(op)) continue;
      auto data = llvm::make_filter_range(op->operands(), HasData);
      if (IsSmall(*op) && !data.empty() && llvm::all_of(data, is_computed_on_host)) continue;
      if (device_.takes(*op, known_)) device_ops_.insert(op);
    }
  }

  bool ReadsOnDevice(const Use& use) const {
    return device_ops_.contains(&use.user()) && !IsSetupData(use);
  }

  // A variable goes where it is written. One that no op writes goes if only the device reads it.
  void ChooseVariables() {
    Variables written;
    Variables read;
    Variables wanted_on_host;
    for (const Op* op : ops_) {
      if (IsStructure(*op)) continue;
      for (const Value& result : op->results()) {
        if (op->Writes(result))
          (device_ops_.contains(op) ? written : wanted_on_host).insert(result.home());
      }
      for (const Use& use : op->operands()) {
        if (HasData(use)) (ReadsOnDevice(use) ? read : wanted_on_host).insert(use.get()->home());
      }
    }
    for (const Block* block : graph_.blocks()) {
      for (Variable* variable : block->variables()) {
        const bool goes = written.contains(variable) ||
                          (read.contains(variable) && !wanted_on_host.contains(variable));
        if (goes && !host_.contains(variable)) MoveToDevice(*variable);
      }
    }
  }

  void SetAttr(Op& op, const Attr& attr) {
    AttrList attrs = op.stored_attrs();
    std::erase_if(attrs, [&](const Attr& old) { return old.name == attr.name; });
    attrs.push_back(attr);
    rewriter_.Edit().SetAttrs(op, attrs);
  }

  void MoveToDevice(Variable& variable) {
    rewriter_.Edit().details(variable).attrs.push_back({kLivesOn, device_.name});
  }

  Variable& TwinOf(const Value& value, bool on_device) {
    Variable& twin = rewriter_.Edit().AddFreshVariable(
        value.block(), absl::StrCat(value.name(), on_device ? ".cuda" : ".host"),
        {.type = WithoutSymbols(value.type()), .source = Declaration::kImplied});
    if (on_device) MoveToDevice(twin);
    return twin;
  }

  // Gives the value a copy on the other side if a use needs that. The one of the two that lies
  // where the variable does keeps the name.
  void Connect(Value& value) {
    const Op* source = value.op();
    const bool home_on_device = OnDevice(value);
    const bool on_device =
        source && !IsStructure(*source) ? device_ops_.contains(source) : home_on_device;
    std::vector<Use*> crossing;
    for (Use& use : value.uses()) {
      const bool by_name = IsStructure(use.user()) || IsTiedToHost(use);
      if (by_name ? home_on_device != on_device
                  : use.ReadsData() && ReadsOnDevice(use) != on_device)
        crossing.push_back(&use);
    }
    Variable* home = value.home();
    if (on_device != home_on_device) rewriter_.Edit().SetHome(value, &TwinOf(value, on_device));
    if (crossing.empty()) return;
    if (on_device == home_on_device) home = &TwinOf(value, !on_device);

    // Transfers end a CUDA Graph, so those to the device go early, and those to the host late.
    Op* before = &crossing[0]->user();
    for (const Use* use : crossing) {
      if (use->user().IsBefore(*before)) before = &use->user();
    }
    if (!on_device && !value.block().owner())
      before = source ? source->next() : &value.block().ops().front();
    Op& transfer = rewriter_.Create(
        *before,
        OpSpec(on_device ? kToHost : kToDevice).In("X", &value).Out("Out", home, value.type()));
    // The mark of the loss makes a result an output, so it goes with the name.
    if (on_device != home_on_device && RoleBits(*source) == kLossRole) {
      SetAttr(*value.op(), {"op_role", 0});
      SetAttr(transfer, {"op_role", static_cast<int>(kLossRole)});
    }
    for (Use* use : crossing) rewriter_.Edit().SetOperand(*use, transfer.Output("Out"));
  }

  Rewriter& rewriter_;
  Graph& graph_;
  const KnownValues& known_;
  const DeviceFacts& device_;
  const std::vector<Op*> ops_;
  Variables host_;
  llvm::DenseSet<const Op*> device_ops_;
};

}  // namespace

void DefinePlacingPass(DeviceFacts device) {
  DefinePass(absl::StrCat("place-on-", device.name),
             "Marks what runs and lies on the GPU, and adds the transfers")
      .KeepsGradients()
      .DefaultGoal(Goal::kRun)
      .IsEdit()
      .Run([device](PassContext& context) -> absl::Status {
        if (IsPlaced(context.graph())) return absl::OkStatus();
        OARLOCK_ASSIGN_OR_RETURN(const KnownValues known,
                                 InferTypes(context.graph(), {context.rewriter().evaluator()}));
        SideChooser(context.rewriter(), known, device).Run();
        return absl::OkStatus();
      });
}

bool IsSmall(const Op& op) {
  const auto small = [](const Value& value) {
    return value.type().IsStatic() && value.type().size() <= kMaxKnownElements;
  };
  return std::ranges::all_of(
             op.operands(),
             [&](const Use& use) { return !use.get() || !use.ReadsData() || small(*use.get()); }) &&
         std::ranges::all_of(op.results(), [&](const Value& result) {
           return !op.Writes(result) || small(result);
         });
}

}  // namespace oarlock
