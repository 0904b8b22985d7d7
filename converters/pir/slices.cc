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

// Going backwards, Paddle 2.6 takes any bound before the first element for that element. So an end
// there has to be -1, which includes it, and a start there needs the end 0, which gives nothing.
// Returns false if it takes the running program to tell.
bool MoveKnownEnds(Translation& op) {
  const Type input = op.Input("Input");
  if (IsComputed(op, "Strides")) return false;
  bool known = true;
  for (auto [axis, start, end, stride] :
       llvm::zip(op.to.attrs["axes"].ints, op.to.attrs["starts"].ints, op.to.attrs["ends"].ints,
                 op.to.attrs["strides"].ints)) {
    if (stride > 0) continue;
    if (IsComputed(op, "Starts") || IsComputed(op, "Ends")) return false;
    const int64_t first = IsKnown(input.dim(axis)) ? -input.dim(axis) : 1 - INT32_MAX;
    if (end < first) end = -1;
    if (start < first) end = 0;
    known &= IsKnown(input.dim(axis)) || std::min(start, end) >= -1;
  }
  return known;
}

void MoveEndsAtRunTime(Translation& op, const Dims& axes) {
  const Name x = op.to.inputs["Input"][0];
  Composer c(op.lowering, x);
  Names lengths;
  for (const int64_t axis : axes) lengths.push_back(c.Lengths(x, axis, axis + 1));
  const Name first = c.Scale(op.lowering.Cast(c.Join(lengths), DType::kI64), -1);
  const Name backwards = c.Less(Bounds(op, c, "Strides"), c.Constant(0, DType::kI64));
  Name ends = Bounds(op, c, "Ends");
  for (const auto& [bound, end] : {std::pair(ends, -1), std::pair(Bounds(op, c, "Starts"), 0)}) {
    const Name before = c.Binary("logical_and", backwards, c.Less(bound, first));
    ends = c.Where(before, c.FilledLike(ends, end, DType::kI64), ends);
  }
  op.to.inputs.erase("EndsTensorList");
  op.to.inputs["EndsTensor"] = {ends};
  op.to.attrs["infer_flags"] = Dims(axes.size(), -1);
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
  const Dims listed = op.to.attrs["axes"].ints;
  const auto exists = [&](int64_t axis) { return axis >= 0 && axis < op.Input("Input").rank(); };
  if (op.to.attrs.contains("strides") && axes > 0 && std::ranges::all_of(listed, exists) &&
      !MoveKnownEnds(op))
    MoveEndsAtRunTime(op, listed);
  return absl::OkStatus();
}

}  // namespace oarlock::pir
