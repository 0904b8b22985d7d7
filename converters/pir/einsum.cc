// In Paddle 3's einsum an axis of length 1 broadcasts against another of the same label. Paddle
// 2.6's needs equal lengths, so an operand that may have such an axis is expanded first.
#include "absl/strings/str_split.h"
#include "converters/pir/counterparts.h"
#include "llvm/ADT/STLExtras.h"

namespace oarlock::pir {
namespace {

Term ExpandedAgainst(Term x, std::string_view labels, Term other, std::string_view other_labels) {
  Dims shape(labels.size(), kDynamic);  // To expand_v2, -1 keeps the length.
  Terms lengths(shape.size());
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    const auto twin = static_cast<int>(other_labels.find(labels[axis]));
    if (twin < 0 || !MayEqual(x.dim(axis), 1) || other.dim(twin) == 1 ||
        (x.get() == other.get() && twin == axis))
      continue;
    shape[axis] = other.dim(twin);
    if (IsKnown(shape[axis])) continue;
    lengths[axis] =
        Call("elementwise_max", {Lengths(x, axis, axis + 1), Lengths(other, twin, twin + 1)});
  }
  if (std::ranges::none_of(lengths, &Term::get))
    return std::ranges::none_of(shape, IsKnown) ? x : Call("expand_v2", {x}, {{"shape", shape}});
  for (auto [length, dim] : llvm::zip(lengths, shape)) {
    if (!length) length = Constant(x.emitter(), static_cast<double>(dim), DType::kI32, {1});
  }
  return ExpandTo(x, Join(lengths));
}

}  // namespace

void AdjustEinsum(Translation& op) {
  const Terms given = op.Ins("Operands");
  const std::vector<std::string_view> labels =
      absl::StrSplit(op.pir.from.attrs().String("equation"), absl::ByAnyChar(",-"));
  if (given.size() != 2 || labels.size() != 3) return;
  for (const auto [own, x] : llvm::zip(labels, given)) {
    // Paddle 2.6 does broadcast the axes of "...".
    if (own.find('.') != own.npos || std::ssize(own) != x.type().rank()) return;
  }
  const Terms expanded = {ExpandedAgainst(given[0], labels[0], given[1], labels[1]),
                          ExpandedAgainst(given[1], labels[1], given[0], labels[0])};
  op.SetIn("Operands", expanded);
  for (const auto [record, before, after] : llvm::zip(op.Outs("XShape"), given, expanded)) {
    if (before.get() != after.get()) op.pir.lowering.unexpanded[record.home] = before.get()->home();
  }
}

void AdjustEinsumGrad(Translation& op) {
  for (auto [record, gradient] : llvm::zip(op.Ins("x_shape"), op.Outs("Operands@GRAD"))) {
    Variable* operand = op.pir.lowering.unexpanded.lookup(record.get()->home());
    if (!op.pir.writer.IsVisible(operand)) continue;
    op.ChangeResult(gradient, [x = op.pir.Read(*operand)](Term wide) { return SumLike(wide, x); });
  }
}

}  // namespace oarlock::pir
