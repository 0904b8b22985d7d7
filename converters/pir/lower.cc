// The structure of a lowered program: inputs, outputs, lists and control flow. Other ops go by
// rule.
#include <algorithm>
#include <limits>
#include <map>
#include <set>

#include "absl/strings/str_join.h"
#include "converters/pir/graph_form.h"
#include "converters/pir/lowering.h"
#include "converters/pir/pir.h"
#include "converters/pir/stacks.h"
#include "ir/builder.h"
#include "ir/infer.h"
#include "ir/program.h"
#include "support/text.h"

namespace oarlock {
namespace pir {
namespace {

constexpr int kBackwardRole = 1;

// Paddle 2.6 crashes if it joins an array on a negative axis. Where the rank cannot be inferred,
// the declared one serves, unless no element has it: Paddle 3 may declare a stand-in.
void CountArrayAxesFromStart(Graph& graph) {
  std::set<int> element_ranks;
  Walk(graph.top(), [&](const Op& op) {
    const Value* element = op.Is("write_to_array") ? op.Input("X") : nullptr;
    if (element && element->home()->type().ranked())
      element_ranks.insert(element->home()->type().rank());
  });
  Walk(graph.top(), [&](Op& op) {
    if (!op.type().str().starts_with("tensor_array_to_tensor")) return;
    const int64_t axis = op.attrs().Int("axis");
    const Value* joined = op.Output("Out") ? op.Output("Out") : op.Input("Out@GRAD");
    if (axis >= 0 || !joined || !joined->home()) return;
    const bool inferred = joined->type().ranked();
    const int rank = (inferred ? joined->type() : joined->home()->type()).rank();
    if (inferred || element_ranks.contains(rank - op.attrs().Bool("use_stack")))
      Builder(graph).SetAttrs(op, OpSpec(op).Attr("axis", axis + rank).attrs);
  });
}

class ProgramLowering {
 public:
  explicit ProgramLowering(const Graph& graph) : graph_(graph), lowering_(graph) {}

  absl::StatusOr<std::unique_ptr<Graph>> Run(bool strict) {
    LowerKeywordArguments();
    LowerBlock(graph_.top());
    if (strict && !problems_.empty()) {
      auto describe = [](std::string* out, const auto& problem) {
        absl::StrAppend(out, "\n  ", problem.first, " (", Count(problem.second, "op"), ")");
      };
      return Unsupported("cannot convert to ProgramDesc ops:",
                         absl::StrJoin(problems_, "", describe));
    }
    AddFeedsAndFetches();
    OARLOCK_ASSIGN_OR_RETURN(std::unique_ptr<Graph> lowered, lowering_.draft.Finish());
    Builder builder(*lowered);
    builder.info().jit_info = graph_.info().jit_info;
    for (Variable* variable : StateVariables(*lowered)) {
      const Variable* source = graph_.top().FindLocal(variable->name());
      if (source && source->weight()) builder.details(*variable).weight = source->weight();
    }
    OARLOCK_RETURN_IF_ERROR(InferTypes(*lowered).status());
    CountArrayAxesFromStart(*lowered);
    return lowered;
  }

 private:
  // Returns what the block yields.
  Names LowerBlock(const Block& block) {
    Names yielded;
    for (const Op& op : block.ops()) {
      if (op.Is("cf.yield")) {
        yielded = lowering_.OperandNames(op);
      } else if (const absl::Status status = LowerOp(op); !status.ok()) {
        ++problems_[absl::StrCat(op.type(), ": ", status.message())];
        Carry(op);
      }
    }
    return yielded;
  }

  absl::Status LowerOp(const Op& op) {
    if (op.Is(kYield)) return absl::OkStatus();
    if (op.type().str().ends_with("_grad")) lowering_.role = kBackwardRole;
    if (op.Is(kParameter) || op.Is(kData) || op.Is("pd_op.feed")) return LowerSource(op);
    if (!BoundName(op).empty()) return LowerBinding(op);
    if (op.Is("pd_op.if")) return LowerIf(op);
    if (op.Is("pd_op.while")) return LowerWhile(op);
    if (op.Is("pd_op.pylayer")) return LowerInline(op);
    if (op.type().str().starts_with("cf.")) return stacks_.Lower(op);
    const std::span<Value> results = op.Outputs(kResults);
    if (op.Is("builtin.combine") && results.size() == 1) {
      lowering_.Bind(results[0], lowering_.OperandNames(op));
    } else if (op.Is("builtin.split") || op.Is("builtin.slice")) {
      const Names members = lowering_.OperandNames(op);
      size_t index = op.attrs().Int("index");
      for (const Value& result : results) {
        OARLOCK_REQUIRE(index < members.size(), "its list is too short");
        lowering_.Bind(result, {members[index++]});
      }
    } else {
      return LowerByTable(lowering_, op);
    }
    return absl::OkStatus();
  }

  // Keeps the program whole around an op that has no counterpart.
  void Carry(const Op& op) {
    lowering_.Emit({std::string(op.type().str()),
                    {{"I", lowering_.OperandNames(op)}},
                    {{"O", lowering_.DefineResults(op)}}});
  }

  absl::Status LowerSource(const Op& op) {
    const Names names = lowering_.DefineResults(op);
    OARLOCK_REQUIRE(names.size() == 1, "it must have one result");
    DraftVariable& variable = *lowering_.draft.Find(names[0]);
    Flags& flags = variable.flags;
    if (op.Is(kParameter) && flags.persistable != Flag::kTrue) {
      // It is in no weights file. Such is the state of an rnn's dropout, which no rule reads.
      variable.removable = true;
      flags.persistable = Flag::kTrue;
    }
    if (flags.persistable != Flag::kTrue && flags.need_check_feed != Flag::kTrue) {
      flags.need_check_feed = Flag::kTrue;
      feeds_.emplace(op.attrs().Int("col"), names[0]);
    }
    return absl::OkStatus();
  }

  absl::Status LowerBinding(const Op& op) {
    const std::string name(BoundName(op));
    const Names operands = lowering_.OperandNames(op);
    OARLOCK_REQUIRE(operands.size() == 1, "it must name one tensor");
    const DraftVariable& source = *lowering_.draft.Find(operands[0]);
    const bool fetch = op.Is("pd_op.fetch");
    const DraftVariable* other = lowering_.draft.Find(name);
    OARLOCK_REQUIRE(
        !other || other == &source || (!fetch && other->flags.persistable == Flag::kTrue),
        "the name ", name, " is also that of another value");
    DraftVariable& named = lowering_.draft.Declare(
        {name, 0, source.type, {.stop_gradient = source.flags.stop_gradient}});
    lowering_.Assign(source.name, name);
    for (const Value& result : op.Outputs(kResults)) lowering_.Bind(result, {name});
    if (fetch) {
      fetches_.emplace(op.attrs().Int("col"), name);
    } else if (op.Is("builtin.set_parameter")) {
      named.flags.persistable = named.flags.is_parameter = Flag::kTrue;
    } else if (IsMarkedPersistable(*op.Input(kOperands))) {
      named.flags.persistable = Flag::kTrue;
    }
    return absl::OkStatus();
  }

  static bool IsMarkedPersistable(const Value& value) {
    if (!value.op()) return false;
    const Dims marks = value.op()->attrs().Ints(absl::StrCat(kResultAttrPrefix, "persistable"));
    return value.index() < std::ssize(marks) && marks[value.index()] != 0;
  }

  // As paddle.static.nn.cond does it: a conditional_block for each side, then select_input.
  absl::Status LowerIf(const Op& op) {
    const Names operands = lowering_.OperandNames(op);
    OARLOCK_REQUIRE(operands.size() == 1 && op.regions().size() == 2,
                    "it must have one condition and two regions");
    const std::string& condition = operands[0];
    const Names results = lowering_.DefineResults(op);
    OARLOCK_ASSIGN_OR_RETURN(const Names if_true,
                             LowerBranch(*op.regions()[0], condition, results));
    const std::string negated =
        lowering_.Temporary(condition + ".not", lowering_.TypeOf(condition));
    lowering_.Emit({"logical_not", {{"X", {condition}}}, {{"Out", {negated}}}});
    OARLOCK_ASSIGN_OR_RETURN(const Names if_false, LowerBranch(*op.regions()[1], negated, results));
    if (results.empty()) return absl::OkStatus();
    const std::string mask = lowering_.Cast(condition, DType::kI32);
    for (size_t i = 0; i < results.size(); ++i) {
      lowering_.Emit({"select_input",
                      {{"X", {if_false[i], if_true[i]}}, {"Mask", {mask}}},
                      {{"Out", {results[i]}}}});
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Names> LowerBranch(const Block& region, const std::string& condition,
                                    const Names& results) {
    Names sides;
    for (const std::string& result : results) {
      sides.push_back(lowering_.Temporary(result + ".side", lowering_.TypeOf(result)));
    }
    OARLOCK_ASSIGN_OR_RETURN(const int body, LowerBody(region, sides));
    lowering_.EmitBranch(condition, body);
    return sides;
  }

  // The condition and the carried values are copied into variables, which the body writes last.
  absl::Status LowerWhile(const Op& op) {
    const Names initial = lowering_.OperandNames(op);
    Names state = lowering_.DefineResults(op);
    OARLOCK_REQUIRE(op.regions().size() == 1 && initial.size() == state.size() + 1 &&
                        state.size() == op.Outputs(kResults).size(),
                    "it must have one region, and carry only tensors and arrays");
    state.insert(state.begin(),
                 lowering_.Temporary(initial[0] + ".loop", lowering_.TypeOf(initial[0])));
    for (size_t i = 0; i < state.size(); ++i) {
      if (i > 0 && lowering_.TypeOf(state[i]).kind() == TypeKind::kArray) {
        state[i] = initial[i];  // An array grows in place.
        lowering_.Bind(op.Outputs(kResults)[i - 1], {state[i]});
      }
      lowering_.Assign(initial[i], state[i]);
    }
    size_t next = 1;
    for (const Value* argument : op.regions()[0]->arguments()) {
      if (argument->kind() != ValueKind::kBound) continue;
      OARLOCK_REQUIRE(next < state.size(), "its body has too many arguments");
      lowering_.Bind(*argument, {state[next++]});
    }
    OARLOCK_ASSIGN_OR_RETURN(const int body, LowerBody(*op.regions()[0], state));
    lowering_.EmitLoop(state[0], body);
    return absl::OkStatus();
  }

  // Lowers a region to a new block that ends by assigning its yields to `targets`, all at once.
  absl::StatusOr<int> LowerBody(const Block& region, const Names& targets) {
    Names yielded;
    const int body = lowering_.InNewBlock([&] {
      yielded = LowerBlock(region);
      if (yielded.size() == targets.size()) AssignAll(yielded, targets);
    });
    OARLOCK_REQUIRE(yielded.size() == targets.size(), "a region yields ", yielded.size(),
                    " values, not ", targets.size());
    return body;
  }

  void AssignAll(Names sources, const Names& targets) {
    for (size_t i = 0; i < targets.size(); ++i) {
      const auto earlier = std::span(targets).first(i);
      if (std::ranges::find(earlier, sources[i]) == earlier.end()) continue;
      const std::string saved =
          lowering_.Temporary(sources[i] + ".old", lowering_.TypeOf(sources[i]));
      lowering_.Assign(std::exchange(sources[i], saved), saved);
    }
    for (size_t i = 0; i < targets.size(); ++i) lowering_.Assign(sources[i], targets[i]);
  }

  // A custom layer's forward function. Its gradient is a second such op.
  absl::Status LowerInline(const Op& op) {
    OARLOCK_REQUIRE(op.regions().size() == 1, "it must have one region");
    const Names yielded = LowerBlock(*op.regions()[0]);
    const Names results = lowering_.DefineResults(op);
    OARLOCK_REQUIRE(yielded.size() == results.size(), "its region yields ", yielded.size(),
                    " values, not ", results.size());
    AssignAll(yielded, results);
    return absl::OkStatus();
  }

  // Paddle 3.3.1 saves neither their names nor their types.
  void LowerKeywordArguments() {
    for (const Value* argument : graph_.top().arguments()) {
      const Names names = lowering_.Define(*argument);
      if (names.size() == 1) {
        lowering_.draft.Find(names[0])->flags.need_check_feed = Flag::kTrue;
        feeds_.emplace(std::numeric_limits<int64_t>::max(), names[0]);
      } else if (IsRead(*argument)) {
        ++problems_["a keyword argument: the file does not say which tensor it is"];
      }
    }
  }

  void AddFeedsAndFetches() {
    auto declare_holder = [&](const char* name, TypeKind kind) {
      lowering_.draft.Declare({name, 0, Type::Unranked(kind), {.persistable = Flag::kTrue}});
    };
    if (!feeds_.empty()) declare_holder("feed", TypeKind::kFeedList);
    if (!fetches_.empty()) declare_holder("fetch", TypeKind::kFetchList);
    std::vector<DraftOp> feeds;
    for (const auto& [unused, name] : feeds_) {
      const int column = static_cast<int>(feeds.size());
      feeds.push_back({"feed", {{"X", {"feed"}}}, {{"Out", {name}}}, {{"col", column}}});
    }
    std::vector<DraftOp>& ops = lowering_.draft.blocks[0].ops;
    ops.insert(ops.begin(), feeds.begin(), feeds.end());
    int column = 0;
    for (const auto& [unused, name] : fetches_) {
      ops.push_back({"fetch", {{"X", {name}}}, {{"Out", {"fetch"}}}, {{"col", column++}}});
    }
  }

  const Graph& graph_;
  Lowering lowering_;
  Stacks stacks_{lowering_};
  std::multimap<int64_t, std::string> feeds_;  // By `col`, then in the order of the ops.
  std::multimap<int64_t, std::string> fetches_;
  std::map<std::string, int64_t> problems_;
};

}  // namespace
}  // namespace pir

absl::StatusOr<std::unique_ptr<Graph>> LowerPir(const Graph& graph) {
  return pir::ProgramLowering(graph).Run(/*strict=*/true);
}

absl::StatusOr<std::unique_ptr<Graph>> LowerPirPartly(const Graph& graph) {
  return pir::ProgramLowering(graph).Run(/*strict=*/false);
}

}  // namespace oarlock
