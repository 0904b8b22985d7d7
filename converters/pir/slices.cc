// Paddle 3 reads the bounds of a slice as Python does, and Paddle 2.6 does not quite.
#include <algorithm>

#include "absl/strings/ascii.h"
#include "converters/pir/composer.h"
#include "converters/pir/rules.h"
#include "ir/dims.h"
#include "llvm/ADT/STLExtras.h"

namespace oarlock::pir {
namespace {

using Name = Composer::Name;

bool IsComputed(const Translation& op, const std::string& bound) {
  return op.Input(bound + "Tensor") || op.Input(bound + "TensorList");
}

// The starts, ends or strides, as a vector of i64.
Name Bounds(Translation& op, Composer& composer, const std::string& bound) {
  const Name vector = op.Input(bound + "Tensor") ? op.to.inputs[bound + "Tensor"][0]
                      : IsComputed(op, bound)
                          ? composer.Join(op.to.inputs[bound + "TensorList"])
                          : composer.Vector(op.to.attrs[absl::AsciiStrToLower(bound)].ints);
  return op.lowering.Cast(vector, DType::kI64);
}

void SetBounds(Translation& op, const std::string& bound, const Name& vector) {
  op.to.inputs.erase(bound + "TensorList");
  op.to.inputs[bound + "Tensor"] = {vector};
}

// No end reaches the first element in both releases: Paddle 2.6 needs -1, and Paddle 3 one before
// the axis. So such a slice goes forwards over the flipped axis, on which index i is -1 - i.
void GoForwards(Translation& op) {
  const bool computed = IsComputed(op, "Starts") || IsComputed(op, "Ends");
  Dims flipped;
  Dims marks;  // 1 for each of those axes.
  for (auto [axis, start, end, stride] :
       llvm::zip(op.to.attrs["axes"].ints, op.to.attrs["starts"].ints, op.to.attrs["ends"].ints,
                 op.to.attrs["strides"].ints)) {
    if (!marks.emplace_back(stride < 0 && (computed || start < -1 || end < 0))) continue;
    flipped.push_back(axis);
    stride = -stride;
    start = -1 - start;
    // Paddle 3.0 and translated programs write -1 for "to the first", as Paddle 2.6 does.
    end = end == -1 ? INT32_MAX : -1 - end;
  }
  if (flipped.empty()) return;
  Name& x = op.to.inputs["Input"][0];
  Composer c(op.lowering, x);
  for (const char* bound : {"Starts", "Ends"}) {
    if (!IsComputed(op, bound)) continue;
    const Name given = Bounds(op, c, bound);
    const Name shift =
        c.Multiply(c.Scale(given, 2, 1), op.lowering.Cast(c.Vector(marks), DType::kI64));
    SetBounds(op, bound, c.Subtract(given, shift));
  }
  if (!op.Input("Out@GRAD")) {
    x = c.Unary("flip", x, {{"axis", flipped}});
    return;
  }
  const Names mirrored = {c.Fresh(op.Input("Input"))};
  const Names gradient = std::exchange(op.to.outputs["Input@GRAD"], mirrored);
  op.after.push_back({"flip", {{"X", mirrored}}, {{"Out", gradient}}, {{"axis", flipped}}});
}

// Where only the running program knows the direction, the end becomes Paddle 2.6's.
void MoveEndsAtRunTime(Translation& op) {
  const Name x = op.to.inputs["Input"][0];
  Composer c(op.lowering, x);
  Names lengths;
  for (const int64_t axis : op.to.attrs["axes"].ints)
    lengths.push_back(c.Lengths(x, axis, axis + 1));
  const Name first = c.Scale(op.lowering.Cast(c.Join(lengths), DType::kI64), -1);
  const Name backwards = c.Less(Bounds(op, c, "Strides"), c.Constant(0, DType::kI64));
  const Name ends = Bounds(op, c, "Ends");
  const Name before = c.Binary("logical_and", backwards, c.Less(ends, first));
  SetBounds(op, "Ends", c.Where(before, c.FilledLike(ends, -1, DType::kI64), ends));
}

}  // namespace

// Paddle 2.6 reads one entry of each list per axis, unless infer_flags tells it not to.
absl::Status FinishSlice(Translation& op) {
  const size_t axes = op.to.attrs["axes"].ints.size();
  const bool computed = std::ranges::any_of(op.to.inputs, [](const auto& slot) {
    return slot.first.find("Tensor") != std::string::npos;
  });
  if (computed || !op.to.attrs.contains("infer_flags")) {
    op.to.attrs["infer_flags"] = Dims(axes, computed ? -1 : 1);
  }
  for (const char* name : {"starts", "ends", "strides"}) {
    if (FindAttr(op.declared, name)) op.to.attrs.emplace(name, Dims(axes, -1));
  }
  const Type input = op.Input("Input");
  const auto exists = [&](int64_t axis) { return axis >= 0 && axis < input.rank(); };
  if (!op.to.attrs.contains("strides") || axes == 0 ||
      !std::ranges::all_of(op.to.attrs["axes"].ints, exists))
    return absl::OkStatus();
  IsComputed(op, "Strides") ? MoveEndsAtRunTime(op) : GoForwards(op);
  // From a start past the end of its axis, Paddle 2.6 would read on.
  for (auto [axis, start] : llvm::zip(op.to.attrs["axes"].ints, op.to.attrs["starts"].ints)) {
    const Dim length = input.dim(axis);
    if (IsKnown(length)) start = std::min(start, length);
  }
  return absl::OkStatus();
}

}  // namespace oarlock::pir
