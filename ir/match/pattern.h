// Patterns over ops. They are plain data, built once and at run time:
//
//   Pattern x = m::Any();
//   Pattern swish = m::Op("elementwise_mul", {x, m::Op("sigmoid", {x})});
//
// A Pattern is a handle: used twice, it must match one value, and a Match is indexed with it. An op
// matches only if
// - its operands match, in either order if it is commutative, and it has no others;
// - its attributes are those given, and the rest at their defaults;
// - unless it is the root, nothing outside the match reads its results.
//
// Public, but for what is marked as internal.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "ir/graph.h"

namespace oarlock {

class Pattern {
 public:
  // Internal.
  struct Node;
  explicit Pattern(std::shared_ptr<Node> node) : node_(std::move(node)) {}
  const Node& node() const { return *node_; }

  // In a result: a value of the graph.
  Pattern(Value& value);  // NOLINT(google-explicit-constructor)

  // Another result of this op than its main one. A new op gets as many results in a list as are
  // asked for, or as its attribute `num` or `sections` says.
  Pattern Result(std::string_view slot, int index = 0) const;

  // These change the pattern and return it. The first five are for ops.
  Pattern Attr(std::string_view name, AttrValue value) const;  // Floats compare as f32.
  Pattern AnyAttrs(std::string_view names = "*") const;        // Separated by spaces.
  Pattern In(std::string_view slot, Pattern operand) const;
  Pattern AnyInputs() const;  // It may have further operands.
  Pattern Shared() const;     // Ops outside the match may read it.
  Pattern Rank(int rank) const;
  Pattern Shape(Dims dims) const;  // kDynamic matches any size.
  Pattern Element(DType dtype) const;
  // `wanted` completes "..., wanted " in a near miss.
  Pattern Where(std::string wanted, std::function<bool(const Value&)> condition) const;

 private:
  std::shared_ptr<Node> node_;
};

namespace m {

Pattern Any();
// The main result of an op of one of these types, which are separated by spaces. The operands fill
// the schema's slots in order; a slot that is a list takes all that remain.
Pattern Op(std::string_view types, std::vector<Pattern> operands = {});
// The first that matches.
Pattern Either(std::vector<Pattern> choices);

// Several roots, each of which shares a part with an earlier one; in a result, a value for each.
Pattern All(std::vector<Pattern> roots);

// A value whose elements are known (Rewriter::Constant).
Pattern Constant();
// A constant with one element.
Pattern Scalar();
// A scalar of this value. The tolerance is relative, and by default allows for rounding to f32.
Pattern Const(double value, double tolerance = 1e-7);
// In a result: these elements.
Pattern Const(Tensor tensor);

}  // namespace m

// The values that a pattern has matched. Asking for a part that took no share in it is a fault.
class Match {
 public:
  // Internal.
  struct Binding {
    const Pattern::Node* node;
    Value* value;
    Tensor constant;
  };
  Match(Op& root, std::span<const Binding> bindings, std::span<Value* const> results)
      : root_(&root), bindings_(bindings), results_(results) {}

  Op& root() const { return *root_; }
  Value& result() const { return *bindings_.front().value; }    // Of the root.
  std::span<Value* const> results() const { return results_; }  // Of each root, for m::All.
  Value* Find(const Pattern& pattern) const;  // Null in a choice that was not taken.
  Value& operator[](const Pattern& pattern) const { return *Get(pattern).value; }
  Op& op(const Pattern& pattern) const { return *Get(pattern).value->op(); }
  AttrReader attrs(const Pattern& pattern) const { return op(pattern).attrs(); }
  const Tensor& tensor(const Pattern& constant) const { return Get(constant).constant; }
  double scalar(const Pattern& scalar) const;

 private:
  const Binding& Get(const Pattern& pattern) const;

  Op* root_;
  std::span<const Binding> bindings_;
  std::span<Value* const> results_;
};

}  // namespace oarlock
