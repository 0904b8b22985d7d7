// A tensor as its sizes and a function from positions to elements, found by opening bodies.
#pragma once

#include <memory>

#include "ir/body.h"
#include "llvm/ADT/DenseMap.h"
#include "verify/prove/scalars.h"

namespace oarlock::prove {

// A position along one axis. One that comes through a broadcast is `loose`: it may be anything if
// the axis has length 1. Most ops hand it on as it is, which keeps their forms alike.
struct Position {
  Index index;
  bool loose = false;
};
using Positions = std::vector<Position>;

struct Formula;
using FormulaRef = std::shared_ptr<const Formula>;

struct Formula {
  DType dtype;
  Indices dims;
  std::function<Scalar(const Positions&)> element;
  FormulaRef reshaped;  // What it is a reshape of, if anything.
};

class Meanings {
 public:
  explicit Meanings(Algebra& algebra) : algebra(algebra), sizes(algebra.sizes) {}

  // A length of the graph's types.
  Index LengthOf(Dim dim);
  // Tells that a length of the graph's types is that one.
  void Equate(Dim dim, const Index& length);

  void AddLeaf(const Value& value, const Tensor& constant = {});
  void Alias(const Value& value, const Value& other) { formulas_[&value] = Of(other); }
  // Its operands must have their formulas.
  void AddOp(const Op& op, const OpFacts& facts);
  FormulaRef Of(const Value& value) const;

  // For the primitives.
  Scalar At(const FormulaRef& x, const Positions& at);
  // What an op requires of its sizes. While `assumes` holds that is a fact, and afterwards a
  // demand.
  void Require(const Index& statement, std::string_view op);
  FormulaRef Known(const Tensor& constant);

  Algebra& algebra;
  Sizes& sizes;
  bool assumes = true;
  std::vector<std::pair<Index, std::string>> demands;  // Those that could not be shown, by op type.
  // The positions that a flat one stands for in some dimensions, by the ids of both, and back.
  std::map<std::vector<unsigned>, Indices> digits;
  std::map<std::vector<unsigned>, Indices> flats;

 private:
  FormulaRef OfLeaf(Leaf leaf);
  void Open(const Op& op, const OpFacts& facts, int depth);

  struct Remembered {
    FormulaRef formula;
    Positions at;
    Scalar element;
  };

  llvm::DenseMap<const Value*, FormulaRef> formulas_;
  std::vector<Expansion> bodies_;
  std::map<std::vector<uintptr_t>, Remembered> elements_;
  std::set<Dim> lengths_;
  int unknown_lengths_ = 0;
};

// The result of a primitive. `operands` are by position.
Formula PrimitiveFormula(Meanings& meanings, const OpView& op, std::vector<FormulaRef> operands);

}  // namespace oarlock::prove
