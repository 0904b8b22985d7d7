// Ops on tensor arrays that ProgramDesc does with a loop, and those that choose among values.
#include "converters/pir/lowering.h"
#include "llvm/Support/SaveAndRestore.h"

namespace oarlock::pir {
namespace {

// As the index of an array must be.
Term Index(PirOp& op, double number) { return Constant(op.emitter, number, DType::kI64, {1}); }
Term Length(Term array) { return Call("lod_array_length", {array}); }
Term Element(Term array, Term index) { return Call("read_from_array", {array, index}); }

// An index of Python's, which is an operand or, in some releases, an attribute.
Term Position(PirOp& op, size_t operand, std::string_view attr) {
  Require(op.List(operand).size() == 1 || op.Ints(attr).size() == 1, "its ", attr,
          " is not one index");
  return FromEnd(
      op[operand] ? Cast(Reshape(op[operand], {1}), DType::kI64) : Index(op, op.Number(attr)),
      Length(op[0]));
}

// Appends `change` of each element of the first operand from `begin` up to `end`.
void Append(PirOp& op, Variable& to, Term begin, Term end,
            llvm::function_ref<Term(Term)> change = std::identity()) {
  VariableWriter& writer = op.writer;
  Variable& index = writer.NewVariable(writer.stem, ".index", Type(DType::kI64, {1}));
  Variable& more = writer.NewVariable(writer.stem, ".more", Type(DType::kBool, {1}));
  writer.Assign(*begin.get()->home(), index);
  Value* position = op.Read(index).get();
  const OpSpec test = OpSpec("less_than").In("X", position).In("Y", end.get()).Out("Out", &more);
  writer.Insert(test);
  Builder& builder = op.rewriter.Edit();
  Block& body = builder.AddBlock();
  builder.Link(body, &writer.block(), nullptr);
  {
    const llvm::SaveAndRestore place(writer.before, &builder.Insert(body, nullptr, OpSpec(kYield)));
    const Term element = change(Element(op[0], op.Read(index)));
    writer.Insert(OpSpec("write_to_array")
                      .In("X", element.get())
                      .In("I", Length(op.Read(to)).get())
                      .Out("Out", &to));
    writer.Insert(OpSpec("increment").In("X", position).Out("Out", &index));
    writer.Insert(test);
  }
  writer.InsertLoop(more, body);
}

// In Paddle's executor an array keeps its length from one run to the next. One that nothing writes
// is always empty.
Variable& Cleared(PirOp& op, Variable& array) {
  op.writer.Assign(op.writer.NewVariable(array.name(), ".empty", array.type()), array);
  return array;
}

Variable& EmptyResult(PirOp& op) {
  const Variables results = op.DefineAll();
  Require(results.size() == 1 && results[0]->type().kind() == TypeKind::kArray,
          "its result is not one array");
  return Cleared(op, *results[0]);
}

void CreateLike(PirOp& op) {
  Append(op, EmptyResult(op), Index(op, 0), Length(op[0]),
         [&](Term element) { return FilledLike(element, op.Number("val")); });
}

void SliceArray(PirOp& op) {
  const Term begin = Call("elementwise_max", {Position(op, 1, "starts"), Index(op, 0)});
  const Term end = Call("elementwise_min", {Position(op, 2, "ends"), Length(op[0])});
  Append(op, EmptyResult(op), begin, end);
}

// In place, although its name does not say so.
void Pop(PirOp& op) {
  Variable& array = *op[0].get()->home();
  const Term index = Position(op, 1, "index");
  op.Give(1, Element(op[0], index));
  Variable& rest = Cleared(op, op.writer.NewVariable(array.name(), ".rest", array.type()));
  Append(op, rest, Index(op, 0), index);
  Append(op, rest, Scale(index, 1, 1), Length(op[0]));
  op.writer.Assign(rest, array);
  op.Alias(0, {&array});
}

// select_input or select_output. The mask comes first.
void Select(PirOp& op) {
  const Variables operands = op.AllOperands();
  op.writer.Insert(OpSpec(BaseName(op.from))
                       .In("X", ValuesOf(op.Read({operands.begin() + 1, operands.end()})))
                       .In("Mask", Cast(op[0], DType::kI32).get())
                       .Out("Out", AsResults(op.DefineAll())));
}

constexpr Substitute kSubstitutes[] = {
    {"create_array", "", [](PirOp& op) { EmptyResult(op); }},
    {"create_array_like", "T", CreateLike},
    {"slice_array_dense", "T*",
     [](PirOp& op) { op.Give(0, Element(op[0], Position(op, 1, "starts"))); }},
    {"slice_array", "T*", SliceArray},
    {"array_pop", "T", Pop},
    {"select_input", "TT*", Select},
    {"select_output", "TT", Select},
};

}  // namespace

std::span<const Substitute> ArraySubstitutes() { return kSubstitutes; }

}  // namespace oarlock::pir
