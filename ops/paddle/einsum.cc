#include "ops/paddle/einsum.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "ops/paddle/tensor_rules.h"

namespace oarlock::tensor_ops {
namespace {

constexpr std::string_view kEllipsis = "...";

absl::StatusOr<Labels> ReadLabels(std::string_view text, int64_t hidden) {
  Labels labels;
  while (!text.empty()) {
    if (absl::ConsumePrefix(&text, kEllipsis)) {
      for (; hidden > 0; --hidden) labels.push_back(static_cast<int>(-hidden));
      continue;
    }
    OARLOCK_REQUIRE(absl::ascii_isalpha(text[0]), "the equation has a label that is no letter");
    labels.push_back(static_cast<unsigned char>(text[0]));
    text.remove_prefix(1);
  }
  return labels;
}

absl::StatusOr<Type> ResultOf(const OpView& op, std::string_view slot) {
  OARLOCK_ASSIGN_OR_RETURN(const Equation equation, ReadEquation(op, slot));
  Dims dims;
  for (const int label : equation.result) dims.push_back(equation.lengths.at(label));
  OARLOCK_REQUIRE(dims.size() <= kMaxRank, "the result has more than ", kMaxRank, " dimensions");
  return op.Input(slot).WithDims(dims);
}

// The gradient finds the operands themselves in InnerCache.
absl::Status InferEinsum(ShapeContext& op) {
  OARLOCK_ASSIGN_OR_RETURN(const Type out, ResultOf(op, "Operands"));
  op.Set("Out", out);
  for (int i = 0; i < op.InputCount("Operands"); ++i) {
    op.Set("InnerCache", i, op.Input("Operands", i));
    op.Set("XShape", i, out.WithDims({0}));
  }
  return absl::OkStatus();
}

absl::Status InferEinsumGrad(ShapeContext& op) {
  OARLOCK_ASSIGN_OR_RETURN(const Type out, ResultOf(op, "InnerCache"));
  for (int i = 0; i < op.InputCount("InnerCache"); ++i)
    op.Set("Operands@GRAD", i, op.Input("InnerCache", i));
  return RequireType(op, "Out@GRAD", out.dtype(), out.dims());
}

}  // namespace

absl::StatusOr<Equation> ReadEquation(const OpView& op, std::string_view slot) {
  OARLOCK_ASSIGN_OR_RETURN(const std::vector<Type> types, UniformInputs(op, slot));
  const std::vector<std::string_view> sides = absl::StrSplit(op.String("equation"), "->");
  const std::vector<std::string_view> terms = absl::StrSplit(sides[0], ',');
  OARLOCK_REQUIRE(sides.size() == 2 && terms.size() == types.size() && types.size() <= 2,
                  "the equation must have '->', and a term for each of one or two operands");
  Equation equation;
  int64_t widest = 0;
  for (size_t i = 0; i < types.size(); ++i) {
    const int64_t hidden = types[i].rank() - std::ranges::count_if(terms[i], absl::ascii_isalpha);
    OARLOCK_ASSIGN_OR_RETURN(const Labels labels, ReadLabels(terms[i], hidden));
    OARLOCK_REQUIRE(labels.size() == types[i].rank(), "the term ", terms[i], " does not fit ",
                    types[i]);
    for (int axis = 0; axis < types[i].rank(); ++axis) {
      Dim& length = equation.lengths.try_emplace(labels[axis], 1).first->second;
      OARLOCK_ASSIGN_OR_RETURN(const Dims wider, Broadcast({length}, {types[i].dim(axis)}));
      length = wider[0];
    }
    equation.operands.push_back(labels);
    widest = std::max(widest, hidden);
  }
  OARLOCK_ASSIGN_OR_RETURN(equation.result, ReadLabels(sides[1], widest));
  for (const int label : equation.result) {
    OARLOCK_REQUIRE(
        equation.lengths.contains(label) && std::ranges::count(equation.result, label) == 1,
        "the result's labels must differ, and be those of operands");
  }
  return equation;
}

OARLOCK_SCHEMAS {
  Define("einsum")
      .In("Operands*")
      .Out("Out InnerCache* XShape*")
      .Auxiliary("InnerCache XShape")
      .RequiredAttr("equation", AttrKind::kString)
      .Infer(InferEinsum)
      .Differentiable();
  DefineWithAttrsOf("einsum_grad", "einsum")
      .In("x_shape* InnerCache* Out@GRAD")
      .Out("Operands@GRAD*")
      .ShapeOnly("x_shape")
      .Infer(InferEinsumGrad);
}

}  // namespace oarlock::tensor_ops
