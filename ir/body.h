// A body says what an op means by building it from primitives or other ops. It may look at
// attributes, element types and ranks, but not at sizes that are open. ops/prim/prim.h has the
// functions with which bodies are written.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "ir/emitter.h"
#include "ir/schema.h"

namespace oarlock {

// An op, with a term for each operand. Naming a slot that its schema lacks is an error.
class OpTerms : public OpView {
 public:
  OpTerms(const Op& op, const OpFacts& facts, Emitter& emitter, std::vector<Value*> operands)
      : OpView(op, facts), emitter_(&emitter), operands_(std::move(operands)) {}

  Emitter& emitter() const { return *emitter_; }
  operator Emitter&() const { return *emitter_; }  // NOLINT(google-explicit-constructor)
  Term Call(std::string_view type, const Terms& operands, const AttrList& attrs = {}) const {
    return emitter_->Call(type, operands, attrs);
  }

  Term In(std::string_view slot, int index = 0) const;  // False if absent.
  Terms Ins(std::string_view slot) const;
  Term operand(int position) const { return {*emitter_, operands_[position]}; }

 private:
  Emitter* emitter_;
  std::vector<Value*> operands_;
};

class BodyContext : public OpTerms {
 public:
  BodyContext(const Op& op, const OpFacts& facts, Emitter& emitter, std::vector<Value*> operands)
      : OpTerms(op, facts, emitter, std::move(operands)), results_(op.results().size()) {}

  // Does nothing for an absent result. What no result needs is dropped.
  void Set(std::string_view slot, Term term) { Set(slot, 0, term); }
  void Set(std::string_view slot, int index, Term term);
  void SetAll(std::string_view slot, const Terms& terms);

  const std::vector<Value*>& results() const { return results_; }

 private:
  std::vector<Value*> results_;
};

// What a gradient rule reads and writes: it gives each operand its share of the results' gradients.
class GradientContext : public OpTerms {
 public:
  GradientContext(const Op& op, Emitter& emitter, Terms result_gradients);

  Term Out(std::string_view slot = "Out", int index = 0) const;
  Term Gradient(std::string_view slot = "Out", int index = 0) const;  // False if it is all zeros.
  void Give(std::string_view slot, Term gradient) { Give(slot, 0, gradient); }
  void Give(std::string_view slot, int index, Term gradient);

  const Terms& given() const { return given_; }  // By position.

 private:
  Terms result_gradients_;
  Terms given_;
};

// The body of one op, for its attributes and the types of its operands, as a graph of its own. The
// top block has an argument for each operand, and no op that the results do not need.
struct Expansion {
  std::unique_ptr<Graph> graph;
  KnownValues known;
  std::vector<Value*> operands;  // By position in the op; null if absent.
  std::vector<Value*> results;   // The same; also null if the body gives none.
  uint32_t last_outer_symbol;    // Later symbols mean nothing outside.
};

// With `body`, or else that of the op's schema. Operands must be dense tensors. The status is
// Undecided if the body needs to know more.
absl::StatusOr<Expansion> Expand(const Op& op, const OpFacts& facts, const BodyRule& body = {});

// The same for floats that are at least as wide as `least`, which is f32 or f64. Its arguments and
// results then have the wide types. An op with Trait::kRoundsAsStored keeps its own.
absl::StatusOr<Expansion> ExpandWidened(const Op& op, const OpFacts& facts, DType least);

// What may take the op's place in a program. An op on 16-bit floats computes in f32 and rounds its
// results once, so a body with several steps that round is put between conversions.
absl::StatusOr<Expansion> ExpandForProgram(const Op& op, const OpFacts& facts);

// Builds a copy of it on other operands, and returns the results. Both are by position.
Terms Inline(const Expansion& expansion, Emitter& emitter, std::span<Value* const> operands);

// The shape rule of an op that has only a body.
absl::Status InferFromBody(ShapeContext& op);

}  // namespace oarlock
