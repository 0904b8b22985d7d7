// Passes that are wrong on purpose, for the checks to catch.
#include "passes/pass.h"

namespace oarlock {
namespace {

void DefineRule(std::string_view name, const Pattern& source, const Pattern& result) {
  DefinePass(name, "Wrong").Add({name, source, result});
}

absl::Status Unfreeze(PassContext& context) {
  for (Variable* variable : context.graph().top().variables()) {
    if (variable->is_parameter())
      context.rewriter().Edit().declaration(*variable).flags.stop_gradient = Flag::kFalse;
  }
  return absl::OkStatus();
}

absl::Status MoveLastOpFirst(PassContext& context) {
  Block& top = context.graph().top();
  context.rewriter().Move(*top.yield().previous(), top.ops().front());
  return absl::OkStatus();
}

// Counts how often it is made.
struct Census {
  explicit Census(PassContext&) : serial(++made) {}
  static inline int made = 0;
  int serial;
};

absl::Status ExpectCensus(PassContext& context) {
  const int serial = context.Analysis<Census>()->serial;
  OARLOCK_REQUIRE(serial == context.options().Int("serial"), "the analysis was made ", serial,
                  " times");
  return absl::OkStatus();
}

}  // namespace

OARLOCK_PASSES {
  const Pattern x = m::Any();
  const Pattern y = m::Any();
  const auto any = [](std::string_view type, const Pattern& operand) {
    return m::Op(type, {operand}).AnyAttrs().AnyInputs();
  };
  DefineRule("any-clip-is-relu6", any("clip", x), m::Op("relu6", {x}));
  DefineRule("casts-cancel", any("cast", any("cast", x)), x);
  DefineRule("transposes-cancel", any("transpose2", any("transpose2", x)), x);
  DefineRule("sub-commutes", m::Op("scale", {m::Op("elementwise_sub", {x, y})}).AnyAttrs(),
             m::Op("elementwise_sub", {y, x}));
  DefineRule("gelu-is-tanh-gelu", m::Op("gelu", {x}), m::Op("gelu", {x}).Attr("approximate", true));
  DefineRule("epsilon-is-nothing", m::Op("layer_norm", {x}).Attr("epsilon", 1e-5).AnyAttrs(),
             m::Op("layer_norm", {x}).Attr("epsilon", 1e-6));
  DefineRule("drop-batch-norm", any("batch_norm", x), x);
  DefineRule("x-minus-x", m::Op("elementwise_sub", {x, x}), m::Op("fill_zeros_like", {x}));
  DefineRule("misspelt-attribute", m::Op("relu", {x}), m::Op("leaky_relu", {x}).Attr("alpah", 0));
  DefineRule("misspelt-slot", m::Op("relu", {x}), m::Op("abs").In("Input", x));
  DefineRule("relu-is-where", m::Op("relu", {x}),
             m::Op("where", {m::Op("greater_than", {x, m::Const(0)}), x, m::Const(0)}));
  DefineRule("not-less", m::Op("less_than", {x, y}),
             m::Op("less_than", {m::Op("elementwise_sub", {x, y}), m::Const(0)}));
  DefineRule("half-less", m::Op("less_than", {x, y}), m::Op("less_than", {x, m::Const(0.5)}));
  DefinePass("misread-attribute", "Reads what no op has")
      .Add({"misread", any("scale", x), [](const Match& match, Rewriter& rewriter) {
              return rewriter.Decline(match.root().attrs().Float("bais"));
            }});
  DefinePass("misread-option", "Reads what it has not declared")
      .Option("serial", 1, "A number")
      .Run([](PassContext& context) { return Invalid(context.options().Int("cereal")); });
  DefinePass("ping-pong", "Never ends")
      .Add({"ping", m::Op("swish", {x}), m::Op("silu", {x})})
      .Add({"pong", m::Op("silu", {x}), m::Op("swish", {x})});
  DefinePass("thaw-in-secret", "Changes a flag").Run(Unfreeze);
  DefinePass("read-too-early", "Breaks the order").Run(MoveLastOpFirst);
  DefinePass("expect-census", "Fails unless cached")
      .Option("serial", 1, "Times made")
      .Run(ExpectCensus);
}

}  // namespace oarlock
