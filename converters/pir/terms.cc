#include "converters/pir/terms.h"

#include "ir/dims.h"
#include "ir/schema.h"
#include "llvm/ADT/STLExtras.h"

namespace oarlock::pir {

Term Call(std::string_view type, const Terms& operands, const AttrList& attrs) {
  return operands.at(0).emitter().Call(type, operands, attrs);
}

Emitted Emit(std::string_view type, const NamedTerms& operands, const AttrList& attrs,
             std::initializer_list<std::string_view> wanted) {
  OpSpec spec(type);
  for (const auto& [slot, terms] : operands) spec.In(slot, ValuesOf(terms));
  for (const Attr& attr : attrs) spec.Attr(attr.name, attr.value);
  for (const SlotSchema& slot : FindSchema(type)->outputs) {
    if (!slot.optional && !slot.auxiliary) spec.Out(slot.name, std::span<OpSpec::Result>());
  }
  for (const std::string_view slot : wanted) spec.Out(slot);
  return operands.at(0).second.at(0).emitter().Emit(std::move(spec));
}

Term Scale(Term x, double factor, double bias) {
  return factor == 1 && bias == 0 ? x : Call("scale", {x}, {{"scale", factor}, {"bias", bias}});
}

Term Cast(Term x, DType dtype) {
  return x.dtype() == dtype ? x : Call("cast", {x}, {{"out_dtype", static_cast<int>(dtype)}});
}

// Paddle 2.6's own op rounds a half away from zero.
Term RoundToEven(Term x) {
  const Term nearest = Call("round", {x});
  const Term plain = Call("abs", {x - nearest}) < NumberLike(x, 0.5);
  return Where(plain, nearest, Scale(Call("round", {Scale(x, 0.5)}), 2));
}

Term MatMul(Term x, Term y, bool transpose_x, bool transpose_y) {
  return Call("matmul_v2", {x, y}, {{"trans_x", transpose_x}, {"trans_y", transpose_y}});
}

Term Reduce(std::string_view type, Term x, const Dims& axes, bool keep) {
  return Call(type, {x}, {{"dim", axes}, {"keep_dim", keep}, {"reduce_all", axes.empty()}});
}

Term Constant(Emitter& emitter, double value, DType dtype, const Dims& dims) {
  return emitter.Call("fill_constant", {},
                      {{"shape", dims}, {"dtype", static_cast<int>(dtype)}, {"value", value}});
}

Term NumberLike(Term x, double value) { return Constant(x.emitter(), value, x.dtype()); }

Term FilledLike(Term x, double value, DType dtype) {
  const int number = static_cast<int>(dtype == DType::kUnknown ? x.dtype() : dtype);
  return Call("fill_any_like", {x}, {{"value", value}, {"dtype", number}});
}

Term Vector(Emitter& emitter, const Dims& numbers) {
  return emitter.Call("assign_value", {},
                      {{"shape", Dims{std::ssize(numbers)}},
                       {"dtype", static_cast<int>(DType::kI32)},
                       {"int32_values", numbers}});
}

Term Join(Terms numbers) {
  Require(!numbers.empty(), "a list of numbers is empty");
  for (Term& number : numbers)
    number = Cast(number.type().rank() == 1 ? number : Reshape(number, {1}), numbers[0].dtype());
  return Call("concat", numbers);
}

Term Range(Term count) {
  return Call("range", {NumberLike(count, 0), count, NumberLike(count, 1)});
}

Term Lengths(Term x, int64_t begin, int64_t end) {
  return Call(
      "slice", {ShapeOf(x)},
      {{"axes", Dims{0}}, {"starts", Dims{begin}}, {"ends", Dims{end}}, {"infer_flags", Dims{1}}});
}

Term Reshape(Term x, const Dims& dims) {
  return Emit("reshape2", {{"X", {x}}}, {{"shape", dims}}, {"Out", "XShape"}).main();
}

Term Slice(Term x, const Dims& axes, Term starts, Term ends) {
  return Emit("slice", {{"Input", {x}}, {"StartsTensor", {starts}}, {"EndsTensor", {ends}}},
              {{"axes", axes}}, {"Out"})
      .main();
}

Terms Split(Term x, int count, int axis) {
  OpSpec spec("split");
  spec.In("X", x.get()).Out("Out", std::vector<OpSpec::Result>(count));
  return x.emitter().Emit(spec.Attr("num", count).Attr("axis", axis)).List("Out");
}

Term ExpandTo(Term x, Term shape) {
  return Emit("expand_v2", {{"X", {x}}, {"Shape", {shape}}}, {}, {"Out"}).main();
}

Terms Broadcast(Terms operands) {
  if (std::ranges::all_of(operands, &Type::IsStatic, &Term::type)) {
    Dims dims;
    for (const Term x : operands) dims = OrRaise(oarlock::Broadcast(dims, x.dims()));
    for (Term& x : operands) x = x.dims() == dims ? x : Call("expand_v2", {x}, {{"shape", dims}});
    return operands;
  }
  // As Paddle 2.6's own API does it: a sum has the shape to which its terms broadcast.
  Term zeros = FilledLike(operands[0], 0, DType::kI32);
  for (const Term x : llvm::drop_begin(operands)) zeros = zeros + FilledLike(x, 0, DType::kI32);
  for (Term& x : operands) x = ExpandTo(x, ShapeOf(zeros));
  return operands;
}

Term SumLike(Term gradient, Term x) {
  return Emit("elementwise_add_grad", {{"X", {gradient}}, {"Y", {x}}, {"Out@GRAD", {gradient}}}, {},
              {"Y@GRAD"})
      .main();
}

Term FromEnd(Term index, Term length) {
  const Term negative = index < NumberLike(index, 0);
  return Where(negative, index + Cast(length, index.dtype()), index);
}

std::vector<Value*> ValuesOf(const Terms& terms) {
  std::vector<Value*> values;
  for (const Term term : terms) values.push_back(term.get());
  return values;
}

}  // namespace oarlock::pir
