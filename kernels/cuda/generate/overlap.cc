#include "kernels/cuda/generate/overlap.h"

#include <algorithm>

#include "ir/graph.h"
#include "ir/schema.h"

namespace oarlock::cuda {
namespace {

using enum Place::Kind;

int64_t StartOf(const Place& place) {
  return place.offset + (place.kind == kWorkspace ? place.position : 0);
}

bool MayLieOn(int64_t result, int64_t operand, const KernelSetup& setup) {
  const Op& op = setup.op();
  const Slot& input = op.SlotOf(op.operands()[operand]);
  const Slot& output = op.SlotOf(op.results()[result]);
  const auto joins = [&](const SlotPair& pair) {
    return pair.input == input.name && pair.output == output.name;
  };
  const Schema& schema = *op.schema();
  if ((schema.view && joins(*schema.view)) || (schema.parts && joins(*schema.parts))) return true;
  if (output.size > 1 && result - output.begin != operand - input.begin) return false;
  const Type type = setup.facts().ResultType(op, static_cast<int>(result));
  return std::ranges::any_of(schema.in_place, joins) &&
         type.size() == setup.facts().OperandType(op, static_cast<int>(operand)).size();
}

}  // namespace

bool MayOverlap(const Place& a, const Place& b, const KernelSetup& setup) {
  if (a.kind == kOperand && b.kind == kResult) return MayLieOn(b.position, a.position, setup);
  if (a.kind == kResult && b.kind == kOperand) return MayLieOn(a.position, b.position, setup);
  return a && a.kind == b.kind && (a.kind == kWorkspace || a.position == b.position) &&
         StartOf(a) < StartOf(b) + b.bytes() && StartOf(b) < StartOf(a) + a.bytes();
}

bool StartAlike(const Place& a, const Place& b) {
  return StartOf(a) == StartOf(b) && SizeOf(a.dtype) == SizeOf(b.dtype);
}

bool IsSame(const Place& a, const Place& b) {
  return a.kind == b.kind && a.position == b.position && a.offset == b.offset &&
         a.dtype == b.dtype && a.size == b.size;
}

}  // namespace oarlock::cuda
