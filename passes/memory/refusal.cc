#include "ir/devices.h"
#include "passes/memory/inplace.h"
#include "support/text.h"

namespace oarlock {
namespace {

std::string Reason(const Refusal& refusal, const OpNamer& name) {
  const Value& operand = *refusal.operand;
  std::string blocker(refusal.blocker ? refusal.blocker->name() : operand.name());
  if (refusal.blocker && refusal.blocker->home() != operand.home())
    absl::StrAppend(&blocker, ", which shares memory with ", operand.name(), ",");
  switch (refusal.cause) {
    case Refusal::kLaterReader:
      return absl::StrCat(blocker, " is read later by ", name(*refusal.reader));
    case Refusal::kOutput:
      return absl::StrCat(blocker, " is an output of the program");
    case Refusal::kState:
      return absl::StrCat(blocker, " is state, which must outlast the step");
    case Refusal::kInput:
      return absl::StrCat(blocker, " is an input, whose memory is the caller's");
    case Refusal::kOuterValue:
      return absl::StrCat(blocker, " belongs to an outer block");
    case Refusal::kSameOp:
      return absl::StrCat(blocker, " is needed twice by this op");
    case Refusal::kPlacedAlready:
      return absl::StrCat(operand.name(), " already lies in another buffer");
    case Refusal::kKeepsAlive:
      return absl::StrCat("it would keep all ", FormatBytes(operand.type().byte_size()), " of ",
                          operand.name(), " alive");
    case Refusal::kMisaligned:
      return absl::StrCat("on the device it would not start at a multiple of ", kDeviceAlignment,
                          " bytes");
    case Refusal::kSize:
      break;
  }
  const Value& result = *refusal.result;
  if (operand.type().IsStatic() && operand.type().byte_size() == result.type().byte_size() &&
      operand.type().size() == result.type().size()) {
    return absl::StrCat("only one of ", operand.name(), " and ", result.name(),
                        " has a fixed place; the other comes from the pool");
  }
  return absl::StrCat(operand.name(), " is ", operand.type(), " and ", result.name(), " is ",
                      result.type());
}

}  // namespace

std::string_view NameOf(Refusal::Cause cause) {
  constexpr std::string_view kNames[] = {"later_reader", "output",    "state", "input",
                                         "outer_value",  "same_op",   "size",  "placed_already",
                                         "keeps_alive",  "misaligned"};
  return kNames[cause];
}

std::string Explain(const Refusal& refusal, const OpNamer& name) {
  const std::string what = refusal.wanted == Sharing::kInPlace ? "is not in place"
                           : refusal.wanted == Sharing::kView
                               ? "is not a view"
                               : absl::StrCat("copies ", refusal.operand->name());
  return absl::StrCat(name(*refusal.result->op()), " ", what, " (",
                      refusal.bytes() < 0 ? "size depends on data" : FormatBytes(refusal.bytes()),
                      "): ", Reason(refusal, name));
}

}  // namespace oarlock
