// Builds ops for bodies, rules, conversions and gradients:
//
//   const Term scores = emitter.Call("matmul_v2", {q, k}, {{"trans_y", true}});
//   const Emitted top = emitter.Emit("top_k_v2", {{"X", {scores}}}, {{"k", 3}});
//   return top["Indices"];
//
// It infers types as it goes, and builds an op that is asked for twice only once. It raises
// (support/raise.h) for an op that breaks its shape rule, or has an unknown slot or attribute.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "ir/infer.h"
#include "ir/op_spec.h"
#include "support/raise.h"

namespace oarlock {

class Emitter;

// Raised where building has to wait until more is known, such as a rank or the elements of `axes`.
// It says nothing against the program.
template <typename... Parts>
[[gnu::cold]] absl::Status Undecided(const Parts&... parts) {
  return absl::UnavailableError(absl::StrCat(parts...));
}
inline bool IsUndecided(const absl::Status& status) { return absl::IsUnavailable(status); }

// A value, with the emitter that builds on it. False if absent; it then raises when it is used.
class Term {
 public:
  Term() = default;
  Term(Emitter& emitter, Value* value) : emitter_(&emitter), value_(value) {}

  explicit operator bool() const { return value_ != nullptr; }
  Value* get() const { return value_; }
  Emitter& emitter() const;

  Type type() const;
  DType dtype() const { return type().dtype(); }
  // These raise Undecided if the rank is unknown, and an error for an axis that does not exist.
  const Dims& dims() const;
  int rank() const { return static_cast<int>(dims().size()); }
  int Axis(int64_t axis) const;  // One that may count from the end, counted from the start.
  Dim dim(int64_t axis) const { return dims()[Axis(axis)]; }

 private:
  Emitter* emitter_ = nullptr;
  Value* value_ = nullptr;
};

using Terms = std::vector<Term>;
// By slot. Absent terms are left out.
using NamedTerms = std::vector<std::pair<Symbol, Terms>>;

// The results of an op that has been built.
class Emitted {
 public:
  Emitted(Emitter& emitter, Op& op) : emitter_(&emitter), op_(&op) {}

  Op& op() const { return *op_; }
  Term main() const;  // The first that is no by-product.
  Term operator[](std::string_view slot) const;
  Terms List(std::string_view slot) const;

 private:
  Emitter* emitter_;
  Op* op_;
};

class Emitter {
 public:
  // Puts an op into the graph, and gives a home to each result that has none.
  using Insert = std::function<Op&(OpSpec)>;

  // `known` tells the elements of operands, and learns those of results.
  Emitter(Graph& graph, Insert insert, KnownValues& known);
  // Adds ops at the end of a block that has no yield yet.
  Emitter(Block& block, KnownValues& known);
  Emitter(const Emitter&) = delete;
  Emitter& operator=(const Emitter&) = delete;
  ~Emitter();

  Term operator()(Value* value) { return {*this, value}; }
  Graph& graph() const { return *graph_; }
  const KnownValues& known() const { return *known_; }
  // Says what the one element of a size is, where the shape rules cannot see it.
  void Know(Term size, DimExpr value) { known_->Set(*size.get(), {}, {value.element()}); }

  // Adds the required results that the spec lacks, but for lists, whose length it cannot know.
  // `hints` are attributes that pass though the schema lacks them.
  Emitted Emit(OpSpec spec, const AttrList& hints = {});
  Emitted Emit(std::string_view type, const NamedTerms& operands, const AttrList& attrs = {});
  // Operands fill the schema's slots in order, and a list takes all that remain. Gives main().
  Term Call(std::string_view type, const Terms& operands, const AttrList& attrs = {});

 private:
  void Infer(Op& op);

  Graph* graph_;
  Insert insert_;
  KnownValues* known_;
  std::unordered_multimap<uint64_t, std::pair<OpSpec, Op*>> built_;  // By hash.
};

// Those of the attributes that an op of this type takes, for a body that hands its own on.
AttrList AttrsFor(std::string_view type, const OpView& op);

// What the variables of a new op's results are named after.
std::string StemOf(Symbol type);

}  // namespace oarlock
