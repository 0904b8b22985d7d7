// A minimum cut in this network, where the sink's side holds what the late part uses:
//
//   source -cost-> step -price * bytes-> item -unlimited-> its readers, and the sink if it is
//   needed
//
// To cut an edge of the first kind is to repeat the step, and one of the second to keep the item.
#include "passes/memory/schedule/cut.h"

#include <algorithm>
#include <cmath>

#include "ir/program.h"
#include "ir/schema.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SmallVector.h"
#include "passes/memory/schedule/lifetimes.h"

namespace oarlock::schedule {
namespace {

constexpr double kUnlimited = 1e30;

// Has no source: a node starts with the excess that its edge from there would bring.
class Network {
 public:
  explicit Network(size_t nodes) : excess_(nodes + 1), edges_of_(nodes + 1) {}

  int sink() const { return static_cast<int>(excess_.size()) - 1; }
  void Supply(int node, double amount) { excess_[node] += amount; }
  void Connect(int from, int to, double capacity) {
    edges_of_[from].push_back(static_cast<int>(edges_.size()));
    edges_.push_back({to, capacity});
    edges_of_[to].push_back(static_cast<int>(edges_.size()));
    edges_.push_back({from, 0});
  }

  // Pushes the excess towards the sink in waves, until what is left has no way there. Gives each
  // node's distance from the sink, which is negative on the other side of the cut.
  std::vector<int> Saturate() {
    for (;;) {
      std::vector<int> distance(excess_.size(), -1);
      std::vector<int> nearest = {sink()};
      distance[sink()] = 0;
      for (size_t next = 0; next < nearest.size(); ++next) {
        for (const int edge : edges_of_[nearest[next]]) {
          const int from = edges_[edge].to;
          if (edges_[edge ^ 1].room == 0 || distance[from] >= 0) continue;
          distance[from] = distance[nearest[next]] + 1;
          nearest.push_back(from);
        }
      }
      bool moved = false;
      for (const int node : llvm::reverse(llvm::drop_begin(nearest))) {
        for (const int edge : edges_of_[node]) {
          const auto [to, room] = edges_[edge];
          const double amount = std::min(excess_[node], room);
          if (amount == 0 || distance[to] != distance[node] - 1) continue;
          excess_[node] -= amount;
          edges_[edge].room -= amount;
          excess_[to] += amount;
          edges_[edge ^ 1].room += amount;
          moved = true;
        }
      }
      if (!moved) return distance;
    }
  }

 private:
  struct Edge {
    int to;
    double room;
  };

  std::vector<double> excess_;
  std::vector<Edge> edges_;  // Each beside its reverse.
  std::vector<llvm::SmallVector<int, 4>> edges_of_;
};

// How many multiply-adds go into an element of the op's result; 0 if it is no product.
int64_t DepthOf(const Op& op) {
  for (const Use& filter : InputsFor(op, SlotRole::kFilter)) {
    const Type type = filter.get() ? filter.get()->type() : Type();
    if (type.size() > 0 && type.rank() > 0) return type.size() / type.dim(0);
  }
  if (!op.schema()->HasTrait(Trait::kMatrixProduct)) return 0;
  if (const Value* values = op.Input("V"); values && values->type().rank() > 1)
    return 2 * std::max<Dim>(values->type().dim(op.attrs().Bool("heads_inner") ? 1 : -2), 0);
  const Value* left = op.Input(op.schema()->inputs.front().name.str());
  return left && left->type().rank() > 0 ? std::max<Dim>(left->type().dim(-1), 0) : 0;
}

}  // namespace

// A core does some eight multiply-adds in the time that it moves a byte.
double CostOf(const Op& op) {
  if (!op.schema() || op.schema()->view) return 0;
  double cost = 0;
  for (const Use& use : op.operands()) {
    if (use.get()) cost += static_cast<double>(BytesOf(use.get()->type()));
  }
  const double per_byte = 1 + static_cast<double>(DepthOf(op)) / 8 / sizeof(float);
  for (const Value& result : op.results())
    cost += per_byte * static_cast<double>(BytesOf(result.type()));
  return cost;
}

std::vector<bool> CheapestToKeep(const CutProblem& problem, double price) {
  const auto first_step = static_cast<int>(problem.items.size());
  Network network(problem.items.size() + problem.steps.size());
  for (const auto& [node, item] : llvm::enumerate(problem.items)) {
    const int at = static_cast<int>(node);
    // Whole numbers add up exactly.
    const double keeping = item.bytes ? std::ceil(price * *item.bytes) : kUnlimited / 1e9;
    item.step < 0 ? network.Supply(at, keeping)
                  : network.Connect(first_step + item.step, at, keeping);
    if (item.needed) network.Connect(at, network.sink(), kUnlimited);
  }
  for (const auto& [index, step] : llvm::enumerate(problem.steps)) {
    const int at = first_step + static_cast<int>(index);
    network.Supply(at, std::ceil(step.cost));
    for (const int item : step.reads) network.Connect(item, at, kUnlimited);
  }
  const std::vector<int> distance = network.Saturate();
  std::vector<bool> kept(problem.items.size());
  for (const auto& [node, item] : llvm::enumerate(problem.items))
    kept[node] = distance[node] >= 0 && (item.step < 0 || distance[first_step + item.step] < 0);
  return kept;
}

}  // namespace oarlock::schedule
