// Passes as a user of version 0.1 would write them, with the public headers alone. Every later
// version must build this file as it is, so add to it and change nothing.
#include "ir/attribute.h"
#include "ir/graph.h"
#include "ir/match/pattern.h"
#include "ir/match/rule.h"
#include "ir/op_spec.h"
#include "ir/rewrite/rewriter.h"
#include "ir/symbol.h"
#include "ir/type.h"
#include "passes/pass.h"
#include "support/dtype.h"
#include "support/status.h"
#include "support/tensor.h"

namespace oarlock {
namespace {

// x / c -> x * (1 / c), for a constant c.
Rule Reciprocal() {
  Pattern x = m::Any().Rank(2).Element(DType::kF32).Shape({kDynamic, 2});
  Pattern c = m::Constant().Where("a vector", [](const Value& v) { return v.type().rank() == 1; });
  Pattern source = m::Op("elementwise_div", {x}).In("Y", c).AnyAttrs("axis");
  return {"reciprocal", source, [=](const Match& match, Rewriter& rewriter) {
            std::vector<double> numbers = match.tensor(c).ToDoubles();
            for (double& number : numbers) {
              if (number == 0) return rewriter.Decline(match[c].name(), " holds a zero");
              number = 1 / number;
            }
            const Tensor tensor = Tensor::FromDoubles(DType::kF32, match.tensor(c).dims(), numbers);
            const Value* sources[] = {&match[c]};
            Value* weight = rewriter.CreateWeight(tensor, sources);
            OpSpec product = OpSpec("elementwise_mul").In("X", &match[x]).In("Y", weight);
            product.Attr("axis", match.attrs(source).Int("axis"));
            return rewriter.Replace(match.result(), rewriter.Create(product));
          }};
}

Rule Twice() {
  Pattern x = m::Either({m::Op("relu tanh", {m::Any()}).Shared(), m::Op("exp").AnyInputs()});
  return {"twice", m::Op("elementwise_mul", {x, m::Const(2)}), m::Op("elementwise_add", {x, x})};
}

struct Census {
  explicit Census(PassContext& context) {
    Walk(context.graph().top(), [&](const Op& op) {
      if (op.IsPure() && op.HasUsedResults() && MainResult(op)->HasOneUse()) ++single_uses;
    });
    for (const Variable* variable : context.graph().top().variables()) {
      if (variable->is_parameter() && variable->stop_gradient())
        frozen_bytes += variable->weight().byte_size();
    }
  }

  int64_t single_uses = 0;
  int64_t frozen_bytes = 0;
};

absl::Status CheckLimit(int64_t count, int64_t limit, std::string_view what) {
  OARLOCK_REQUIRE(count <= limit, count, " ", what, ", and the limit is ", limit);
  return absl::OkStatus();
}

absl::Status Limit(PassContext& context) {
  const std::shared_ptr<const Census> census = context.Analysis<Census>();
  const AttrReader options = context.options();
  OARLOCK_RETURN_IF_ERROR(CheckLimit(census->frozen_bytes, options.Int("bytes"), "frozen bytes"));
  return CheckLimit(census->single_uses, options.Int("uses"), "single uses");
}

// Gives each `scale` the factor of the option, and takes out each `assign`.
absl::Status Rescale(PassContext& context) {
  Rewriter& rewriter = context.rewriter();
  for (Op* op : EditableOps(context.graph())) {
    if (op->erased()) continue;
    if (op->type() == Symbol("scale")) {
      rewriter.Apply("rescale", *op, [&] {
        rewriter.Rebuild(*op, OpSpec(*op).Attr("scale", context.options().Float("to")));
        return true;
      });
    } else if (op->Is("assign")) {
      rewriter.Apply("bypass", *op, [&] {
        while (op->Output("Out")->HasUses())
          rewriter.SetOperand(*op->Output("Out")->uses().begin(), op->Input("X"));
        rewriter.Erase(*op);
        return true;
      });
    }
  }
  return absl::OkStatus();
}

}  // namespace

OARLOCK_PASSES {
  DefinePass("user-rules", "Two rules")
      .Add(Reciprocal())
      .Add(Twice())
      .DefaultGoal(Goal::kInference);
  const Pattern x = m::Any();
  DefinePass("user-op", "Makes an op without a schema")
      .Add({"own", m::Op("elementwise_mul", {x, m::Const(2)}), m::Op("my_op").In("X", x)});
  DefinePass("user-limit", "Refuses a program that is too large")
      .Option("bytes", 100, "Of frozen parameters")
      .Option("uses", 100, "Results with one use")
      .Run(Limit);
  DefinePass("user-rescale", "Edits ops").Option("to", 1.0, "The factor").IsEdit().Run(Rescale);
}

}  // namespace oarlock
