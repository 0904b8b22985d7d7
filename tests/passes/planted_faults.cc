// Faults of every kind, for bisect and regress to find.
#include <unistd.h>

#include <cmath>
#include <csignal>
#include <stdexcept>

#include "ir/schema.h"
#include "kernels/kernel.h"
#include "passes/pass.h"

namespace oarlock {
namespace {

using Edit = void (*)(Op&, PassContext&);

// Each op of the type is a rewrite. The options choose those that are `edit`; the rest only
// rebuild.
Pass& DefineEdit(std::string_view name, Edit edit) {
  return DefinePass(name, "Wrong")
      .Option("op", "softmax", "The type to edit")
      .Option("from", 1, "The first of them to get wrong")
      .Option("size", 0, "Only those with such a dimension in their main result")
      .Run([=](PassContext& context) {
        Rewriter& rewriter = context.rewriter();
        int count = 0;
        for (Op* op : EditableOps(context.graph())) {
          if (!op->Is(context.options().String("op"))) continue;
          rewriter.Apply(name, *op, [&] {
            const int64_t size = context.options().Int("size");
            if (++count < context.options().Int("from") ||
                (size > 0 && std::ranges::count(MainResult(*op)->type().dims(), size) == 0)) {
              rewriter.Rebuild(*op, OpSpec(*op));
            } else {
              edit(*op, context);
            }
            return true;
          });
        }
        return absl::OkStatus();
      });
}

// It replaces no value, so --check has nothing to compare.
void Mistune(Op& op, PassContext& context) {
  const AttrReader options = context.options();
  context.rewriter().Edit().SetAttrs(
      op, OpSpec(op).Attr(options.String("attr"), options.Float("value")).attrs);
}

// All its edits are one rewrite.
absl::Status MistuneLast(PassContext& context) {
  Op* last = nullptr;
  for (Op* op : EditableOps(context.graph())) {
    if (op->Is("layer_norm")) last = &context.rewriter().Rebuild(*op, OpSpec(*op));
  }
  if (last) context.rewriter().Rebuild(*last, OpSpec(*last).Attr("epsilon", 0.5));
  return absl::OkStatus();
}

// Right, at every other op of the type.
absl::Status RebuildAlternate(PassContext& context) {
  int64_t count = context.options().Int("skip");
  for (Op* op : EditableOps(context.graph())) {
    if (!op->Is(context.options().String("op")) || count++ % 2 == 1) continue;
    context.rewriter().Apply("rebuild", *op, [&] {
      context.rewriter().Rebuild(*op, OpSpec(*op));
      return true;
    });
  }
  return absl::OkStatus();
}

// Right, unless the result overwrites the operand, which its schema allows.
absl::StatusOr<Kernel> PrepareNaiveSoftmax(KernelSetup& setup) {
  return Kernel([x = setup.In("X"), out = setup.Out("Out")](KernelArgs& args) {
    const int64_t width = x.type.dim(-1);
    const float* in = args.In<float>(x);
    for (int64_t i = 0; i < x.type.size(); ++i) {
      double sum = 0;
      for (int64_t j = 0; j < width; ++j) sum += std::exp(double{in[i - i % width + j]} - in[i]);
      args.Out<float>(out)[i] = static_cast<float>(1 / sum);
    }
    return absl::OkStatus();
  });
}

}  // namespace

OARLOCK_SCHEMAS {
  Define("naive_softmax").In("X").Out("Out").Infer(SameType("X", "Out")).InPlace("X", "Out");
  Define("fatal_softmax").In("X").Out("Out").Infer(SameType("X", "Out"));
  Define("foreign_softmax").In("X").Out("Out").Infer(SameType("X", "Out"));
}

OARLOCK_KERNELS {
  RegisterKernel(Device::kCpu, "naive_softmax", PrepareNaiveSoftmax);
  RegisterKernel(Device::kCpu, "fatal_softmax", [](KernelSetup&) {
    return Kernel([](KernelArgs&) -> absl::Status { std::abort(); });
  });
}

OARLOCK_PASSES {
  DefineEdit("mistune", Mistune)
      .Option("attr", "epsilon", "The attribute to set")
      .Option("value", 0.5, "Its new value");
  DefineEdit("sink",
             [](Op& op, PassContext& context) { context.rewriter().Move(op, op.block().yield()); });
  DefineEdit("stop-gradient", [](Op& op, PassContext& context) {
    Flag& flag = context.rewriter().Edit().declaration(*MainResult(op)->home()).flags.stop_gradient;
    flag = flag == Flag::kTrue ? Flag::kFalse : Flag::kTrue;
  });
  DefineEdit("lose-weight", [](Op& op, PassContext& context) {
    context.rewriter().Edit().details(*op.Input("Scale")->home()).weight = {};
  });
  DefineEdit("segfault", [](Op&, PassContext&) { std::raise(SIGSEGV); });
  DefineEdit("throw", [](Op&, PassContext&) { throw std::out_of_range("no such axis"); });
  DefineEdit("break-invariant", [](Op& op, PassContext&) { OARLOCK_CHECK(op.operands().empty()); });
  DefineEdit("hang", [](Op&, PassContext&) {
    while (true) pause();
  });
  DefinePass("mistune-last", "Wrong").Run(MistuneLast);
  DefinePass("crash-at-once", "Wrong").Run([](PassContext&) -> absl::Status { std::abort(); });
  DefinePass("hang-at-last", "Wrong")
      .Add({"right", m::Op("tanh", {m::Any()}), [](const Match&, Rewriter&) { return false; }})
      .Run([](PassContext&) -> absl::Status {
        while (true) pause();
      });
  DefinePass("rebuild-alternate", "Right")
      .Option("op", "softmax", "The type to rebuild")
      .Option("skip", 0, "1 takes the others")
      .Run(RebuildAlternate);

  const Pattern x = m::Any();
  const Pattern y = m::Any();
  DefinePass("add-after-relu", "Wrong")
      .Add({"add-after-relu", m::Op("relu", {m::Op("elementwise_add", {x, y}).Attr("axis", 1)}),
            m::Op("elementwise_add", {m::Op("relu", {x}), y}).Attr("axis", 1)});
  DefinePass("relu-is-bounded", "Wrong for large numbers")
      .Add({"bounded", m::Op("relu", {x}), m::Op("clip", {x}).Attr("min", 0.0).Attr("max", 100.0)});
  DefinePass("foreign-is-tanh", "Wrong, after foreign-softmax")
      .Add({"back", m::Op("foreign_softmax", {x}), m::Op("tanh", {x})});
  DefinePass("tanh-is-sigmoid", "Wrong")
      .Add({"sigmoid", m::Op("tanh", {x}), m::Op("sigmoid", {x})});
  const auto fatal = [](const Value&) { return std::raise(SIGSEGV) != 0; };
  DefinePass("fatal-condition", "Crashes as it matches")
      .Add({"fatal", m::Op("softmax", {m::Any().Where("no crash", fatal)}).AnyAttrs(), x});
  for (const std::string kind : {"naive", "fatal", "foreign"}) {
    DefinePass(kind + "-softmax", "Right, but for its kernel")
        .Add({kind, m::Op("softmax", {x}), m::Op(kind + "_softmax", {x})});
  }
}

}  // namespace oarlock
