#include "ops/paddle/layers.h"

#include "llvm/ADT/STLExtras.h"

namespace oarlock::layers {

Term Wide(Term x) {
  return IsFloat(x.dtype()) && SizeOf(x.dtype()) < 4 ? Convert(x, DType::kF32) : x;
}

Term Like(Term x, Term like) { return Reshape(Convert(x, like.dtype()), ShapeOf(like)); }

Term Along(Term vector, Term x, int axis) {
  return Reshape(vector, Joined({{Length(x, axis)}, Shape(x.rank() - 1 - x.Axis(axis), 1)}));
}

Term Numbers(Emitter& emitter, DType dtype, const Dims& dims, const std::vector<double>& elements) {
  return Literal(emitter, Tensor::FromDoubles(dtype, dims, elements));
}

void RequireShape(const OpView& op, std::string_view slot, const Dims& dims) {
  const Type type = op.Input(slot);
  if (type && !Equate(type.dims(), dims))
    Raise(Invalid(slot, " is ", type, ", but must have the shape ", ToString(dims)));
}

Term LinearGradient(llvm::function_ref<Term(Term)> function, Term x, Term dy) {
  // The copy keeps these zeros apart from any that the function uses.
  const Term zeros = Copy(Full(x.emitter(), 0, dy.dtype(), ShapeOf(x)));
  const Term y = function(zeros);
  return Pullback({y}, {Reshape(dy, ShapeOf(y))}, {zeros})[0];
}

Padding PaddingOf(const OpView& op, const WindowAxis& axis, const Size& length,
                  const Size& kernel) {
  if (op.String("padding_algorithm") != "SAME") return {axis.pad_before, axis.pad_after};
  const Size steps = (length + axis.stride - 1) / axis.stride;
  const Size total = Max((steps - 1) * axis.stride + kernel - length, 0);
  return {total / 2, total - total / 2};
}

Padding CoveringPadding(const OpView& op, const WindowAxis& axis, const Size& length,
                        const Size& kernel, bool round_up) {
  const auto [before, after] = PaddingOf(op, axis, length, kernel);
  if (axis.stride == 1) return {before, after};
  const Size extent = (kernel - 1) * axis.dilation + 1;
  return {before, Max(after + (round_up ? axis.stride - 1 : 0), extent - length - before)};
}

Term Sample(Term x, const Terms& positions, bool nearest) {
  const int count = static_cast<int>(positions.size());
  // All that lies outside reads one more pixel, so a NaN in the image stays where it is.
  const Term padded = Pad(x, 0, Shape(x.rank(), 0), Joined({{0, 0}, Shape(count, 1)}));
  Term sum;
  for (int corner = 0; corner < (nearest ? 1 : 1 << count); ++corner) {
    Terms indices;
    Term weight;
    for (int i = 0; i < count; ++i) {
      const Size length = Length(x, i + 2);
      const bool upper = corner >> i & 1;
      const Term low = Floor(positions[i]);
      const Term beyond = positions[i] - low;
      Term pixel = upper ? low + 1 : low;
      // A half goes away from zero.
      if (nearest) pixel = Select(Select(low < 0, beyond > 0.5, beyond >= 0.5), low + 1, low);
      const Term inside = (pixel >= 0) & (pixel < length);
      indices.push_back(Convert(Select(inside, pixel, length), DType::kI64));
      const Term share = Select(inside, upper ? beyond : 1 - beyond, 0);
      weight = weight ? weight * share : share;
    }
    Term part = Gather(padded, indices, 2, 1);
    if (!nearest) part = part * Unsqueeze(weight, 1);
    sum = sum ? sum + part : part;
  }
  return sum;
}

Term PlusBias(Term x, Term bias) {
  if (!bias) return x;
  if (bias.rank() != 1) bias = x.emitter().Call("reshape2", {bias}, {{"shape", Dims{-1}}});
  return x.emitter().Call("elementwise_add", {x, bias});
}

Term Activated(const OpView& op, Term x) {
  constexpr std::string_view kKnown[] = {"relu", "relu6", "hard_swish", "hard_sigmoid"};
  const std::string_view name = op.String("activation_type");
  if (name.empty()) return x;
  if (!llvm::is_contained(kKnown, name))
    Raise(Unsupported("activation_type=", name, " is not supported"));
  if (name != "hard_sigmoid") return x.emitter().Call(name, {x});
  return x.emitter().Call(name, {x},
                          {{"slope", op.Float("slope")}, {"offset", op.Float("offset")}});
}

}  // namespace oarlock::layers
