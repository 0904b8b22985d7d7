// The pass lower-pir, as a target of Legalize, and the ops that give a program its inputs, outputs
// and lists.
#include <algorithm>
#include <map>

#include "converters/pir/lowering.h"
#include "converters/pir/pir.h"
#include "ir/program.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringSet.h"

namespace oarlock {
namespace pir {
namespace {

constexpr std::string_view kHeading = "cannot convert to ProgramDesc ops:";

class ProgramLowering {
 public:
  explicit ProgramLowering(Rewriter& rewriter)
      : rewriter_(rewriter), top_(rewriter.graph().top()), lowering_(rewriter) {}

  absl::Status Run(bool strict) {
    ReserveBoundNames();
    const bool unnamed = TakeKeywordArguments();
    const uint32_t first_new = rewriter_.graph().op_id_bound();
    const Target target = {
        .name = "lower-pir",
        .takes = [&](const Op& op) { return op.id() >= first_new || WaitsForItsReader(op); },
        .rule = [&](Conversion& conversion) { return Lower(PirOp(lowering_, conversion)); },
        .enters = IsControlFlow,
        .insert = [&](OpSpec spec) -> Op& { return lowering_.writer.Insert(std::move(spec)); },
        .leave = [&](Conversion& conversion) -> Op& {
          return Leave(PirOp(lowering_, conversion));
        }};
    OARLOCK_ASSIGN_OR_RETURN(const std::vector<Leftover> left, Legalize(rewriter_, target, {}));
    OARLOCK_REQUIRE(!rewriter_.record().AtLimit(), "it cannot stop before its last rewrite");
    const std::string heading = absl::StrCat(
        kHeading,
        unnamed ? "\n  a keyword argument: the file does not say which tensor it is" : "");
    if (strict) OARLOCK_RETURN_IF_ERROR(RefuseLeftovers(left, heading));
    if (strict && unnamed) return Unsupported(heading);
    lowering_.writer.CloseTop(llvm::to_vector(llvm::make_second_range(inputs_)),
                              llvm::to_vector(llvm::make_second_range(outputs_)));
    OARLOCK_RETURN_IF_ERROR(SetOutputs(rewriter_.graph()));
    return PutInPaddleForm(rewriter_);
  }

 private:
  // A list of tensors is lowered with the ops that read it, and a yield with the op of its region.
  static bool WaitsForItsReader(const Op& op) {
    const auto is_list = [](const Use& use) {
      const Value* value = Uncaptured(use.get());
      return value && value->op() && value->op()->Is(kCombine);
    };
    if (!op.regions().empty()) return false;
    return op.Is(kRegionYield) ? op.results().empty()
                               : op.Is(kCombine) && op.results().size() == 1 &&
                                     std::ranges::none_of(op.operands(), is_list);
  }

  // Declares a variable for each. A value that gets a name is computed there, which saves a copy.
  void ReserveBoundNames() {
    Builder& builder = rewriter_.Edit();
    llvm::StringSet<> names = {"feed", "fetch"};
    for (const Op* op : lowering_.survey.bindings) names.insert(BoundName(*op));
    // The names that the graph has made up for values give way.
    Walk(top_, [&](const Op& op) {
      for (const Value& result : op.results()) {
        if (result.home() && !IsSource(op) && names.contains(result.name()))
          builder.Rename(
              *result.home(),
              builder.AddFreshVariable(top_, absl::StrCat(result.name(), ".value"), {}).name());
      }
    });
    for (const Op* op : lowering_.survey.bindings) {
      if (top_.FindLocal(BoundName(*op))) continue;
      const Value* operand = op->Input(kOperands);
      Variable* home = operand && operand->op() ? operand->home() : nullptr;
      if (home && &home->block() == &top_ && !IsSource(*operand->op()) &&
          home->type().kind() != kVector && !lowering_.survey.overwritten.contains(home) &&
          !lowering_.named_by.contains(home)) {
        builder.Rename(*home, BoundName(*op));
      } else {
        home = &builder.AddVariable(top_, BoundName(*op), {});
      }
      lowering_.named_by[home] = op;
    }
  }

  // Returns whether one is read that has no name and no type, which is how Paddle 3.3.1 saves them.
  bool TakeKeywordArguments() {
    bool unnamed = false;
    for (const Value* argument : top_.arguments()) {
      if (argument->home()->type()) {
        AddInput(*argument->home(), INT64_MAX);
      } else {
        unnamed |= argument->HasUses();
      }
    }
    return unnamed;
  }

  void AddInput(Variable& variable, int64_t column) {
    if (variable.persistable() || variable.flags().need_check_feed == Flag::kTrue) return;
    rewriter_.Edit().declaration(variable).flags.need_check_feed = Flag::kTrue;
    inputs_.emplace(column, &variable);
  }

  bool Lower(PirOp op) {
    const Op& from = op.from;
    if (!ForwardType(from).empty()) op.writer.role = kBackwardRole;
    if (IsSource(from)) {
      LowerSource(op);
    } else if (!BoundName(from).empty()) {
      LowerBinding(op);
    } else if (!from.regions().empty() || from.type().str().starts_with("cf.")) {
      LowerControlFlow(op);
    } else if (from.Is("builtin.split") || from.Is("builtin.slice")) {
      const Variables members = op.AllOperands();
      for (size_t i = 0, index = from.attrs().Int("index"); i < from.results().size(); ++i) {
        Require(index < members.size(), "its list is too short");
        op.Alias(i, {members[index++]});
      }
    } else {
      LowerByTable(op);
    }
    op.Finish();
    return true;
  }

  // Keeps the program whole around an op that cannot be lowered.
  static Op& Leave(PirOp op) {
    // So that it is not taken for a list or a yield that lowering has finished with.
    const bool pruned = op.from.Is(kCombine) || op.from.Is(kRegionYield);
    OpSpec spec(absl::StrCat(op.from.type(), pruned ? "_" : ""));
    Op& left = op.writer.Insert(spec.In(kOperands, ValuesOf(op.Read(op.AllOperands())))
                                    .Out(kResults, AsResults(op.DefineAll())));
    op.Finish();
    return left;
  }

  void LowerSource(PirOp& op) {
    const Variables results = op.DefineAll();
    Require(results.size() == 1 && &results[0]->block() == &top_, "it must have one named result");
    if (op.from.Is(kParameter) && !results[0]->persistable()) {
      // It is in no weights file. Such is the state of an rnn's dropout, which no new op reads.
      op.writer.MakeRemovable(*results[0]);
      rewriter_.Edit().declaration(*results[0]).flags.persistable = Flag::kTrue;
    }
    AddInput(*results[0], op.from.attrs().Int("col"));
  }

  void LowerBinding(PirOp& op) {
    const Variables operands = op.AllOperands();
    Require(operands.size() == 1, "it must name one tensor");
    Variable& source = *operands[0];
    Variable& named = *top_.FindLocal(BoundName(op.from));
    const bool fetch = op.from.Is("pd_op.fetch");
    Require(&named == &source || lowering_.named_by.lookup(&named) == &op.from ||
                (!fetch && named.persistable()),
            "the name ", named.name(), " is also that of another value");
    Declaration& declared = rewriter_.Edit().declaration(named);
    if (!named.type()) declared = {source.type(), {.stop_gradient = source.flags().stop_gradient}};
    op.writer.Assign(source, named);
    op.Alias(0, {&named});
    if (fetch) {
      outputs_.emplace(op.from.attrs().Int("col"), &named);
    } else if (op.from.Is("builtin.set_parameter")) {
      declared.flags.persistable = declared.flags.is_parameter = Flag::kTrue;
    } else if (lowering_.survey.persistent.contains(&op.from)) {
      declared.flags.persistable = Flag::kTrue;
    }
  }

  Rewriter& rewriter_;
  Block& top_;
  Lowering lowering_;
  std::multimap<int64_t, Variable*> inputs_;  // By `col`, then in the order of the ops.
  std::multimap<int64_t, Variable*> outputs_;
};

absl::Status Lower(Rewriter& rewriter, bool strict) {
  Graph& graph = rewriter.graph();
  if (!IsPir(graph)) return absl::OkStatus();
  for (const Block* block : graph.blocks().subspan(1))
    OARLOCK_REQUIRE(block->owner(), "block ", block->index(), " belongs to no op");
  Builder& builder = rewriter.Edit();
  SetPaddleVersions(builder.info());
  // Outputs and state are found anew at the end.
  builder.Erase(graph.top().yield());
  builder.Insert(graph.top(), nullptr, OpSpec(kYield));
  const Target layers = {.name = "inline-pylayer",
                         .takes = [](const Op& op) { return !op.Is("pd_op.pylayer"); },
                         .rule = InlineLayer,
                         .enters = [](const Op&) { return true; }};
  OARLOCK_RETURN_IF_ERROR(Legalize(rewriter, layers, {}).status());
  builder.DropErasedBlocks();
  return ProgramLowering(rewriter).Run(strict);
}

absl::StatusOr<std::unique_ptr<Graph>> LowerCopy(const Graph& graph, bool strict) {
  std::unique_ptr<Graph> copy = Clone(graph);
  Record record(*copy);
  Rewriter rewriter(*copy, record, {"lower-pir", Goal::kRun});
  OARLOCK_RETURN_IF_ERROR(Lower(rewriter, strict));
  // The record ends here, and another will use its numbers.
  Walk(copy->top(), [&](Op& op) { Builder(*copy).SetOrigin(op, 0); });
  return copy;
}

}  // namespace
}  // namespace pir

absl::Status LowerPir(Rewriter& rewriter) { return pir::Lower(rewriter, /*strict=*/true); }

absl::StatusOr<std::unique_ptr<Graph>> LowerPir(const Graph& graph) {
  return pir::LowerCopy(graph, /*strict=*/true);
}

absl::StatusOr<std::unique_ptr<Graph>> LowerPirPartly(const Graph& graph) {
  return pir::LowerCopy(graph, /*strict=*/false);
}

}  // namespace oarlock
