// The types that the leaves of a cone are given, and what follows from them without computing.
#pragma once

#include <vector>

#include "verify/check/cone.h"
#include "verify/check/sizing.h"

namespace oarlock::check {

class Operands {
 public:
  // As they are in the program at these sizes.
  Operands(const Cone& cone, Sizing& sizing);
  // From the graph's types, where no sizing suits. What they leave open is `size` and `rank`.
  Operands(const Cone& cone, Dim size, int rank);

  const std::vector<Fact>& facts() const { return facts_; }  // One for each leaf.
  int64_t elements() const;

  struct Results {
    absl::StatusOr<Type> before;
    absl::StatusOr<Type> after;
  };
  // By the shape rules. An error also if a leaf has a type for which no values can be made.
  Results Infer() const;
  // With large dimensions made small, as far as the shape rules of both sides allow.
  Operands Cropped() const;

  // Equal for the same leaves at the same sizes.
  uint64_t Identity() const;
  // Equal for like rewrites, as those of two layers are: the same ops, attributes and small
  // constants, and the same dimensions equal or 1.
  uint64_t Likeness() const;

  std::string ToString() const;  // "x is f32[1,4] and y is f32[4]"

 private:
  const Cone* cone_;
  std::vector<Fact> facts_;
};

}  // namespace oarlock::check
