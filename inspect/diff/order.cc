#include "inspect/diff/order.h"

namespace oarlock::diff {
namespace {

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

std::map<std::string_view, Source> LastWrites(const Flow& flow) {
  std::map<std::string_view, Source> writes;
  for (int32_t node = 0; node < std::ssize(flow.nodes); ++node) {
    for (uint32_t i = flow.nodes[node].first_output; i < flow.nodes[node].last_output; ++i) {
      if (flow.outputs[i].is_last_write) writes[flow.outputs[i].value->name()] = {node, i};
    }
  }
  return writes;
}

}  // namespace

void CompareOrder(Findings& findings) {
  auto& [a, b, matching, variables] = findings;
  std::vector<int32_t> nodes;
  std::vector<int32_t> partners;
  for (int32_t node = 0; node < std::ssize(a.flow.nodes); ++node) {
    const int32_t partner = matching.in_b[node];
    if (partner < 0 || !a.flow.nodes[node].ordered || !b.flow.nodes[partner].ordered) continue;
    nodes.push_back(node);
    partners.push_back(partner);
  }
  // An op that is out of order has passed the nearest one before or after it that is in order.
  const std::vector<bool> kept = InOrder(partners);
  for (int i = 0, before = -1, after = 0; i < std::ssize(nodes); ++i) {
    while (after < std::ssize(nodes) && (after <= i || !kept[after])) ++after;
    if (kept[i]) {
      before = i;
      continue;
    }
    const bool earlier = before >= 0 && partners[before] > partners[i];
    const int other = earlier ? before : after;
    a.changes[nodes[i]].push_back({"order", "",
                                   (earlier ? "after " : "before ") + a.Describe(nodes[other]),
                                   (earlier ? "before " : "after ") + b.Describe(partners[other])});
  }
}

void CompareLastWrites(Findings& findings) {
  const auto& [a, b, matching, variables] = findings;
  std::map<std::string_view, Source> in_b = LastWrites(b.flow);
  for (const auto& [name, x] : LastWrites(a.flow)) {
    const Source y = in_b[name];
    if (y.node < 0 || matching.in_b[x.node] < 0 || matching.in_a[y.node] < 0 ||
        matching.Agree(a.flow, x, b.flow, y))
      continue;
    findings.Add(*a.flow.outputs[x.output].value->home(), *b.flow.outputs[y.output].value->home(),
                 {{"order", "last write", a.Describe(x.node), b.Describe(y.node)}});
  }
}

bool IsReordered(const Findings& findings) {
  int32_t latest = -1;
  for (size_t node = 0; node < findings.a.flow.nodes.size(); ++node) {
    const int32_t partner = findings.matching.in_b[node];
    const bool op = findings.a.flow.nodes[node].kind == Node::kOp;
    if (op && partner >= 0 && std::exchange(latest, partner) > partner) return true;
  }
  return false;
}

}  // namespace oarlock::diff
