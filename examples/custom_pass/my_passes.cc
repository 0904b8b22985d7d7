// The passes of docs/writing-a-pass.md.
#include "passes/pass.h"

namespace oarlock {
namespace {

// x * clip(x + 3, 0, 6) / 6 -> hard_swish(x)
Rule HardSwish() {
  Pattern x = m::Any();
  Pattern shifted = m::Op("elementwise_add", {x, m::Const(3)});
  Pattern gate = m::Op("clip", {shifted}).Attr("min", 0).Attr("max", 6);
  Pattern source = m::Op("elementwise_div", {m::Op("elementwise_mul", {x, gate}), m::Const(6)});
  return {"hard_swish", source, m::Op("hard_swish", {x})};
}

// max(x, x * slope) -> leaky_relu(x)
Rule LeakyRelu() {
  Pattern x = m::Any();
  Pattern slope = m::Scalar();
  Pattern source = m::Op("elementwise_max", {x, m::Op("elementwise_mul", {x, slope})});
  return {"leaky_relu", source, [=](const Match& match, Rewriter& rewriter) {
            const double alpha = match.scalar(slope);
            if (alpha > 1) return rewriter.Decline("the slope ", alpha, " is above 1");
            OpSpec leaky_relu = OpSpec("leaky_relu").In("X", &match[x]).Attr("alpha", alpha);
            return rewriter.Replace(match.root(), leaky_relu);
          }};
}

absl::Status SwapOps(PassContext& context) {
  Rewriter& rewriter = context.rewriter();
  for (Op* op : EditableOps(context.graph())) {
    if (op->erased() || !op->Is(context.options().String("from"))) continue;
    OpSpec other = OpSpec(context.options().String("to")).In("X", op->Input("X"));
    rewriter.Apply("swap", *op, [&] { return rewriter.Replace(*op, other); });
  }
  return absl::OkStatus();
}

}  // namespace

OARLOCK_PASSES {
  DefinePass("my-fusions", "Makes hard_swish and leaky_relu").Add(HardSwish()).Add(LeakyRelu());
  DefinePass("swap-ops", "Puts one activation in place of another")
      .Option("from", "swish", "The type to replace")
      .Option("to", "silu", "The type to put in its place")
      .Run(SwapOps);
}

}  // namespace oarlock
