#include "kernels/codegen/schedule.h"

#include <algorithm>
#include <climits>
#include <map>

#include "llvm/ADT/STLExtras.h"

namespace oarlock::codegen {
namespace {

constexpr int64_t kSpareShare = 8;  // Small temporaries may keep this part of the largest tensor.

bool IsChained(const Node& node) {
  return node.kind == Node::kFormula || node.kind == Node::kReduce;
}

class Scheduler {
 public:
  Scheduler(const Dataflow& flow, KernelSetup& setup)
      : flow_(flow),
        nodes_(flow.nodes),
        setup_(setup),
        out_{nodes_, {}, std::vector<int>(nodes_.size(), -1), std::vector<Place>(nodes_.size())},
        last_read_(nodes_.size(), -1) {}

  Schedule Run(const std::vector<bool>& needed, size_t longest) && {
    // Tables go first, so that they end no chain.
    std::vector<bool> in_memory(nodes_.size());
    for (const auto& [position, node] : flow_.results) in_memory[node] = true;
    for (int i = std::ssize(nodes_) - 1; i >= 0; --i) {
      if (!needed[i]) continue;
      for (const Ref& input : nodes_[i].inputs) {
        if (input.node >= 0 && !(IsChained(nodes_[i]) && nodes_[input.node].number))
          in_memory[input.node] = true;
      }
      if (nodes_[i].kind == Node::kTable && in_memory[i]) Join(NewStage(), i);
    }
    for (int i = 0; i < std::ssize(nodes_); ++i) {
      const Node& node = nodes_[i];
      if (!needed[i] || node.kind == Node::kTable) continue;
      if (node.kind == Node::kOperand) {
        out_.places[i] = Operand{node.position, node.type};
      } else if (node.kind == Node::kCallResult) {
        Join(out_.stage_of[i - 1], i);
      } else {
        Join(IsChained(node) ? ChainFor(node, longest) : NewStage(), i);
      }
    }
    for (const auto& [position, node] : flow_.results) PlaceResult(position, node);
    PlaceTemporaries();
    return std::move(out_);
  }

 private:
  int NewStage(DType computes_in = DType::kUnknown) {
    out_.stages.push_back({{}, computes_in});
    return static_cast<int>(out_.stages.size()) - 1;
  }

  void Join(int stage, int node) {
    out_.stages[stage].nodes.push_back(node);
    out_.stage_of[node] = stage;
    for (const Ref& input : nodes_[node].inputs) {
      if (input.node >= 0 && !out_.IsInChain(input, stage))
        last_read_[input.node] = std::max(last_read_[input.node], stage);
    }
  }

  // The latest chain over the same shape that has the node's inputs, or else a new one.
  int ChainFor(const Node& node, size_t longest) {
    for (int i = std::ssize(out_.stages) - 1; i >= 0; --i) {
      const auto is_late = [&](const Ref& input) {
        return out_.stage_of[input.node] >= i && !out_.IsInChain(input, i);
      };
      if (std::ranges::any_of(node.inputs, is_late)) break;
      const Stage& stage = out_.stages[i];
      if (stage.computes_in != DType::kUnknown && stage.nodes.size() < longest &&
          (node.computes_in == DType::kUnknown || node.computes_in == stage.computes_in) &&
          nodes_[stage.nodes[0]].inputs[0].at.dims == node.inputs[0].at.dims)
        return i;
    }
    return NewStage(node.computes_in == DType::kUnknown ? DType::kF32 : node.computes_in);
  }

  // Whether writing the node's tensor over an operand of its size would spoil a read of that. A
  // chain, and a plain copy, may write each element where they have read it.
  bool Spoils(int node, int operand) const {
    const int stage = out_.stage_of[node];
    if (operand < 0 || last_read_[operand] < stage || nodes_[operand].kind != Node::kOperand ||
        nodes_[operand].type.byte_size() != nodes_[node].type.byte_size())
      return false;
    return last_read_[operand] > stage ||
           std::ranges::any_of(out_.stages[stage].nodes, [&](int member) {
             const Node& reader = nodes_[member];
             const bool in_step =
                 IsChained(reader) || (reader.kind == Node::kCopy && reader.inputs.size() == 1);
             return std::ranges::any_of(reader.inputs, [&](const Ref& input) {
               return input.node == operand &&
                      !(in_step && input.IsRun() && input.type.size() == nodes_[node].type.size());
             });
           });
  }

  bool MustHoldBack(const Value& result, int node) const {
    const Op& op = setup_.op();
    const Slot& slot = op.SlotOf(result);
    if (HasTrait(op, Trait::kFusion))
      return std::ranges::any_of(flow_.operands,
                                 [&](int operand) { return Spoils(node, operand); });
    for (const SlotPair& pair : op.schema()->in_place) {
      const std::span<Use> uses = op.Inputs(pair.input.str());
      const size_t index = result.index() - slot.begin;
      if (pair.output == slot.name && index < uses.size() &&
          Spoils(node, flow_.operands[uses[index].index()]))
        return true;
    }
    // The bytes that a view or a part shares are right already, so it does no harm to write each
    // element once. Padding writes some twice, and a kernel may do anything.
    const auto shares = [&](const std::optional<SlotPair>& pair) {
      return pair && pair->output == slot.name;
    };
    int64_t written = 0;
    for (const Selection& target : nodes_[node].targets) written += target.size();
    return (shares(op.schema()->view) || shares(op.schema()->parts)) &&
           (nodes_[node].kind == Node::kCallResult || written > nodes_[node].type.size());
  }

  void PlaceResult(int position, int node) {
    const Place place = Result{position, nodes_[node].type};
    if (!MustHoldBack(setup_.op().results()[position], node)) {
      out_.places[node] = place;
      return;
    }
    last_read_[node] = static_cast<int>(out_.stages.size());
    held_back_.emplace_back(node, place);
  }

  // Each takes the first gap that is free from its stage to that of its last read.
  void PlaceTemporaries() {
    std::map<int64_t, std::pair<int64_t, int>> taken;  // By offset: the end, and the last stage.
    int64_t total = 0;
    int64_t spare = 0;
    for (const Node& node : nodes_)
      spare = std::max(spare, node.type ? node.type.byte_size() / kSpareShare : 0);
    for (int stage = 0; stage < std::ssize(out_.stages); ++stage) {
      std::erase_if(taken, [&](const auto& entry) { return entry.second.second < stage; });
      for (int node : out_.stages[stage].nodes) {
        const Type type = nodes_[node].type;
        Place& place = out_.places[node];
        if (place || !type || (IsChained(nodes_[node]) && last_read_[node] < 0)) continue;
        const int64_t bytes = (type.byte_size() + kAlignment - 1) / kAlignment * kAlignment;
        place = Operand{0, type};
        place.kind = Place::Kind::kWorkspace;
        for (const auto& [offset, rest] : taken) {
          if (place.position + bytes <= offset) break;
          place.position = rest.first;
        }
        // Small ones keep their places, so that a back end can compute later ones from them again.
        const bool stays = bytes <= spare;
        spare -= stays ? bytes : 0;
        const int last = stays ? INT_MAX : last_read_[node];
        if (bytes > 0) taken[place.position] = {place.position + bytes, last};
        total = std::max(total, place.position + bytes);
        Require(total <= kMaxTensorBytes, "its temporaries are past the limit on size");
      }
    }
    const int64_t start = setup_.ReserveWorkspace(total);
    for (Place& place : out_.places)
      place.position += place.kind == Place::Kind::kWorkspace ? start : 0;
    for (const auto& [node, result] : held_back_)
      out_.held_back.emplace_back(out_.places[node], result);
  }

  const Dataflow& flow_;
  const std::vector<Node>& nodes_;
  KernelSetup& setup_;
  Schedule out_;
  std::vector<int> last_read_;  // By node: the last stage that reads it from memory.
  std::vector<std::pair<int, Place>> held_back_;
};

}  // namespace

// A value of a narrower type than the chain's is rounded, or wraps, only as it is written.
bool Schedule::IsInChain(const Ref& input, int stage) const {
  const Node& node = nodes[input.node];
  return stage_of[input.node] == stage && node.kind == Node::kFormula && input.type == node.type &&
         input.IsRun() &&
         (node.type.dtype() == DType::kBool || node.type.dtype() == stages[stage].computes_in);
}

std::vector<bool> NeededNodes(const Dataflow& flow) {
  const std::vector<Node>& nodes = flow.nodes;
  std::vector<bool> needed(nodes.size());
  for (const auto& [position, node] : flow.results) needed[node] = true;
  for (size_t i = nodes.size(); i-- > 0;) {
    if (!needed[i] && nodes[i].kind != Node::kNoZeros) continue;
    needed[i] = true;
    if (nodes[i].kind == Node::kCallResult) needed[i - 1] = true;
    for (const Ref& input : nodes[i].inputs) {
      if (input.node >= 0) needed[input.node] = true;
    }
  }
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (nodes[i].kind == Node::kCallResult) needed[i] = needed[i - 1];
  }
  return needed;
}

Schedule MakeSchedule(const Dataflow& flow, const std::vector<bool>& needed, size_t longest,
                      KernelSetup& setup) {
  return Scheduler(flow, setup).Run(needed, longest);
}

}  // namespace oarlock::codegen
