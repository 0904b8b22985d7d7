// Paddle 3 reads the bounds of a slice as Python does, and Paddle 2.6 does not quite.
#include <algorithm>

#include "absl/strings/ascii.h"
#include "converters/pir/counterparts.h"
#include "llvm/ADT/STLExtras.h"

namespace oarlock::pir {
namespace {

bool IsComputed(const Translation& op, const std::string& bound) {
  return op.In(bound + "Tensor") || op.In(bound + "TensorList");
}

// The starts, ends or strides, as a vector of i64.
Term Bounds(const Translation& op, const std::string& bound) {
  const Term vector = op.In(bound + "Tensor") ? op.In(bound + "Tensor")
                      : IsComputed(op, bound)
                          ? Join(op.Ins(bound + "TensorList"))
                          : Vector(op.pir.emitter, op.Ints(absl::AsciiStrToLower(bound)));
  return Cast(vector, DType::kI64);
}

void SetBounds(Translation& op, const std::string& bound, Term vector) {
  op.DropSlot(bound + "TensorList");
  op.SetIn(bound + "Tensor", {vector});
}

// No end reaches the first element in both releases: Paddle 2.6 needs -1, and Paddle 3 one before
// the axis. So such a slice goes forwards over the flipped axis, on which index i is -1 - i.
void GoForwards(Translation& op) {
  const bool computed = IsComputed(op, "Starts") || IsComputed(op, "Ends");
  Dims starts = op.Ints("starts"), ends = op.Ints("ends"), strides = op.Ints("strides");
  Dims flipped;
  Dims marks;  // 1 for each of those axes.
  for (auto [axis, start, end, stride] : llvm::zip(op.Ints("axes"), starts, ends, strides)) {
    if (!marks.emplace_back(stride < 0 && (computed || start < -1 || end < 0))) continue;
    flipped.push_back(axis);
    stride = -stride;
    start = -1 - start;
    // Paddle 3.0 and translated programs write -1 for "to the first", as Paddle 2.6 does.
    end = end == -1 ? INT32_MAX : -1 - end;
  }
  if (flipped.empty()) return;
  op.Set("starts", starts);
  op.Set("ends", ends);
  op.Set("strides", strides);
  for (const char* bound : {"Starts", "Ends"}) {
    if (!IsComputed(op, bound)) continue;
    const Term given = Bounds(op, bound);
    SetBounds(op, bound,
              given - Scale(given, 2, 1) * Cast(Vector(op.pir.emitter, marks), DType::kI64));
  }
  const auto flip = [flipped](Term x) { return Call("flip", {x}, {{"axis", flipped}}); };
  if (!op.In("Out@GRAD")) op.SetIn("Input", {flip(op.In("Input"))});
  for (OpSpec::Result& gradient : op.Outs("Input@GRAD")) op.ChangeResult(gradient, flip);
}

// Where only the running program knows the direction, the end becomes Paddle 2.6's.
void MoveEndsAtRunTime(Translation& op) {
  Terms lengths;
  for (const int64_t axis : op.Ints("axes"))
    lengths.push_back(Lengths(op.In("Input"), axis, axis + 1));
  const Term first = Scale(Cast(Join(lengths), DType::kI64), -1);
  const Term backwards = Bounds(op, "Strides") < NumberLike(first, 0);
  const Term ends = Bounds(op, "Ends");
  const Term before = Call("logical_and", {backwards, ends < first});
  SetBounds(op, "Ends", Where(before, FilledLike(ends, -1), ends));
}

}  // namespace

// Paddle 2.6 reads one entry of each list per axis, unless infer_flags tells it not to.
void AdjustSlice(Translation& op) {
  const Dims axes = op.Ints("axes");
  const bool computed =
      IsComputed(op, "Starts") || IsComputed(op, "Ends") || IsComputed(op, "Strides");
  if (computed || !op.Has("infer_flags"))
    op.Set("infer_flags", Dims(axes.size(), computed ? -1 : 1));
  for (const char* name : {"starts", "ends", "strides"}) {
    if (FindAttr(op.declared, name) && !op.Has(name)) op.Set(name, Dims(axes.size(), -1));
  }
  const Type input = op.In("Input").type();
  const auto exists = [&](int64_t axis) { return axis >= 0 && axis < input.rank(); };
  if (!op.Has("strides") || axes.empty() || !std::ranges::all_of(axes, exists)) return;
  IsComputed(op, "Strides") ? MoveEndsAtRunTime(op) : GoForwards(op);
  // From a start past the end of its axis, Paddle 2.6 would read on.
  Dims starts = op.Ints("starts");
  for (auto [axis, start] : llvm::zip(axes, starts)) {
    if (IsKnown(input.dim(axis))) start = std::min(start, input.dim(axis));
  }
  op.Set("starts", starts);
}

}  // namespace oarlock::pir
