// Replaces share_data, share_buffer and coalesce_tensor by copies. The graph that they leave is
// wrong in one way: an operand is the last write to its name, and misses writes through other
// names. So this walks the ops in order, asks a tracker what each aliased name really holds, and
// points the operand there. A region that writes to a class comes to carry all of its names.
#include <algorithm>
#include <map>

#include "ir/program.h"
#include "ir/regions.h"
#include "passes/memory/aliases.h"
#include "passes/memory/aliases/tracker.h"
#include "passes/pass.h"

namespace oarlock {
namespace {

class Elimination {
 public:
  explicit Elimination(Rewriter& rewriter)
      : rewriter_(rewriter), graph_(rewriter.graph()), classes_(graph_) {
    const bool startup = graph_.top().arguments().empty() && ProgramInputs(graph_).empty();
    for (const AliasClass& group : classes_.classes) {
      const bool varies =
          group.rebinds_outer || group.outlasts_iteration || (group.outlasts_step && !startup);
      const bool conditional = varies && group.uniform && !group.coalesces &&
                               group.variables.size() <= kMaxConditionalNames;
      trackers_.push_back(conditional ? TrackConditions(group, rewriter)
                                      : TrackBuffers(group, rewriter));
    }
  }

  absl::Status Run() {
    Block& top = graph_.top();
    const std::vector<Op*> ops = OpsOf(top);
    for (Value* argument : std::vector(top.arguments().begin(), top.arguments().end())) {
      if (AliasTracker* tracker = TrackerOf(argument->home())) tracker->Write(*argument, *ops[0]);
    }
    Op& first = **std::ranges::find_if(
        ops, [](const Op* op) { return !op->Is("feed") && !op->Is(kUndef); });
    for (Op* op : ops) {
      if (op == &first) {
        for (const auto& tracker : trackers_) tracker->Start(first);
      }
      OARLOCK_RETURN_IF_ERROR(VisitOp(*op));
    }
    OARLOCK_RETURN_IF_ERROR(YieldState(top.yield()));
    for (Op* op : llvm::reverse(alias_ops_)) {
      if (op->HasUsedResults()) return RefuseAlias(*op, "its operands and results do not pair up");
      rewriter_.Erase(*op);
    }
    return absl::OkStatus();
  }

 private:
  static std::vector<Op*> OpsOf(const Block& block) {
    std::vector<Op*> ops;
    for (Op& op : block.ops()) ops.push_back(&op);
    return ops;
  }

  AliasTracker* TrackerOf(const Variable* variable) const {
    const int index = classes_.Of(variable);
    return index < 0 ? added_.lookup(variable) : trackers_[index].get();
  }

  absl::Status Redirect(Op& op) {
    const bool unread = op.Is("coalesce_tensor") && !op.attrs().Bool("copy_data");
    for (Use& use : op.operands()) {
      AliasTracker* tracker = use.get() ? TrackerOf(use.get()->home()) : nullptr;
      // What a loop saves is the value at the start of the iteration, whatever the name holds now.
      if (!tracker || (op.Is(kYield) && op.SlotOf(use).name == kSavedSlot && !use.get()->op()))
        continue;
      OARLOCK_ASSIGN_OR_RETURN(Value * value,
                               tracker->Read(*use.get()->home(), op, use.ReadsData() && !unread));
      if (value && value != use.get()) rewriter_.SetOperand(use, value);
    }
    return absl::OkStatus();
  }

  absl::Status VisitOp(Op& op) {
    OARLOCK_RETURN_IF_ERROR(Redirect(op));
    if (op.HidesAlias()) {
      std::map<int, std::vector<AliasEdge>> edges;
      for (const AliasEdge& edge : AliasEdges(op))
        edges[classes_.Of(edge.target->home())].push_back(edge);
      for (const auto& [index, own] : edges)
        OARLOCK_RETURN_IF_ERROR(trackers_[index]->Share(op, own));
      alias_ops_.push_back(&op);
      return absl::OkStatus();
    }
    Op* done = &op;
    if (!ControlRegions(op).empty()) {
      OARLOCK_ASSIGN_OR_RETURN(done, VisitRegion(op));
    }
    Op* next = done->next();
    for (Value& result : done->results()) {
      AliasTracker* tracker = TrackerOf(result.home());
      if (tracker && done->Writes(result) && done->SlotOf(result).kind != SlotKind::kRegion)
        tracker->Write(result, *next);
    }
    return absl::OkStatus();
  }

  // The classes that the op's regions mention, and for each whether they write to it.
  std::map<int, bool> ClassesInside(const Op& op) const {
    std::map<int, bool> written;
    for (const Block* region : op.regions()) {
      Walk(*region, [&](const Op& inner) {
        for (const Use& use : inner.operands())
          written.try_emplace(classes_.Of(use.get() ? use.get()->home() : nullptr), false);
        for (const Value& result : inner.results()) {
          const int index = classes_.Of(result.home());
          if (index < 0 || !inner.Writes(result) || inner.Is(kUndef)) continue;
          // Giving a local name an alias changes nothing outside.
          const bool local = inner.HidesAlias() && IsLocal(*result.home(), inner.block());
          written[index] |= !local || trackers_[index]->SharingIsData();
        }
      });
      for (const Value* argument : region->arguments())
        written.try_emplace(classes_.Of(argument->home()), false);
    }
    written.erase(-1);
    return written;
  }

  absl::StatusOr<Op*> VisitRegion(Op& original) {
    const std::map<int, bool> inside = ClassesInside(original);
    if (inside.empty()) return &original;
    const Op& cause = *classes_.classes[inside.begin()->first].first_op;
    if (original.regions().size() != 1 ||
        !(HasTrait(original, Trait::kLoop) || HasTrait(original, Trait::kBranch))) {
      return RefuseAlias(cause, absl::StrCat("its names reach into ", AsInFile(original),
                                             ", whose use of its block is unknown"));
    }
    Block& body = *original.regions()[0];
    ArgumentEdit edit;
    for (const auto& [index, written] : inside) {
      if (!written) continue;
      for (Variable* variable : trackers_[index]->Live()) {
        if (classes_.Of(variable) < 0) added_[variable] = trackers_[index].get();
        if (FindYielded(body, kCarriedSlot, variable->name())) continue;
        if (body.Find(variable->name()) != variable) {
          return RefuseAlias(*classes_.classes[index].first_op,
                             absl::StrCat("the block of ", AsInFile(original),
                                          " has its own variable named ", variable->name()));
        }
        OARLOCK_ASSIGN_OR_RETURN(Value * value, trackers_[index]->Read(*variable, original));
        if (value) edit.carry.push_back(value);
      }
    }
    Op& op = edit.carry.empty() ? original : rewriter_.EditArguments(original, edit);
    const std::vector<Op*> ops = OpsOf(body);
    for (const auto& [index, written] : inside) trackers_[index]->Enter(body);
    for (Op* inner : ops) OARLOCK_RETURN_IF_ERROR(VisitOp(*inner));
    for (const auto& [index, written] : inside)
      OARLOCK_RETURN_IF_ERROR(trackers_[index]->Leave(op));
    return &op;
  }

  // A persistable that was written only through another name is written now.
  absl::Status YieldState(Op& yield) {
    std::vector<Value*> state;
    for (const Use& use : yield.Inputs(kStateSlot)) {
      if (!TrackerOf(use.get()->home())) state.push_back(use.get());
    }
    for (const auto& tracker : trackers_) {
      OARLOCK_ASSIGN_OR_RETURN(const std::vector<Variable*> changed, tracker->Finish());
      for (Variable* variable : changed) {
        OARLOCK_ASSIGN_OR_RETURN(Value * value, tracker->Read(*variable, yield));
        if (value) state.push_back(value);
      }
    }
    rewriter_.Rebuild(yield, OpSpec(yield).In(kStateSlot, state));
    return absl::OkStatus();
  }

  Rewriter& rewriter_;
  Graph& graph_;
  const AliasClasses classes_;
  std::vector<std::unique_ptr<AliasTracker>> trackers_;
  llvm::DenseMap<const Variable*, AliasTracker*> added_;  // The variables that trackers have made.
  std::vector<Op*> alias_ops_;
};

}  // namespace

OARLOCK_PASSES {
  DefinePass("explicit-aliases", "Replaces share_data, share_buffer and coalesce_tensor by copies")
      .KeepsGradients()
      .IsEdit()
      .Run([](PassContext& context) -> absl::Status {
        if (!HasHiddenAliases(context.graph())) return absl::OkStatus();
        OARLOCK_RETURN_IF_ERROR(Elimination(context.rewriter()).Run());
        return InferTypes(context.graph()).status();
      });
}

}  // namespace oarlock
