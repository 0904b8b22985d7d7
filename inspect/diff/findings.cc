#include "inspect/diff/findings.h"

#include "inspect/diff/variables.h"
#include "ir/text/printer.h"

namespace oarlock::diff {
namespace {

Difference::Side SideOf(const Program& program, int32_t index) {
  const Node& node = program.flow.nodes[index];
  if (node.kind == Node::kVariable) return DescribeVariable(*node.variable);
  return {std::string(node.type.str()), node.op->block().index(), program.name.Position(*node.op),
          PrintOp(*node.op)};
}

// One of the nodes may be Matching::kNone.
void AddEntry(const Findings& findings, int32_t a, int32_t b, std::vector<Difference>& entries) {
  const Program& program = a >= 0 ? findings.a : findings.b;
  const int32_t node = a >= 0 ? a : b;
  const Node::Kind kind = program.flow.nodes[node].kind;
  if (kind == Node::kLink) return;
  Difference& entry = entries.emplace_back();
  entry.kind = a < 0 ? Difference::kAdded : b < 0 ? Difference::kRemoved : Difference::kChanged;
  entry.subject = kind == Node::kOp ? Difference::kOp : Difference::kVariable;
  if (a >= 0) entry.a = SideOf(findings.a, a);
  if (b >= 0) entry.b = SideOf(findings.b, b);
  if (program.changes.contains(node)) entry.changes = program.changes.at(node);
}

}  // namespace

int32_t Program::Speaker(int32_t node) const {
  if (flow.nodes[node].kind != Node::kLink || !flow.nodes[node].op) return node;
  return flow.InputsOf(flow.nodes[node]).back().source.node;
}

std::string Program::Describe(const Input* input, bool origin) const {
  if (!input) return "absent";
  if (input->source.node < 0) return "undefined";
  const Op* source = flow.nodes[input->source.node].op;
  if (!input->value) return source ? name(*source) : "a block of its own";
  const std::string text = Spell(input->value->name());
  return origin ? absl::StrCat(text, source ? " from " + name(*source) : " as given") : text;
}

void Findings::Add(const Variable& in_a, const Variable& in_b, const Changes& changes) {
  if (!changes.empty()) llvm::append_range(variables[{&in_a, &in_b}], changes);
}

ProgramDiff Findings::List() const {
  ProgramDiff diff;
  std::vector<Difference>& entries = diff.differences;
  for (const auto& [pair, changes] : variables) {
    entries.push_back({Difference::kChanged, Difference::kVariable, DescribeVariable(*pair.first),
                       DescribeVariable(*pair.second), changes});
  }
  // An added op goes just before the op that follows it in B, and so after those that it replaces.
  const auto add_before = [&](int32_t end) {
    int32_t begin = end;
    while (begin > 0 && matching.in_a[begin - 1] < 0) --begin;
    for (int32_t node = begin; node < end; ++node) AddEntry(*this, Matching::kNone, node, entries);
  };
  for (int32_t node = 0; node < std::ssize(a.flow.nodes); ++node) {
    const int32_t partner = matching.in_b[node];
    if (partner >= 0) add_before(partner);
    if (partner < 0 || a.changes.contains(node)) {
      AddEntry(*this, node, partner, entries);
    } else {
      diff.same_ops += a.flow.nodes[node].kind == Node::kOp;
    }
  }
  add_before(static_cast<int32_t>(b.flow.nodes.size()));
  std::ranges::stable_sort(entries, {}, &Difference::subject);
  return diff;
}

}  // namespace oarlock::diff
