#include "converters/pir/composer.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "ir/dims.h"

namespace oarlock::pir {

using Name = Composer::Name;

DraftOp SliceOp(const Name& x, const Dims& axes, const Name& starts, const Name& ends) {
  const Dims unknown(axes.size(), -1);
  return {"slice",
          {{"Input", {x}}, {"StartsTensor", {starts}}, {"EndsTensor", {ends}}},
          {},
          {{"axes", axes}, {"starts", unknown}, {"ends", unknown}, {"infer_flags", unknown}}};
}

DraftOp SumLikeOp(const Name& gradient, const Name& x) {
  return {"elementwise_add_grad", {{"X", {gradient}}, {"Y", {x}}, {"Out@GRAD", {gradient}}}};
}

Name Composer::Fresh(Type type) {
  Name name = lowering.Temporary(stem_ + ".part", type);
  lowering.draft.Find(name)->removable = true;
  return name;
}

Name Composer::Apply(DraftOp op, DType dtype, const std::string& slot) {
  Name result = Fresh(Type::Unranked(TypeKind::kDense, dtype));
  op.outputs[slot] = {result};
  lowering.Emit(std::move(op));
  return result;
}

Name Composer::Unary(const std::string& type, const Name& x, Attrs attrs) {
  return Apply({type, {{"X", {x}}}, {}, std::move(attrs)}, DTypeOf(x));
}

Name Composer::Binary(const std::string& type, const Name& x, const Name& y, Attrs attrs) {
  return Apply({type, {{"X", {x}}, {"Y", {y}}}, {}, std::move(attrs)}, DTypeOf(x));
}

Name Composer::Scale(const Name& x, double factor, double bias) {
  return factor == 1 && bias == 0 ? x : Unary("scale", x, {{"scale", factor}, {"bias", bias}});
}

Name Composer::MatMul(const Name& x, const Name& y, bool transpose_x, bool transpose_y) {
  return Binary("matmul_v2", x, y, {{"trans_x", transpose_x}, {"trans_y", transpose_y}});
}

Name Composer::Reduce(const std::string& type, const Name& x, const Dims& axes, bool keep) {
  return Unary(type, x, {{"dim", axes}, {"keep_dim", keep}, {"reduce_all", axes.empty()}});
}

Name Composer::Less(const Name& x, const Name& y) {
  return Apply({"less_than", {{"X", {x}}, {"Y", {y}}}}, DType::kBool);
}

// Paddle 2.6's own op rounds a half away from zero.
Name Composer::RoundToEven(const Name& x) {
  const Name nearest = Unary("round", x);
  const Name plain = Less(Unary("abs", Subtract(x, nearest)), Constant(0.5, DTypeOf(x)));
  return Where(plain, nearest, Scale(Unary("round", Scale(x, 0.5)), 2));
}

Name Composer::Where(const Name& condition, const Name& x, const Name& y) {
  return Apply({"where", {{"Condition", {condition}}, {"X", {x}}, {"Y", {y}}}}, DTypeOf(x));
}

Name Composer::Constant(double value, DType dtype, const Dims& dims) {
  return Apply({.type = "fill_constant",
                .attrs = {{"shape", AttrValue(dims).As(AttrKind::kLongs)},
                          {"dtype", static_cast<int>(dtype)},
                          {"value", value},
                          {"str_value", absl::StrFormat("%.17g", value)}}},
               dtype);
}

Name Composer::FilledLike(const Name& x, double value, DType dtype) {
  return Apply(
      {"fill_any_like", {{"X", {x}}}, {}, {{"value", value}, {"dtype", static_cast<int>(dtype)}}},
      dtype);
}

Name Composer::Vector(const Dims& numbers) {
  return Apply({.type = "assign_value",
                .attrs = {{"shape", Dims{std::ssize(numbers)}},
                          {"dtype", static_cast<int>(DType::kI32)},
                          {"int32_values", numbers}}},
               DType::kI32);
}

Name Composer::Join(const Names& numbers) {
  Names parts = numbers;
  for (Name& part : parts) {
    const Type type = lowering.TypeOf(part);
    if (type.ranked() && type.rank() != 1) part = Reshape(part, {1});
    part = lowering.Cast(part, DTypeOf(numbers[0]));
  }
  return Apply({"concat", {{"X", parts}}}, DTypeOf(numbers.at(0)));
}

Name Composer::ShapeOf(const Name& x) { return Apply({"shape", {{"Input", {x}}}}, DType::kI32); }

Name Composer::Lengths(const Name& x, int64_t begin, int64_t end) {
  return Apply(
      {"slice",
       {{"Input", {ShapeOf(x)}}},
       {},
       {{"axes", Dims{0}}, {"starts", Dims{begin}}, {"ends", Dims{end}}, {"infer_flags", Dims{1}}}},
      DType::kI32);
}

Name Composer::Reshape(const Name& x, const Dims& dims) {
  const Name record = Fresh(Type::Unranked(TypeKind::kDense, DTypeOf(x)));
  return Apply({"reshape2", {{"X", {x}}}, {{"XShape", {record}}}, {{"shape", dims}}}, DTypeOf(x));
}

Name Composer::Expand(const Name& x, const Name& shape) {
  return Apply({"expand_v2", {{"X", {x}}, {"Shape", {shape}}}}, DTypeOf(x));
}

Names Composer::Broadcast(Names operands) {
  Dims dims;
  bool known = true;
  for (const Name& operand : operands) {
    const Type type = lowering.TypeOf(operand);
    const absl::StatusOr<Dims> wider = oarlock::Broadcast(dims, type.dims());
    known &= type.IsStatic() && wider.ok();
    if (known) dims = *wider;
  }
  if (known) {
    for (Name& operand : operands) {
      if (lowering.TypeOf(operand).dims() != dims)
        operand = Unary("expand_v2", operand, {{"shape", dims}});
    }
    return operands;
  }
  // As Paddle 2.6's own API does it: a sum has the shape to which its terms broadcast.
  Name zeros = FilledLike(operands[0], 0, DType::kI32);
  for (const Name& operand : std::span(operands).subspan(1))
    zeros = Add(zeros, FilledLike(operand, 0, DType::kI32));
  const Name shape = ShapeOf(zeros);
  for (Name& operand : operands) operand = Expand(operand, shape);
  return operands;
}

Name Composer::SumLike(const Name& gradient, const Name& x) {
  return Apply(SumLikeOp(gradient, x), DTypeOf(gradient), "Y@GRAD");
}

Name Composer::FromEnd(const Name& index, const Name& length) {
  const Name negative = Less(index, Constant(0, DTypeOf(index)));
  return Where(negative, Add(index, lowering.Cast(length, DTypeOf(index))), index);
}

Name Composer::Length(const Name& array) {
  return Apply({"lod_array_length", {{"X", {array}}}}, DType::kI64);
}

Name Composer::Read(const Name& array, const Name& index) {
  return Apply({"read_from_array", {{"X", {array}}, {"I", {index}}}}, DTypeOf(array));
}

void Composer::Write(const Name& array, const Name& index, const Name& element) {
  lowering.Emit({"write_to_array", {{"X", {element}}, {"I", {index}}}, {{"Out", {array}}}});
}

void Composer::Increment(const Name& counter, int step) {
  lowering.Emit({"increment", {{"X", {counter}}}, {{"Out", {counter}}}, {{"step", 1.0 * step}}});
}

void Composer::ForRange(const Name& begin, const Name& end,
                        llvm::function_ref<void(const Name&)> body) {
  const Name index = lowering.Temporary(stem_ + ".index", Type(DType::kI64, {1}));
  const Name more = lowering.Temporary(stem_ + ".more", Type(DType::kBool, {1}));
  const DraftOp test = {"less_than", {{"X", {index}}, {"Y", {end}}}, {{"Out", {more}}}};
  lowering.Assign(begin, index);
  lowering.Emit(test);
  lowering.EmitLoop(more, lowering.InNewBlock([&] {
    body(index);
    Increment(index, 1);
    lowering.Emit(test);
  }));
}

}  // namespace oarlock::pir
