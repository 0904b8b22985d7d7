// An op as shape rules and kernels see it: attributes, types and known elements, but no graph.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "ir/attribute.h"
#include "ir/dims.h"
#include "ir/type.h"
#include "support/status.h"
#include "support/tensor.h"

namespace oarlock {

class Op;

// What is known of an op's operands and results, by position. This base knows the types in the
// graph; type inference and the executor know more.
class OpFacts {
 public:
  virtual ~OpFacts() = default;
  virtual Type OperandType(const Op& op, int operand) const;
  virtual Type ResultType(const Op& op, int result) const;
  virtual const Tensor* Data(const Op& op, int operand) const;
  virtual const Dims* Contents(const Op& op, int operand) const;

  static const OpFacts& FromGraph();
};

class OpView : public AttrReader {
 public:
  explicit OpView(const Op& op, const OpFacts& facts = OpFacts::FromGraph());

  std::string_view type() const;
  const Op& op() const { return *op_; }
  const OpFacts& facts() const { return *facts_; }

  // An absent operand or result (no such slot, a short one, @EMPTY@) has a type that is false.
  bool Has(std::string_view slot, int index = 0) const { return bool{Input(slot, index)}; }
  int InputCount(std::string_view slot) const;
  Type Input(std::string_view slot, int index = 0) const;
  std::vector<Type> Inputs(std::string_view slot) const;

  bool HasOutput(std::string_view slot, int index = 0) const;
  int OutputCount(std::string_view slot) const;
  Type Output(std::string_view slot, int index = 0) const;  // Not for shape rules, which set it.
  // What a result held before (Schema::Keeps).
  Type Kept(std::string_view slot, int index = 0) const;

  // The elements of a small operand, aligned, or null if they are not known. A kernel always gets
  // those of VAR attributes and of the slots that its schema names in SetupData.
  const Tensor* Data(std::string_view slot, int index = 0) const;
  // The same as integers, with a symbol for each unknown one. Nothing if even the count is unknown.
  std::optional<Dims> Contents(std::string_view slot, int index = 0) const;

  // An attribute that operands may override, as `shape` by the tensor Shape or by the list of
  // one-element tensors ShapeTensor. The first that is present counts: `tensor`, `list`, the
  // attribute as a VAR or VARS, its plain value. Pass "" for a slot that the op lacks.
  // Unknown elements are symbols; test them with IsSymbol, since -1 is an ordinary value here.
  std::optional<Dims> IntsFrom(std::string_view attr, std::string_view tensor = "",
                               std::string_view list = "") const;
  // The same for one number: nothing if it is unknown.
  std::optional<int64_t> IntFrom(std::string_view attr, std::string_view tensor = "") const;
  std::optional<double> FloatFrom(std::string_view attr, std::string_view tensor = "") const;

 protected:
  // Positions in the op, or -1.
  int OperandIndex(std::string_view slot, int index) const;
  int ResultIndex(std::string_view slot, int index) const;

  const Op* op_;
  const OpFacts* facts_;
};

// What a shape rule reads and writes. Before it runs, required operands and attributes are known to
// be present, attributes to convert to their declared kinds, and operands to be ranked tensors
// (dense, unless the schema has AnyKind). Ranks, dimensions and attribute values are for the rule
// to check; a kernel may rely on all that its rule checks.
class ShapeContext : public OpView {
 public:
  ShapeContext(const Op& op, const OpFacts& facts, std::vector<Type>& results, Dims& contents)
      : OpView(op, facts), results_(&results), contents_(&contents) {}

  // Does nothing for an absent result. Write kDynamic for what is unknown; if it stays unknown for
  // static operands, the kernel sizes that result (KernelArgs::Allocate).
  void Set(std::string_view slot, Type type) { Set(slot, 0, type); }
  void Set(std::string_view slot, int index, Type type);
  // The elements of an op's one small integer result, with symbols for unknown ones. This is how
  // `shape`, `slice` and `concat` tell a later `reshape2` that it keeps the batch dimension.
  void SetContents(Dims contents) { *contents_ = std::move(contents); }

 private:
  std::vector<Type>* results_;
  Dims* contents_;
};

}  // namespace oarlock
