// The op of docs/defining-ops.md, and a transaction as in docs/building.md.
#include <cmath>

#include "ir/edit/transaction.h"
#include "ops/user/user_op.h"
#include "passes/pass.h"

namespace oarlock {
namespace {

Pattern GatedBody(const OpUse& op) {
  return m::Op("elementwise_mul", {m::Op("silu", {op.In("A")}), op.In("B")});
}

absl::Status GatedKernel(OpCall& call) {
  OARLOCK_REQUIRE(call.In("A").dims() == call.In("B").dims(), "it does not broadcast");
  std::vector<double> a = call.In("A").ToDoubles();
  const std::vector<double> b = call.In("B").ToDoubles();
  for (size_t i = 0; i < a.size(); ++i) a[i] = a[i] / (1 + std::exp(-a[i])) * b[i];
  call.Out() = Tensor::FromDoubles(call.In("A").dtype(), call.In("A").dims(), a);
  return absl::OkStatus();
}

// Multiplies each input by a new parameter, which starts as 1.
absl::Status AddGains(PassContext& context) {
  const std::vector<Op*> ops = EditableOps(context.graph());
  return Transact(context.rewriter(), "gains", [&](Transaction& edit) {
    for (Op* op : ops) {
      if (!op->Is("feed")) continue;
      Value& x = *op->Output("Out");
      const Tensor one = Tensor::FromDoubles(x.type().dtype(), Dims{1}, std::vector{1.0});
      Value& gain = edit.AddWeight(std::string(x.name()) + ".gain", one);
      edit.Replace(x, m::Op("elementwise_mul", {x, gain}));
    }
  });
}

}  // namespace

OARLOCK_PASSES {
  UserOp("gated").In("A B").Body(GatedBody).Implementation(GatedKernel).Register();
  DefinePass("add-gains", "Gives each input a trainable factor").Run(AddGains);
}

}  // namespace oarlock
