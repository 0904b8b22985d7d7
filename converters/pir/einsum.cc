// In Paddle 3's einsum an axis of length 1 broadcasts against another of the same label. Paddle
// 2.6's needs equal lengths, so an operand that may have such an axis is expanded first.
#include "absl/strings/str_split.h"
#include "converters/pir/composer.h"
#include "converters/pir/rules.h"
#include "ir/dims.h"
#include "llvm/ADT/STLExtras.h"

namespace oarlock::pir {
namespace {

using Name = Composer::Name;

struct Term {
  std::string_view labels;
  Name operand;
  Type type;
};

Name ExpandedAgainst(Composer& c, const Term& term, const Term& other) {
  Dims shape(term.labels.size(), kDynamic);  // To expand_v2, -1 keeps the length.
  Names lengths(shape.size());
  bool computed = false;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    const auto twin = static_cast<int>(other.labels.find(term.labels[axis]));
    if (twin < 0 || !MayEqual(term.type.dim(axis), 1) || other.type.dim(twin) == 1 ||
        (term.operand == other.operand && twin == axis))
      continue;
    shape[axis] = other.type.dim(twin);
    if (IsKnown(shape[axis])) continue;
    computed = true;
    lengths[axis] = c.Binary("elementwise_max", c.Lengths(term.operand, axis, axis + 1),
                             c.Lengths(other.operand, twin, twin + 1));
  }
  if (!computed) {
    const bool stays = std::ranges::none_of(shape, IsKnown);
    return stays ? term.operand : c.Unary("expand_v2", term.operand, {{"shape", shape}});
  }
  for (auto [length, dim] : llvm::zip(lengths, shape)) {
    if (length.empty()) length = c.Constant(static_cast<double>(dim), DType::kI32, {1});
  }
  return c.Expand(term.operand, c.Join(lengths));
}

}  // namespace

absl::Status FinishEinsum(Translation& op) {
  Names& operands = op.to.inputs["Operands"];
  const std::vector<std::string_view> labels =
      absl::StrSplit(op.from.attrs().String("equation"), absl::ByAnyChar(",-"));
  if (operands.size() != 2 || labels.size() != 3) return absl::OkStatus();
  std::vector<Term> terms;
  for (const auto& [term, operand] : llvm::zip(labels, operands)) {
    terms.push_back({term, operand, op.lowering.TypeOf(operand)});
    // Paddle 2.6 does broadcast the axes of "...".
    if (term.find('.') != term.npos || std::ssize(term) != terms.back().type.rank())
      return absl::OkStatus();
  }
  Composer composer(op.lowering, operands[0]);
  const Names& records = op.to.outputs["XShape"];
  for (size_t i = 0; i < 2; ++i) {
    operands[i] = ExpandedAgainst(composer, terms[i], terms[1 - i]);
    if (operands[i] != terms[i].operand && i < records.size())
      op.lowering.UnexpandedOf(records[i]) = terms[i].operand;
  }
  return absl::OkStatus();
}

absl::Status FinishEinsumGrad(Translation& op) {
  for (auto [record, gradient] :
       llvm::zip(op.to.inputs["x_shape"], op.to.outputs["Operands@GRAD"])) {
    const Name operand = op.lowering.UnexpandedOf(record);
    if (!op.lowering.IsVisible(operand)) continue;
    Composer composer(op.lowering, gradient);
    const Name expanded =
        composer.Fresh(Type::Unranked(TypeKind::kDense, composer.DTypeOf(operand)));
    op.after.push_back(SumLikeOp(expanded, operand));
    op.after.back().outputs["Y@GRAD"] = {std::exchange(gradient, expanded)};
  }
  return absl::OkStatus();
}

}  // namespace oarlock::pir
