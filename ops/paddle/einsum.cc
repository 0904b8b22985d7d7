// An einsum is a batched matrix product between rearrangements.
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "llvm/ADT/STLExtras.h"
#include "ops/prim/prim.h"

namespace oarlock {
namespace {

// A label for each axis: its letter, or for the axes of an ellipsis -1, -2 and so on from the last.
using Labels = std::vector<int>;

Labels ReadLabels(std::string_view text, int64_t hidden) {
  Labels labels;
  while (!text.empty()) {
    if (absl::ConsumePrefix(&text, "...")) {
      for (; hidden > 0; --hidden) labels.push_back(static_cast<int>(-hidden));
      continue;
    }
    Require(absl::ascii_isalpha(text[0]), "the equation has a label that is no letter");
    labels.push_back(static_cast<unsigned char>(text[0]));
    text.remove_prefix(1);
  }
  return labels;
}

struct Factor {
  bool Has(int label) const { return llvm::is_contained(labels, label); }
  int Axis(int label) const { return static_cast<int>(llvm::find(labels, label) - labels.begin()); }

  // Where a label repeats, only the diagonal counts.
  void TakeDiagonals() {
    for (int axis = term.rank() - 1; axis > 0; --axis) {
      const int first = Axis(labels[axis]);
      if (first == axis) continue;
      const Term index = Iota(term.emitter(), {Length(term, axis)});
      term = Gather(MoveAxis(term, axis, first + 1), {index, index}, first);
      labels.erase(labels.begin() + axis);
    }
  }

  // With these axes in this order, and summed over the others.
  Term Arranged(const Labels& kept) const {
    Dims order;
    for (const int label : kept) order.push_back(Axis(label));
    Dims summed;
    for (const int label : labels) {
      if (llvm::is_contained(kept, label)) continue;
      summed.push_back(std::ssize(order));
      order.push_back(Axis(label));
    }
    return Sum(Transpose(term, order), summed);
  }

  Term term;
  Labels labels;
};

Term Contract(const OpView& op, const Terms& operands) {
  const std::vector<std::string_view> sides = absl::StrSplit(op.String("equation"), "->");
  const std::vector<std::string_view> texts = absl::StrSplit(sides[0], ',');
  Require(sides.size() == 2 && texts.size() == operands.size() && operands.size() <= 2,
          "the equation must have '->', and a term for each of one or two operands");
  std::vector<Factor> factors;
  std::map<int, Shape> lengths;  // Each of one size. An axis of length 1 is repeated to it.
  int64_t widest = 0;
  for (const auto [x, text] : llvm::zip(operands, texts)) {
    const int64_t hidden = x.rank() - llvm::count_if(text, absl::ascii_isalpha);
    const Labels labels = ReadLabels(text, hidden);
    Require(std::ssize(labels) == x.rank(), "the term ", text, " does not fit ", x.type());
    for (int axis = 0; axis < x.rank(); ++axis)
      lengths[labels[axis]] = BroadcastShapes(lengths[labels[axis]], {Length(x, axis)});
    factors.push_back({x, labels});
    widest = std::max(widest, hidden);
  }
  const Labels result = ReadLabels(sides[1], widest);
  for (const int label : result) {
    Require(lengths.contains(label) && llvm::count(result, label) == 1,
            "the result's labels must differ, and be those of operands");
  }
  const auto shape = [&](const Labels& labels) {
    Shape sizes;
    for (const int label : labels) sizes.push_back(lengths[label][0]);
    return sizes;
  };
  for (Factor& factor : factors) {
    factor.term = BroadcastTo(factor.term, shape(factor.labels));
    factor.TakeDiagonals();
  }
  if (factors.size() == 1) return factors[0].Arranged(result);

  Labels batch, rows, inner, columns;
  for (const int label : result)
    (!factors[1].Has(label) ? rows : factors[0].Has(label) ? batch : columns).push_back(label);
  for (const int label : factors[0].labels) {
    if (factors[1].Has(label) && !llvm::is_contained(result, label)) inner.push_back(label);
  }
  const auto joined = [&](const Labels& a, const Labels& b) {
    Labels labels = batch;
    llvm::append_range(labels, a);
    llvm::append_range(labels, b);
    return labels;
  };
  const auto matrices = [&](const Factor& factor, const Labels& a, const Labels& b) {
    return Reshape(factor.Arranged(joined(a, b)),
                   {Count(shape(batch)), Count(shape(a)), Count(shape(b))});
  };
  const Term product = Dot(matrices(factors[0], rows, inner), matrices(factors[1], inner, columns));
  const Labels labels = joined(rows, columns);
  return Factor{Reshape(product, shape(labels)), labels}.Arranged(result);
}

// The gradient finds the operands themselves in InnerCache.
void Einsum(BodyContext& op) {
  const Terms operands = op.Ins("Operands");
  op.Set("Out", Contract(op, operands));
  for (int i = 0; i < std::ssize(operands); ++i) {
    op.Set("InnerCache", i, Copy(operands[i]));
    op.Set("XShape", i, Full(op, 0, operands[i].dtype(), {0}));
  }
}

void EinsumGradient(BodyContext& op) {
  const Terms operands = op.Ins("InnerCache");
  const Terms gradients = Pullback({Contract(op, operands)}, {op.In("Out@GRAD")}, operands);
  for (int i = 0; i < std::ssize(operands); ++i) op.Set("Operands@GRAD", i, gradients[i]);
}

}  // namespace

OARLOCK_SCHEMAS {
  Define("einsum")
      .In("Operands*")
      .Out("Out InnerCache* XShape*")
      .Auxiliary("InnerCache XShape")
      .RequiredAttr("equation", AttrKind::kString)
      .Body(Einsum)
      .Differentiable();
  DefineWithAttrsOf("einsum_grad", "einsum")
      .In("x_shape* InnerCache* Out@GRAD")
      .Out("Operands@GRAD*")
      .ShapeOnly("x_shape")
      .Body(EinsumGradient);
}

}  // namespace oarlock
