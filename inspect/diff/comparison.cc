#include "inspect/diff/comparison.h"

#include "absl/strings/str_replace.h"
#include "inspect/diff/attributes.h"
#include "inspect/diff/order.h"
#include "inspect/diff/variables.h"
#include "ir/program.h"
#include "ir/regions.h"
#include "ir/text/printer.h"
#include "ir/user_ops.h"
#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/STLExtras.h"
#include "support/text.h"

namespace oarlock::diff {
namespace {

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

std::string BodyInOneLine(const Op& op) {
  return absl::StrReplaceAll(PrintDefinition(op), {{"{\n  ", "{"}, {"\n  ", "; "}, {"\n", ""}});
}

class Comparer {
 public:
  Comparer(Findings& findings, const DiffOptions& options)
      : findings_(findings),
        a_(findings.a),
        b_(findings.b),
        matching_(findings.matching),
        options_(options) {}

  // Returns how many values have another type only because of an earlier difference.
  int64_t Run() {
    for (const int32_t a : matching_.in_a) affected_.push_back(a < 0);
    for (int32_t node = 0; node < std::ssize(a_.flow.nodes); ++node) {
      if (matching_.in_b[node] >= 0) ComparePair(node, matching_.in_b[node]);
    }
    CompareLinks();
    CompareUnusedVariables();
    return inherited_;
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
      if (changes.empty() && IsUserOp(*left.op) && IsUserOp(*right.op) &&
          !MeansTheSame(*left.op, *right.op->schema()))
        changes.push_back({"body", "", BodyInOneLine(*left.op), BodyInOneLine(*right.op)});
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
      if (port.kind == Port::kValue && Blame(left, *x, right, *y)) {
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
  bool Blame(const Node& left, const Input& x, const Node& right, const Input& y) {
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
    if ((added ? matching_.in_a : matching_.in_b)[speaker] >= 0 ||
        program.flow.nodes[speaker].kind == Node::kLink)
      return false;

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
    return output.value->op() && RoleBits(*output.value->op()) == kLossRole;
  }
  static bool IsDeclaredFor(const Program& program, const Variable& variable) {
    return variable.declaration().source == Declaration::kFile &&
           program.flow.writes[variable.id()] == 1;
  }

  void CompareHomes(const Variable& a, const Variable& b) {
    if (findings_.variables.contains({&a, &b})) return;
    Changes changes;
    CompareDeclarations(a, b, changes);
    findings_.Add(a, b, changes);
  }

  void CompareVariables(const Variable& a, const Variable& b) {
    Changes changes;
    if (a.name() != b.name()) changes.push_back({"name", "", Spell(a.name()), Spell(b.name())});
    const bool retyped = Mismatch(a.type(), b.type());
    if (retyped) changes.push_back({"type", "", a.type().ToString(), b.type().ToString()});
    CompareDeclarations(a, b, changes);
    if (options_.weights && !(retyped && a.weight() && b.weight()))
      CompareWeights(a.weight(), b.weight(), changes);
    findings_.Add(a, b, changes);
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

  Findings& findings_;
  Program& a_;
  Program& b_;
  const Matching& matching_;
  const DiffOptions options_;
  llvm::DenseSet<std::pair<const void*, std::pair<const AttrList*, const AttrList*>>> same_attrs_;
  std::vector<bool> affected_;  // By node of B: it differs, or depends on one that does.
  int64_t inherited_ = 0;
};

}  // namespace

Comparison Compare(const Graph& a, const Graph& b, Trust trust, const DiffOptions& options) {
  Findings findings(a, b, trust);
  const int64_t retyped = Comparer(findings, options).Run();
  CompareOrder(findings);
  CompareLastWrites(findings);
  ProgramDiff diff = findings.List();
  if (retyped > 0)
    diff.notes.push_back(absl::StrCat("in consequence, ", Count(retyped, "further value"),
                                      retyped == 1 ? " has" : " have", " another type"));
  return {std::move(diff), IsReordered(findings)};
}

}  // namespace oarlock::diff
