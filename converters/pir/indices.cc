// Paddle 3 counts a negative index from the end in every gather and scatter. Paddle 2.6 fails on
// one, or reads past its tensor.
#include "converters/pir/counterparts.h"
#include "llvm/ADT/Sequence.h"

namespace oarlock::pir {

void AdjustIndexed(Translation& op) {
  const char* slot = op.In("Ids") ? "Ids" : "Index";
  const Term index = op.In(slot);
  const Term table = op.In(op.In("X") ? "X" : op.In("Input") ? "Input" : "Out@GRAD");
  Require(index && table, "it lacks an operand");
  const Type type = table.type();
  const Dims given = op.Ints(op.Has("axis") ? "axis" : op.Has("dim") ? "dim" : "Axis");
  int64_t axis = given.empty() ? 0 : given[0];
  if (axis < 0 && op.Has("axis")) op.Set("axis", axis += type.rank());
  if (type.rank() == 0 || op.pir.lowering.survey.non_negative.contains(index.get()->home())) return;
  axis = table.Axis(axis);

  const bool coordinates = op.to.type.str().find("_nd") != std::string_view::npos;
  const Dim count = coordinates && index.type().rank() > 0 ? index.dim(-1) : 1;
  if (count <= 0) return;
  const Term length =
      op.In("Axis") ? Reshape(Call("gather", {ShapeOf(table), Join(op.Ins("Axis"))}), {})
      : coordinates ? Lengths(table, axis, axis + count)
      : IsKnown(type.dim(axis)) ? NumberLike(index, static_cast<double>(type.dim(axis)))
                                : Reshape(Lengths(table, axis, axis + 1), {});
  op.SetIn(slot, {FromEnd(index, length)});
}

// Paddle 2.6's gather_grad is wrong on any axis but the first.
void AdjustGatherGrad(Translation& op) {
  Require(!op.In("Axis"), "its axis is computed");
  const int rank = op.In("Index").type().rank();
  AdjustIndexed(op);
  const Dims axis = op.Ints("axis");
  if (axis.empty() || axis[0] == 0) return;
  if (rank != 1) op.SetIn("Index", {Reshape(op.In("Index"), {-1})});
  if (rank == 0) op.SetIn("Out@GRAD", {Call("unsqueeze2", {op.In("Out@GRAD")}, {{"axes", axis}})});
  op.to.type = "index_select_grad";
  op.to.attrs = {{"dim", static_cast<int>(axis[0])}};
}

// Paddle 3 takes values beyond the shape of the index, and ignores them.
void AdjustPut(Translation& op) {
  const Term index = op.In("Index");
  const Term values = op.In("Value");
  const int rank = index.type().rank();
  if (rank == values.type().rank() && !MayEqual(index.type().dims(), values.type().dims())) {
    const auto axes = llvm::seq<int64_t>(rank);
    const Term starts = Vector(op.pir.emitter, Dims(rank));
    op.SetIn("Value", {Slice(values, {axes.begin(), axes.end()}, starts, ShapeOf(index))});
  }
  AdjustIndexed(op);
}

}  // namespace oarlock::pir
