#include "passes/memory/aliases/tracker.h"

#include "ir/regions.h"

namespace oarlock {

Value& EmitTemporary(Rewriter& rewriter, Op& before, OpSpec spec) {
  Value& result = *MainResult(rewriter.Create(before, std::move(spec)));
  rewriter.Edit().declaration(*result.home()).flags.stop_gradient = Flag::kTrue;
  return result;
}

Value& EmitCopy(Rewriter& rewriter, Op& before, Value& source, Variable& home) {
  // The flag of `home` is not ours to change, so a temporary has to stop the gradient.
  const bool stopped =
      source.stop_gradient() || home.stop_gradient() || !IsFloat(source.type().dtype());
  Value& from =
      stopped ? source : EmitTemporary(rewriter, before, OpSpec("assign").In("X", &source));
  return *MainResult(
      rewriter.Create(before, OpSpec("assign").In("X", &from).Out("Out", &home, source.type())));
}

std::string AsInFile(const Op& op) {
  int position = 0;
  for (const Op* earlier = op.previous(); earlier; earlier = earlier->previous()) {
    position +=
        !earlier->Is(kUndef) && (earlier->origin() == 0 || !ControlRegions(*earlier).empty());
  }
  const int block = op.block().index();
  return absl::StrCat(op.type(), " at op ", position,
                      block == 0 ? "" : absl::StrCat(" of block ", block));
}

absl::Status RefuseAlias(const Op& op, std::string_view reason) {
  return Unsupported(AsInFile(op), " cannot be made explicit: ", reason);
}

}  // namespace oarlock
