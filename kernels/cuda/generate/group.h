// A group is the chains that one kernel computes, as one graph of values. What a later chain reads
// from an earlier one stays in registers, or is computed again, so a softmax or a normalisation
// reads its rows and writes its results, and nothing else. All loads see memory as it was before.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "kernels/elementwise/chain.h"

namespace oarlock::cuda {

using elementwise::Place;

using Axes = uint64_t;  // A bit for each axis of a group. Those of length 1 have none.

struct Group {
  struct Node {
    enum Kind : uint8_t {
      kLoad,
      kConstant,
      kApply,
      kRound,   // To the element type of `place`, as if it had been stored there.
      kReduce,  // Along the axes that are not kept. Only a store or kRound may read it.
    };

    Kind kind;
    std::vector<int> arguments;  // Earlier nodes.
    Place place;
    std::string formula;
    double number = 1;  // The constant, or what a reduction is divided by.
    elementwise::Fold fold = elementwise::Fold::kSum;
    Axes varies = 0;
    int depth = 0;  // How many reductions come before it, one after the other.
  };
  struct Store {
    Place place;
    Axes varies;
    int node;
  };

  // The axes that make up the rows. The others make up the columns.
  Axes Kept() const;
  bool IsPerRow(Axes varies) const { return (varies & ~Kept()) == 0; }
  // How often the kernel goes through the columns. The last time, it stores what is not per row.
  int Passes() const;
  std::vector<bool> NeededNodes() const;

  DType dtype;
  Dims dims;
  std::optional<Axes> kept;  // Until a reduction decides it, every element is a row.
  std::vector<Node> nodes;
  std::vector<Store> stores;
};

// The chains run one after the other. If they are the `last` of their kernel, nothing else reads
// what they write to its workspace.
absl::StatusOr<std::vector<Group>> MakeGroups(std::span<const elementwise::Chain> chains, bool last,
                                              KernelSetup& setup);

// Whether the two could run in either order, or at once.
bool AreIndependent(const Group& a, const Group& b, const KernelSetup& setup);

}  // namespace oarlock::cuda
