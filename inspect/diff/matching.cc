// Pairs grow outwards from anchors, the best-supported first. Anchors are variables of one name and
// nodes with a fingerprint that occurs once in each program. Each new pair votes for the pairs of
// its neighbours, so a changed op is closed in on from above and from below. Each edge makes a
// bounded number of offers, which gives O(n log n).
#include "inspect/diff/matching.h"

#include <numeric>
#include <queue>

#include "inspect/diff/fingerprints.h"
#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/Hashing.h"
#include "llvm/ADT/SmallVector.h"

namespace oarlock::diff {
namespace {

// What speaks for a pair.
constexpr int kCertain = 1000;    // Equal in all, near and far.
constexpr int kOnlyCone = 12;     // The only two with that past, or that future.
constexpr int kOnlyEdge = 8;      // The only two at that edge of a pair.
constexpr int kOnlyNear = 6;      // The only two with those neighbours.
constexpr int kAcrossChange = 6;  // At an edge of a pair, but for an op that seems to have changed.
constexpr int kSameName = 5;      // Less than an edge, since temporaries may swap names.
constexpr int kSameLabel = 4;     // Type and attributes.
constexpr int kAcrossOp = 4;      // At an edge of a pair, but for one op between.
constexpr int kShared = 2;        // As the first three, but others have it too.
constexpr int kEnough = 8;        // With less, one was removed and the other added.
constexpr int kMostVotes = 24;    // So that many edges do not outweigh everything else.
constexpr size_t kAllPairs = 36;  // Larger groups are split by their fingerprints.

using Field = uint64_t Fingerprint::*;
constexpr Field kCounted[] = {&Fingerprint::whole, &Fingerprint::above, &Fingerprint::below,
                              &Fingerprint::near, &Fingerprint::name};

struct Member {
  uint64_t key;
  int32_t side;  // 0 for A.
  int32_t node;

  friend auto operator<=>(const Member&, const Member&) = default;
};
using Members = std::span<Member>;

// Visits the members of A and of B with each key, in the order of their programs.
void ForGroups(Members members, llvm::function_ref<void(Members, Members)> visit) {
  std::ranges::sort(members);
  for (size_t begin = 0, end = 0; begin < members.size(); begin = end) {
    size_t middle = begin;
    for (; end < members.size() && members[end].key == members[begin].key; ++end)
      middle += members[end].side == 0;
    visit(members.subspan(begin, middle - begin), members.subspan(middle, end - middle));
  }
}

struct Side {
  struct Reader {
    int32_t node;
    uint32_t input;
  };

  Side(const Flow& program, std::vector<int32_t>& partners)
      : flow(program),
        prints(Fingerprints(program)),
        partner(partners),
        unique(prints.size()),
        has_twin(prints.size()),
        surplus(prints.size()),
        first_reader(program.outputs.size() + 2),
        readers(program.inputs.size()) {
    partner.assign(prints.size(), Matching::kNone);
    for (const Input& input : flow.inputs) {
      if (input.source.node >= 0) ++first_reader[input.source.output + 2];
    }
    std::partial_sum(first_reader.begin(), first_reader.end(), first_reader.begin());
    for (int32_t node = 0; node < std::ssize(prints); ++node) {
      for (uint32_t i = flow.nodes[node].first_input; i < flow.nodes[node].last_input; ++i) {
        const Source source = flow.inputs[i].source;
        if (source.node >= 0) readers[first_reader[source.output + 1]++] = {node, i};
      }
    }
  }

  bool IsFree(int32_t node) const { return node >= 0 && partner[node] == Matching::kNone; }
  std::span<const Reader> ReadersOf(const Output& output) const {
    const size_t i = &output - flow.outputs.data();
    return std::span(readers).subspan(first_reader[i], first_reader[i + 1] - first_reader[i]);
  }
  bool IsRead(const Node& node) const {
    return first_reader[node.first_output] != first_reader[node.last_output];
  }

  const Flow& flow;
  const std::vector<Fingerprint> prints;
  std::vector<int32_t>& partner;
  std::vector<uint8_t> unique;  // A bit for each of kCounted: it occurs once in each program.
  std::vector<bool> has_twin;   // Its `whole` occurs as often in the other program.
  std::vector<bool> surplus;    // Its label is rarer in the other program.
  std::vector<uint32_t> first_reader;
  std::vector<Reader> readers;
};

class Matcher {
 public:
  Matcher(const Flow& a, const Flow& b) : a_(a, matching_.in_b), b_(b, matching_.in_a) {}

  Matching Run() {
    Anchor();
    Drain();
    // With fewer nodes free, more are the only ones at their edge.
    Revisit();
    for (const Field field : {&Fingerprint::whole, &Fingerprint::above, &Fingerprint::near}) {
      std::vector<Member> free = FreeNodes(field);
      ForGroups(free, [&](Members a, Members b) {
        OfferAlike(a, b, a.size() == 1 && b.size() == 1 ? kShared : 0);
      });
      Drain();
    }
    Revisit();
    return std::move(matching_);
  }

 private:
  struct Candidate {
    int score;
    int32_t a;
    int32_t b;

    friend bool operator<(const Candidate& x, const Candidate& y) {
      return std::tie(x.score, y.a, y.b) < std::tie(y.score, x.a, x.b);
    }
  };
  struct Votes {
    int sum = 0;
    bool from_reader = false;
  };

  Side& SideOf(const Member& member) { return member.side == 0 ? a_ : b_; }

  std::vector<Member> FreeNodes(Field field) {
    std::vector<Member> members;
    for (const Side* side : {&a_, &b_}) {
      for (int32_t node = 0; node < std::ssize(side->prints); ++node) {
        if (side->IsFree(node)) members.push_back({side->prints[node].*field, side == &b_, node});
      }
    }
    return members;
  }

  void Anchor() {
    std::vector<Member> members = FreeNodes(&Fingerprint::label);
    ForGroups(members, [&](Members a, Members b) {
      for (const Member& member : a.size() > b.size() ? a : b)
        SideOf(member).surplus[member.node] = a.size() != b.size();
      if (!a.empty() && !b.empty() && a_.flow.nodes[a[0].node].kind == Node::kVariable)
        Pair(a[0].node, b[0].node);
    });
    std::vector<std::pair<int32_t, int32_t>> anchors;
    for (size_t bit = 0; bit < std::size(kCounted); ++bit) {
      members = FreeNodes(kCounted[bit]);
      ForGroups(members, [&](Members a, Members b) {
        if (a.size() != b.size()) return;
        for (size_t i = 0; bit == 0 && i < a.size(); ++i)
          a_.has_twin[a[i].node] = b_.has_twin[b[i].node] = true;
        if (a.size() != 1) return;
        if (bit == 0) return Pair(a[0].node, b[0].node);
        a_.unique[a[0].node] |= 1 << bit;
        anchors.emplace_back(a[0].node, b[0].node);
      });
    }
    std::ranges::sort(anchors);
    anchors.erase(std::ranges::unique(anchors).begin(), anchors.end());
    for (const auto& [a, b] : anchors) Offer(a, b, 0);
    VoteAll();
  }

  void Pair(int32_t a, int32_t b) {
    a_.partner[a] = b;
    b_.partner[b] = a;
  }

  void VoteAll() {
    votes_.clear();
    for (int32_t a = 0; a < std::ssize(a_.partner); ++a) {
      if (!a_.IsFree(a)) Vote(a, a_.partner[a]);
    }
  }

  void Revisit() {
    VoteAll();
    Drain();
  }

  void Drain() {
    while (!queue_.empty()) {
      const auto [score, a, b] = queue_.top();
      queue_.pop();
      if (!a_.IsFree(a) || !b_.IsFree(b) || (score < 0 && !StandsInSamePlace(a, b))) continue;
      Pair(a, b);
      Vote(a, b);
    }
  }

  // Ops of two types are one changed op only if nothing else around them has changed.
  bool StandsInSamePlace(int32_t a, int32_t b) const {
    const Node& left = a_.flow.nodes[a];
    const Node& right = b_.flow.nodes[b];
    return (votes_.lookup({a, b}).from_reader || (!a_.IsRead(left) && !b_.IsRead(right))) &&
           std::ranges::equal(a_.flow.InputsOf(left), b_.flow.InputsOf(right),
                              [&](const Input& x, const Input& y) {
                                return matching_.Agree(a_.flow, x.source, b_.flow, y.source);
                              });
  }

  void Offer(int32_t a, int32_t b, int vote, bool from_reader = false) {
    if (!a_.IsFree(a) || !b_.IsFree(b)) return;
    const Node& left = a_.flow.nodes[a];
    const Node& right = b_.flow.nodes[b];
    const Fingerprint& x = a_.prints[a];
    const Fingerprint& y = b_.prints[b];
    if (left.kind != right.kind || (left.kind != Node::kOp && left.type != right.type)) return;
    if (x.whole != y.whole && (a_.has_twin[a] || b_.has_twin[b])) return;
    int score = 0;
    if (vote > 0) {
      Votes& votes = votes_[{a, b}];
      votes.from_reader |= from_reader;
      score = votes.sum = std::min(votes.sum + vote, kMostVotes);
    }
    if (left.type != right.type) return queue_.push({score - kCertain, a, b});
    const auto worth = [&](size_t bit, int if_unique) {
      if (x.*kCounted[bit] != y.*kCounted[bit]) return 0;
      return a_.unique[a] >> bit & 1 ? if_unique : kShared;
    };
    if (x.whole == y.whole) {
      score += kCertain + (x.name == y.name);
    } else {
      score += worth(1, kOnlyCone) + worth(2, kOnlyCone) + worth(3, kOnlyNear) +
               worth(4, kSameName) + (x.label == y.label ? kSameLabel : 0);
    }
    if (score >= kEnough) queue_.push({score, a, b});
  }

  void OfferAllPairs(Members a, Members b, int vote) {
    for (const Member& left : a) {
      for (const Member& right : b) Offer(left.node, right.node, vote);
    }
  }

  // Nothing but names and order tells these apart.
  void OfferAlike(Members a, Members b, int vote) {
    if (a.size() * b.size() <= kAllPairs) return OfferAllPairs(a, b, vote);
    for (size_t i = 0; i < std::min(a.size(), b.size()); ++i) Offer(a[i].node, b[i].node, vote);
  }

  void Vote(int32_t a, int32_t b) {
    const Node& left = a_.flow.nodes[a];
    const Node& right = b_.flow.nodes[b];
    ZipByPort(a_.flow.InputsOf(left), b_.flow.InputsOf(right), [&](const Input* x, const Input* y) {
      if (x && y) VoteForSources(x->source, y->source);
    });
    ZipByPort(a_.flow.OutputsOf(left), b_.flow.OutputsOf(right),
              [&](const Output* x, const Output* y) {
                if (x && y) VoteForReaders(*x, *y);
              });
  }

  void VoteForSources(Source x, Source y) {
    if (!a_.IsFree(x.node) || !b_.IsFree(y.node)) return;
    Offer(x.node, y.node, kOnlyEdge,
          a_.flow.outputs[x.output].port == b_.flow.outputs[y.output].port);
    if (a_.prints[x.node].label == b_.prints[y.node].label) return;
    // Look past them: one may have been put in between, or have become the other.
    const auto first_inputs = [](const Flow& flow, Source source) {
      const std::span<const Input> inputs = flow.InputsOf(flow.nodes[source.node]);
      return inputs.first(std::min<size_t>(inputs.size(), 3));
    };
    for (const Input& input : first_inputs(a_.flow, x)) Offer(input.source.node, y.node, kAcrossOp);
    for (const Input& input : first_inputs(b_.flow, y)) Offer(x.node, input.source.node, kAcrossOp);
    const int vote = a_.surplus[x.node] && b_.surplus[y.node] ? kAcrossChange : kShared;
    ZipByPort(first_inputs(a_.flow, x), first_inputs(b_.flow, y),
              [&](const Input* p, const Input* q) {
                if (p && q) Offer(p->source.node, q->source.node, vote);
              });
  }

  void VoteForReaders(const Output& x, const Output& y) {
    llvm::SmallVector<Member, 8> readers;
    const auto collect = [&](const Side& side, const Output& output) {
      for (const auto [node, input] : side.ReadersOf(output)) {
        if (!side.IsFree(node)) continue;
        const uint64_t key = llvm::hash_combine(side.flow.nodes[node].type.key(),
                                                side.flow.inputs[input].port.Hash());
        readers.push_back({key, &side == &b_, node});
      }
    };
    collect(a_, x);
    collect(b_, y);
    llvm::SmallVector<Member, 4> strays[2];  // Their type or their slot may have changed.
    ForGroups(readers, [&](Members a, Members b) {
      if (a.size() != b.size()) {
        strays[0].append(a.begin(), a.end());
        strays[1].append(b.begin(), b.end());
      }
      if (a.size() == 1 && b.size() == 1) return Offer(a[0].node, b[0].node, kOnlyEdge);
      if (!a.empty() && !b.empty()) VoteAmong({a.data(), a.size() + b.size()});
    });
    if (strays[0].size() * strays[1].size() <= kAllPairs)
      OfferAllPairs(strays[0], strays[1], kShared);
  }

  // Readers of one type at one slot.
  void VoteAmong(Members members) {
    std::vector<Member> rest(members.begin(), members.end());
    for (const Field field : {&Fingerprint::whole, &Fingerprint::below, &Fingerprint::above,
                              &Fingerprint::near, &Fingerprint::label}) {
      const bool whole = field == &Fingerprint::whole;
      if (!whole && rest.size() * rest.size() <= 4 * kAllPairs) break;
      for (Member& member : rest) member.key = SideOf(member).prints[member.node].*field;
      std::vector<Member> left;
      ForGroups(rest, [&](Members a, Members b) {
        if (a.size() == b.size())
          return OfferAlike(a, b, whole && a.size() == 1 ? kOnlyEdge : kShared);
        left.insert(left.end(), a.data(), a.data() + a.size() + b.size());
      });
      rest = std::move(left);
    }
    for (Member& member : rest) member.key = SideOf(member).prints[member.node].label;
    ForGroups(rest, [&](Members a, Members b) {
      if (a.size() == 1 && b.size() == 1) Offer(a[0].node, b[0].node, kShared);
    });
    for (Member& member : rest) member.key = 0;
    ForGroups(rest, [&](Members a, Members b) { OfferAlike(a, b, kShared); });
  }

  Matching matching_;
  Side a_;
  Side b_;
  std::priority_queue<Candidate> queue_;
  llvm::DenseMap<std::pair<int32_t, int32_t>, Votes> votes_;
};

}  // namespace

Matching Match(const Flow& a, const Flow& b) { return Matcher(a, b).Run(); }

}  // namespace oarlock::diff
