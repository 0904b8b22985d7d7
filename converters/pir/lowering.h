// Lowering replaces one PIR op after the other. The new ops write the variables of its results, and
// its readers then read what those hold. A list of tensors is the result of a builtin.combine,
// which goes with its last reader.
#pragma once

#include <optional>

#include "converters/pir/graph_form.h"
#include "converters/pir/survey.h"
#include "converters/pir/terms.h"
#include "converters/pir/variable_writer.h"
#include "ir/rewrite/legalize.h"

namespace oarlock::pir {

inline constexpr std::string_view kNoCounterpart = "no counterpart is known";

using Variables = std::vector<Variable*>;

std::vector<OpSpec::Result> AsResults(const Variables& homes);

// A small tensor whose elements are known, so that it can become an attribute.
struct KnownConstant {
  AttrValue elements;
  const Op* op = nullptr;
};

// Through it, a forward `if` or `while` hands values to its gradient.
struct Stack {
  struct Pushed {
    Variable* variable;
    Variable* array = nullptr;  // What it held at each depth; null for a constant or an array.
  };
  const Op* creation;
  std::vector<std::vector<Pushed>> tuple;  // For each value, the members of its list.
};

// What the lowering of one op leaves for that of later ones.
struct Lowering {
  explicit Lowering(Rewriter& rewriter) : survey(rewriter.graph()), writer(rewriter) {}

  // One for a tensor, one for each member of a list, and none for an absent operand.
  Variables VariablesOf(const Value* operand);
  // The elements of all of them, if they are constants. Their ops go unless something reads them.
  std::optional<AttrValue> Fold(const Terms& terms);

  template <typename T>
  using ByVariable = llvm::DenseMap<const Variable*, T>;

  Survey survey;
  VariableWriter writer;
  ByVariable<const Op*> named_by;    // The op whose BoundName a variable has.
  ByVariable<Variable*> successors;  // The result of the op that overwrote it.
  ByVariable<KnownConstant> constants;
  ByVariable<Variable*> shape_records;  // The XShape that a reshaping op made of it.
  ByVariable<Variable*> unexpanded;     // By an einsum's XShape, the operand as it was given.
  ByVariable<Stack> stacks;             // By the variable that counts its depth.
  std::unordered_map<const Op*, OpSpec> set_values;  // What each has become.
};

// The op that is being replaced. Its operands are terms of the conversion's emitter.
class PirOp {
 public:
  PirOp(Lowering& lowering, Conversion& conversion);

  Term Read(Variable& variable) const { return emitter(&writer.Latest(variable)); }
  Terms Read(const Variables& variables) const;
  Terms List(size_t operand) const;
  Term operator[](size_t operand) const;  // False if it is absent.
  Variables AllOperands() const;          // With the members of lists in line.
  double Number(std::string_view attr, double fallback = 0) const;
  Dims Ints(std::string_view attr) const;
  // For each operand a letter: `T` a tensor or an array, `L` a list that is not empty, `?`
  // anything. A last `*` allows more. Raises if the operands are otherwise.
  void RequireOperands(std::string_view letters) const;

  // The variables of a result, for the caller to write. There are none for an absent one.
  Variables Define(size_t result);
  Variables DefineAll();
  // These do nothing for an absent result.
  void Give(size_t result, Term term) { GiveList(result, {term}); }
  void GiveList(size_t result, const Terms& terms);
  void Alias(size_t result, Variables variables);  // It is whatever these hold.
  // For an op in place: later readers of that operand must see its first result.
  void OverwriteOperand();
  // Hands the results to their readers, and erases the op.
  void Finish();

  Lowering& lowering;
  VariableWriter& writer;
  Emitter& emitter;
  Rewriter& rewriter;
  Op& from;

 private:
  std::vector<Variables> results_;
};

// For a PIR op that no one op of ProgramDesc's can replace. Where it has a Counterpart too, that is
// tried first.
struct Substitute {
  std::string_view ops;       // Separated by spaces.
  std::string_view operands;  // As for PirOp::RequireOperands.
  void (*build)(PirOp&);
};

std::span<const Substitute> TensorSubstitutes();
std::span<const Substitute> ArraySubstitutes();
std::span<const Substitute> PoolingSubstitutes();
std::span<const Substitute> TransformerSubstitutes();

// These raise the reason if they cannot lower the op.
void LowerByTable(PirOp& op);
void LowerControlFlow(PirOp& op);  // `if`, `while`, and the ops of their stacks.

// An `if` or a `while` whose regions fit its operands and results.
bool IsControlFlow(const Op& op);
// Puts the ops of a `pylayer`'s region in its place. Its gradient is a second such op.
bool InlineLayer(Conversion& conversion);

// Gives a lowered program what Paddle 2.6 needs and saves beyond its meaning, and infers its types.
void SetPaddleVersions(ProgramInfo& info);
absl::Status PutInPaddleForm(Rewriter& rewriter);

}  // namespace oarlock::pir
