#include "ir/dims/node.h"

#include <algorithm>
#include <deque>

#include "absl/container/flat_hash_map.h"
#include "support/fork_safe_mutex.h"

namespace oarlock {
namespace dims {
namespace {

// The ids of symbols: unknown lengths, then signed unknowns, then the nodes of the table.
constexpr uint32_t kFirstSigned = 1U << 30;
constexpr uint32_t kFirstNode = 1U << 31;

struct Table {
  std::deque<Node> nodes;
  absl::flat_hash_map<std::vector<int64_t>, uint32_t> ids;
};

Table& TheTable() {
  static Table& table = *new Table;
  return table;
}

}  // namespace

const Node& NodeOf(Dim symbol) {
  static const auto& unknowns = *new std::array<Node, 2>{{{Node::kLength}, {Node::kSigned}}};
  const uint32_t id = SymbolId(symbol);
  if (id < kFirstNode) return unknowns[id / kFirstSigned];
  const std::scoped_lock lock(ForkSafeMutex<Table>());
  // A file may hold any number where a dimension belongs.
  return id - kFirstNode < TheTable().nodes.size() ? TheTable().nodes[id - kFirstNode]
                                                   : unknowns[1];
}

const Node* NodeOf(DimExpr expr, Node::Kind kind) {
  if (expr.is_number() || expr.is_unknown()) return nullptr;
  const Node& node = NodeOf(expr.element());
  return node.kind == kind ? &node : nullptr;
}

DimExpr Intern(Node node) {
  std::vector<int64_t> key = {node.kind, reinterpret_cast<int64_t>(node.name.key())};
  const auto add = [&](const Dims& parts) {
    for (Dim part : parts) {
      key.push_back(part);
      node.size += IsSymbol(part) ? NodeOf(part).size : 1;
      node.last_unknown = std::max(node.last_unknown, LastUnknown(OfElement(part)));
    }
  };
  add(node.operands);
  for (const Monomial& term : node.terms) {
    key.push_back(term.coefficient);
    ++node.size;
    add(term.factors);
  }
  if (node.size > kMaxExprSize) return DimExpr::Unknown();
  const std::scoped_lock lock(ForkSafeMutex<Table>());
  Table& table = TheTable();
  const auto [entry, added] = table.ids.try_emplace(std::move(key), table.nodes.size());
  if (added) table.nodes.push_back(std::move(node));
  return OfElement(SymbolDim(kFirstNode + entry->second));
}

Polynomial TermsOf(DimExpr expr) {
  if (expr.is_number()) return {{expr.element(), {}}};
  const Node* sum = NodeOf(expr, Node::kSum);
  return sum ? sum->terms : Polynomial{{1, {expr.element()}}};
}

DimExpr SumOf(Polynomial terms) {
  // No size is as large, and the sum of all terms still fits.
  constexpr int64_t kMaxCoefficient = int64_t{1} << 48;
  std::ranges::sort(terms, {}, &Monomial::factors);
  Node sum{Node::kSum};
  for (Monomial& term : terms) {
    if (term.coefficient > kMaxCoefficient || term.coefficient < -kMaxCoefficient)
      return DimExpr::Unknown();
    if (!sum.terms.empty() && sum.terms.back().factors == term.factors) {
      sum.terms.back().coefficient += term.coefficient;
    } else {
      sum.terms.push_back(std::move(term));
    }
  }
  std::erase_if(sum.terms, [](const Monomial& term) { return term.coefficient == 0; });
  if (sum.terms.empty()) return 0;
  const auto& [coefficient, factors] = sum.terms.back();
  if (factors.empty()) return OfElement(coefficient);
  if (sum.terms.size() == 1 && coefficient == 1 && factors.size() == 1)
    return OfElement(factors[0]);
  return Intern(std::move(sum));
}

int64_t ConstantOf(DimExpr expr) {
  if (expr.is_number()) return expr.element();
  const Node* sum = NodeOf(expr, Node::kSum);
  return sum && sum->terms[0].factors.empty() ? sum->terms[0].coefficient : 0;
}

}  // namespace dims

DimExpr DimExpr::Named(Symbol name) { return dims::Intern({dims::Node::kName, name}); }

Symbol DimExpr::name() const { return is_number() ? Symbol() : dims::NodeOf(element_).name; }

DimExpr SignedUnknown(Dim symbol) { return OfElement(symbol + dims::kFirstSigned); }

uint32_t LastUnknown(DimExpr expr) {
  if (expr.is_number()) return 0;
  const uint32_t id = SymbolId(expr.element());
  return id < dims::kFirstNode ? id % dims::kFirstSigned
                               : dims::NodeOf(expr.element()).last_unknown;
}

bool FollowsFromNames(DimExpr expr) { return !expr.is_unknown() && LastUnknown(expr) == 0; }

}  // namespace oarlock
