#include "inspect/diff/comparison.h"

#include "inspect/diff/attributes.h"
#include "inspect/diff/matching.h"
#include "inspect/diff/variables.h"
#include "ir/program.h"
#include "ir/regions.h"
#include "ir/text/printer.h"
#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/STLExtras.h"
#include "support/text.h"

namespace oarlock::diff {
namespace {

using Change = Difference::Change;
using Changes = std::vector<Change>;

constexpr int64_t kLossRole = 256;

// The ways in which two types differ, as bits.
constexpr int kElements = 1;
constexpr int kShape = 2;

int Mismatch(Type a, Type b) {
  if (a == b) return 0;
  const bool same_shape =
      a.ranked() == b.ranked() && WithoutSymbols(a).dims() == WithoutSymbols(b).dims();
  return (a.kind() == b.kind() && a.dtype() == b.dtype() ? 0 : kElements) |
         (same_shape ? 0 : kShape);
}

// Marks a longest increasing subsequence.
std::vector<bool> InOrder(const std::vector<int32_t>& ranks) {
  std::vector<int> tails;
  std::vector<int> previous(ranks.size());
  for (int i = 0; i < std::ssize(ranks); ++i) {
    const auto at = std::ranges::lower_bound(tails, ranks[i], {}, [&](int j) { return ranks[j]; });
    previous[i] = at == tails.begin() ? -1 : at[-1];
    at == tails.end() ? tails.push_back(i) : void(*at = i);
  }
  std::vector<bool> kept(ranks.size());
  for (int i = tails.empty() ? -1 : tails.back(); i >= 0; i = previous[i]) kept[i] = true;
  return kept;
}

// Whether an operand near `input` comes from `source`. Only near, so that a long list stays cheap.
bool ReadsElsewhere(const Flow& flow, const Node& node, const Input& input, int32_t source) {
  const std::span<const Input> inputs = flow.InputsOf(node);
  const ptrdiff_t at = &input - inputs.data();
  for (ptrdiff_t i = std::max<ptrdiff_t>(at - 8, 0); i < std::min(at + 8, std::ssize(inputs));
       ++i) {
    if (i != at && source >= 0 && inputs[i].port.kind == Port::kValue &&
        inputs[i].source.node == source)
      return true;
  }
  return false;
}

struct Program {
  Program(const Graph& graph, Trust trust) : flow(graph, trust), name(graph) {}

  // The node whose entry in the report speaks for this one: for a link, its op's.
  int32_t Speaker(int32_t node) const {
    if (flow.nodes[node].kind != Node::kLink || !flow.nodes[node].op) return node;
    return flow.InputsOf(flow.nodes[node]).back().source.node;
  }

  // With `origin`, enough to tell two values of one name apart.
  std::string Describe(const Input* input, bool origin = false) const {
    if (!input) return "absent";
    if (input->source.node < 0) return "undefined";
    const Node& source = flow.nodes[input->source.node];
    if (!input->value) return source.op ? name(*source.op) : "a block of its own";
    const std::string text = Spell(input->value->name());
    if (!origin) return text;
    return absl::StrCat(text, source.op ? " from " + name(*source.op) : " as given");
  }

  Difference::Side Describe(const Node& node) const {
    if (node.kind == Node::kVariable) return DescribeVariable(*node.variable);
    return {std::string(node.type.str()), node.op->block().index(), name.Position(*node.op),
            PrintOp(*node.op)};
  }

  const Flow flow;
  const OpNamer name;
  std::map<int32_t, Changes> changes;  // By node. In B, only of those that were added.
};

class Comparer {
 public:
  Comparer(const Graph& a, const Graph& b, Trust trust, const DiffOptions& options)
      : a_(a, trust), b_(b, trust), matching_(Match(a_.flow, b_.flow)), options_(options) {}

  Comparison Run() {
    for (const int32_t a : matching_.in_a) affected_.push_back(a < 0);
    for (int32_t node = 0; node < std::ssize(a_.flow.nodes); ++node) {
      if (matching_.in_b[node] >= 0) ComparePair(node, matching_.in_b[node]);
    }
    CompareLinks();
    CompareOrder();
    CompareLastWrites();
    CompareUnusedVariables();
    Report();
    return std::move(result_);
  }

 private:
  void ComparePair(int32_t a, int32_t b) {
    const Node& left = a_.flow.nodes[a];
    const Node& right = b_.flow.nodes[b];
    if (left.kind == Node::kVariable) {
      CompareVariables(*left.variable, *right.variable);
      affected_[b] = Mismatch(left.variable->type(), right.variable->type());
      return;
    }
    Changes changes;
    if (left.type != right.type)
      changes.push_back({"op_type", "", absl::StrCat(left.type), absl::StrCat(right.type)});
    if (left.kind == Node::kOp) {
      const std::pair attrs(&left.op->stored_attrs(), &right.op->stored_attrs());
      const auto key = std::pair(left.type.key(), attrs);
      if (!same_attrs_.contains(key)) CompareAttrs(*left.op, *right.op, changes);
      if (changes.empty()) same_attrs_.insert(key);
    }
    int inherited = 0;
    bool after_change = false;
    ZipByPort(a_.flow.InputsOf(left), b_.flow.InputsOf(right), [&](const Input* x, const Input* y) {
      if (x && y && x->value && y->value && x->port.kind != Port::kHome)
        inherited |= Mismatch(x->value->type(), y->value->type());
      after_change |= y && y->source.node >= 0 && affected_[y->source.node];
      CompareInputs(left, x, right, y, changes);
    });
    // A shape may also follow from the elements of an operand.
    if (after_change) inherited |= kShape;
    ZipByPort(a_.flow.OutputsOf(left), b_.flow.OutputsOf(right),
              [&](const Output* x, const Output* y) {
                CompareOutputs(left, x, y, changes.empty() ? inherited : 0, changes);
              });
    affected_[b] = after_change || !changes.empty();
    if (changes.empty()) return;
    if (left.kind == Node::kLink) {
      for (Change& change : changes) change.name = absl::StrCat(left.type, " ", change.name);
    }
    llvm::append_range(a_.changes[a_.Speaker(a)], changes);
  }

  void CompareInputs(const Node& left, const Input* x, const Node& right, const Input* y,
                     Changes& changes) {
    const Port port = x ? x->port : y->port;
    if (x && y && matching_.Agree(a_.flow, x->source, b_.flow, y->source)) {
      if (left.type == "fetch" && port.kind == Port::kValue)
        CompareNames(port, *x->value, *y->value, changes);
      return;
    }
    const char* what = port.kind == Port::kBlock  ? "region"
                       : port.kind == Port::kHome ? "result"
                                                  : "operand";
    if (x && y && x->value && y->value) {
      if (port.kind == Port::kValue && Attribute(left, *x, right, *y)) {
        if (left.type == "fetch") CompareNames(port, *x->value, *y->value, changes);
        return;
      }
    } else if (port.kind != Port::kValue && port.kind != Port::kKept && !(x && y)) {
      const char* other = port.kind == Port::kHome ? "no persistable" : "the top block";
      changes.push_back(
          {what, port.ToString(), x ? a_.Describe(x) : other, y ? b_.Describe(y) : other});
      return;
    }
    const bool origin = a_.Describe(x) == b_.Describe(y);
    changes.push_back({what, port.ToString(), a_.Describe(x, origin), b_.Describe(y, origin)});
  }

  // An op that reads another value only because an op came or went has not changed itself. This
  // tells of it under that op, and returns whether it did.
  bool Attribute(const Node& left, const Input& x, const Node& right, const Input& y) {
    const int32_t from = x.source.node;
    const int32_t to = y.source.node;
    if (from < 0 || to < 0) return false;
    const bool removed = matching_.in_b[from] < 0;
    const bool added = matching_.in_a[to] < 0;
    if (!removed && !added) return false;
    // Operands that change places are a change of their reader, whatever else has happened.
    const auto in_a = [&](int32_t node) { return ReadsElsewhere(a_.flow, left, x, node); };
    const auto in_b = [&](int32_t node) { return ReadsElsewhere(b_.flow, right, y, node); };
    if ((in_b(matching_.in_b[from]) && !in_a(from)) || (in_a(matching_.in_a[to]) && !in_b(to)))
      return false;
    Program& program = added ? b_ : a_;
    const int32_t speaker = program.Speaker(added ? to : from);
    if ((added ? matching_.in_a : matching_.in_b)[speaker] >= 0) return false;

    if (removed && added && !x.value->home()->persistable() && !y.value->home()->persistable())
      CompareHomes(*x.value->home(), *y.value->home());
    const bool same_name = x.value->name() == y.value->name();
    if (!(removed && added && same_name)) {
      program.changes[speaker].push_back({"reader", program.name(*(added ? right : left).op),
                                          a_.Describe(&x, same_name), b_.Describe(&y, same_name)});
    }
    return true;
  }

  static void CompareNames(Port port, const Value& x, const Value& y, Changes& changes) {
    if (x.name() != y.name())
      changes.push_back({"name", port.ToString(), Spell(x.name()), Spell(y.name())});
  }

  // A type that differs as an operand's does is only counted.
  void CompareOutputs(const Node& node, const Output* x, const Output* y, int inherited,
                      Changes& changes) {
    const Port port = x ? x->port : y->port;
    if (!x || !y) {
      const auto word = [](const Output* output) {
        return !output ? "absent" : output->value ? Spell(output->value->name()) : "present";
      };
      changes.push_back(
          {port.kind == Port::kBlock ? "region" : "result", port.ToString(), word(x), word(y)});
      return;
    }
    if (!x->value) return;
    const Variable& left = *x->value->home();
    const Variable& right = *y->value->home();
    if (node.named) CompareNames(port, *x->value, *y->value, changes);
    // Whether a result counts as an output follows from its readers, and from bookkeeping.
    if (x->is_result != y->is_result && IsRead(*x) == IsRead(*y) && !IsLoss(*x) && !IsLoss(*y)) {
      changes.push_back(
          {"output", port.ToString(), x->is_result ? "yes" : "no", y->is_result ? "yes" : "no"});
    }
    std::pair types(x->value->type(), y->value->type());
    std::string detail;
    if (!left.persistable() && !right.persistable()) {
      CompareHomes(left, right);
      if (!Mismatch(types.first, types.second) && IsDeclaredFor(a_, left) &&
          IsDeclaredFor(b_, right)) {
        types = {left.type(), right.type()};
        detail = "as declared";
      }
    }
    const int mismatch = Mismatch(types.first, types.second);
    if (!mismatch) return;
    if ((mismatch & ~inherited) == 0) {
      ++inherited_;
      return;
    }
    changes.push_back({"type", port.ToString(), WithoutSymbols(types.first).ToString(),
                       WithoutSymbols(types.second).ToString(), detail});
  }

  static bool IsRead(const Output& output) {
    return output.is_result ? !output.value->HasOneUse() : output.value->HasUses();
  }
  static bool IsLoss(const Output& output) {
    return output.value->op() && output.value->op()->attrs().Int("op_role") == kLossRole;
  }
  static bool IsDeclaredFor(const Program& program, const Variable& variable) {
    return variable.declaration().source == Declaration::kFile &&
           program.flow.writes[variable.id()] == 1;
  }

  void AddVariableChanges(const Variable& a, const Variable& b, const Changes& changes) {
    if (!changes.empty()) llvm::append_range(variables_[{&a, &b}], changes);
  }

  void CompareHomes(const Variable& a, const Variable& b) {
    if (variables_.contains({&a, &b})) return;
    Changes changes;
    CompareDeclarations(a, b, changes);
    AddVariableChanges(a, b, changes);
  }

  void CompareVariables(const Variable& a, const Variable& b) {
    Changes changes;
    if (a.name() != b.name()) changes.push_back({"name", "", Spell(a.name()), Spell(b.name())});
    const bool retyped = Mismatch(a.type(), b.type());
    if (retyped) changes.push_back({"type", "", a.type().ToString(), b.type().ToString()});
    CompareDeclarations(a, b, changes);
    if (options_.weights && !(retyped && a.weight() && b.weight()))
      CompareWeights(a.weight(), b.weight(), changes);
    AddVariableChanges(a, b, changes);
  }

  // A temporary that no op names still has flags, which a loader of the file sees.
  void CompareUnusedVariables() {
    for (const Variable* a : a_.flow.graph.top().variables()) {
      if (a->persistable() || a_.flow.writes[a->id()] > 0) continue;
      const Variable* b = b_.flow.graph.top().FindLocal(a->name());
      if (b && !b->persistable() && b_.flow.writes[b->id()] == 0) CompareHomes(*a, *b);
    }
  }

  // Links that only one of two matched ops has.
  void CompareLinks() {
    for (const bool in_a : {true, false}) {
      const Program& program = in_a ? a_ : b_;
      const std::vector<int32_t>& partner = in_a ? matching_.in_b : matching_.in_a;
      for (int32_t i = 0; i < std::ssize(partner); ++i) {
        const Node& node = program.flow.nodes[i];
        const int32_t op = program.Speaker(i);
        if (op == i || partner[i] >= 0 || partner[op] < 0) continue;
        const auto outputs = program.flow.OutputsOf(node);
        const Value* value =
            outputs.empty() ? program.flow.InputsOf(node)[0].value : outputs[0].value;
        const std::string name = value ? Spell(value->name()) : "present";
        a_.changes[in_a ? op : partner[op]].push_back(
            {"region", absl::StrCat(node.type), in_a ? name : "absent", in_a ? "absent" : name});
      }
    }
  }

  void CompareOrder() {
    std::vector<int32_t> nodes;
    std::vector<int32_t> ranks;
    int32_t latest = -1;
    for (int32_t a = 0; a < std::ssize(a_.flow.nodes); ++a) {
      const int32_t b = matching_.in_b[a];
      if (b < 0 || a_.flow.nodes[a].kind != Node::kOp) continue;
      result_.reordered |= std::exchange(latest, b) > b;
      if (!a_.flow.nodes[a].ordered || !b_.flow.nodes[b].ordered) continue;
      nodes.push_back(a);
      ranks.push_back(b);
    }
    // An op that is out of order has passed the nearest one before or after it that is in order.
    const std::vector<bool> kept = InOrder(ranks);
    int before = -1;
    for (int i = 0, after = 0; i < std::ssize(ranks); ++i) {
      while (after < std::ssize(ranks) && (after <= i || !kept[after])) ++after;
      if (kept[i]) {
        before = i;
        continue;
      }
      const bool earlier = before >= 0 && ranks[before] > ranks[i];
      const int other = earlier ? before : after;
      a_.changes[nodes[i]].push_back(
          {"order", "",
           absl::StrCat(earlier ? "after " : "before ", a_.name(*a_.flow.nodes[nodes[other]].op)),
           absl::StrCat(earlier ? "before " : "after ", b_.name(*b_.flow.nodes[ranks[other]].op))});
    }
  }

  // Writes of a persistable may change places with no edge between them.
  void CompareLastWrites() {
    const auto last_writes = [](const Flow& flow) {
      llvm::MapVector<std::string_view, Source, std::map<std::string_view, unsigned>> writes;
      for (int32_t node = 0; node < std::ssize(flow.nodes); ++node) {
        for (uint32_t i = flow.nodes[node].first_output; i < flow.nodes[node].last_output; ++i) {
          if (flow.outputs[i].is_last_write) writes[flow.outputs[i].value->name()] = {node, i};
        }
      }
      return writes;
    };
    const auto in_b = last_writes(b_.flow);
    for (const auto& [name, x] : last_writes(a_.flow)) {
      const Source y = in_b.lookup(name);
      if (y.node < 0 || matching_.in_b[x.node] < 0 || matching_.in_a[y.node] < 0 ||
          matching_.Agree(a_.flow, x, b_.flow, y))
        continue;
      AddVariableChanges(*a_.flow.outputs[x.output].value->home(),
                         *b_.flow.outputs[y.output].value->home(),
                         {{"order", "last write", a_.name(*a_.flow.nodes[x.node].op),
                           b_.name(*b_.flow.nodes[y.node].op)}});
    }
  }

  void Add(Difference::Kind kind, int32_t a, int32_t b) {
    Program& program = a >= 0 ? a_ : b_;
    const Node& node = program.flow.nodes[a >= 0 ? a : b];
    if (node.kind == Node::kLink) return;
    Difference difference{kind, node.kind == Node::kOp ? Difference::kOp : Difference::kVariable};
    if (a >= 0) difference.a = a_.Describe(a_.flow.nodes[a]);
    if (b >= 0) difference.b = b_.Describe(b_.flow.nodes[b]);
    if (const auto found = program.changes.find(a >= 0 ? a : b); found != program.changes.end())
      difference.changes = std::move(found->second);
    result_.diff.differences.push_back(std::move(difference));
  }

  void Report() {
    std::vector<Difference>& differences = result_.diff.differences;
    for (auto& [pair, changes] : variables_) {
      differences.push_back({Difference::kChanged, Difference::kVariable,
                             DescribeVariable(*pair.first), DescribeVariable(*pair.second),
                             std::move(changes)});
    }
    // An added op goes just before the op that follows it in B, and so after those that it
    // replaces.
    const auto add_before = [&](int32_t end) {
      int32_t begin = end;
      while (begin > 0 && matching_.in_a[begin - 1] < 0) --begin;
      for (int32_t b = begin; b < end; ++b) Add(Difference::kAdded, -1, b);
    };
    for (int32_t a = 0; a < std::ssize(a_.flow.nodes); ++a) {
      const int32_t b = matching_.in_b[a];
      if (b < 0) {
        Add(Difference::kRemoved, a, -1);
        continue;
      }
      add_before(b);
      if (a_.changes.contains(a)) {
        Add(Difference::kChanged, a, b);
      } else {
        result_.diff.same_ops += a_.flow.nodes[a].kind == Node::kOp;
      }
    }
    add_before(static_cast<int32_t>(b_.flow.nodes.size()));
    std::ranges::stable_sort(differences, std::greater(), &Difference::subject);
    if (inherited_ > 0)
      result_.diff.notes.push_back(absl::StrCat("in consequence, the types of ",
                                                Count(inherited_, "further value"), " differ"));
  }

  Program a_;
  Program b_;
  const Matching matching_;
  const DiffOptions options_;
  llvm::DenseSet<std::pair<const void*, std::pair<const AttrList*, const AttrList*>>> same_attrs_;
  llvm::MapVector<std::pair<const Variable*, const Variable*>, Changes> variables_;
  std::vector<bool> affected_;  // By node of B: it differs, or depends on one that does.
  int64_t inherited_ = 0;
  Comparison result_;
};

}  // namespace

Comparison Compare(const Graph& a, const Graph& b, Trust trust, const DiffOptions& options) {
  return Comparer(a, b, trust, options).Run();
}

}  // namespace oarlock::diff
