// Attributes that only some of Paddle's releases or devices honour. Each becomes plain ops if the
// release that wrote the file honoured it, and its default otherwise.
#include <algorithm>

#include "ir/program.h"
#include "ir/schema.h"
#include "passes/pass.h"
#include "passes/repairs/repairs.h"

namespace oarlock {
namespace {

// Writes the ops that take the place of one.
class Spelling {
 public:
  Spelling(Rewriter& rewriter, Op& op) : rewriter_(rewriter), op_(op) {}

  Value* In(std::string_view slot) const { return op_.Input(slot); }
  Value* Add(OpSpec spec) { return MainResult(rewriter_.Create(op_, std::move(spec))); }
  Value* Scale(Value* x, double scale, double bias = 0) {
    return Add(OpSpec("scale").In("X", x).Attr("scale", scale).Attr("bias", bias));
  }

  // The last op, which takes over the result and the bookkeeping.
  void End(OpSpec spec, Symbol slot) {
    Value& result = op_.results()[0];
    for (const Attr& attr : op_.stored_attrs()) {
      if (IsBookkeeping(attr.name.str())) spec.attrs.push_back(attr);
    }
    // No kernel computes the old op, so this is no rewrite for --check to compare.
    Op& last = rewriter_.Create(op_, spec.Out(slot, result.home(), result.type()));
    rewriter_.Edit().ReplaceAllUses(result, last.results()[0]);
    rewriter_.Erase(op_);
  }

 private:
  Rewriter& rewriter_;
  Op& op_;
};

OpSpec Binary(Symbol type, Value* x, Value* y) { return OpSpec(type).In("X", x).In("Y", y); }

// With `dy`, the gradient.
OpSpec Clip(Value* x, double high, Value* dy = nullptr) {
  OpSpec spec(dy ? "clip_grad" : "clip");
  if (dy) spec.In("Out@GRAD", dy);
  return spec.In("X", x).Attr("max", high).Attr("min", 0.0);
}

using Numbers = std::span<const double>;

// x * sigmoid(beta * x), whose slope is that of the plain swish at beta * x.
void Swish(Spelling& op, Numbers beta) {
  Value* scaled = op.Scale(op.In("X"), beta[0]);
  if (Value* dy = op.In("Out@GRAD"))
    return op.End(OpSpec("swish_grad").In("Out@GRAD", dy).In("X", scaled), "X@GRAD");
  op.End(Binary("elementwise_mul", op.In("X"), op.Add(OpSpec("sigmoid").In("X", scaled))), "Out");
}

void Relu6(Spelling& op, Numbers threshold) {
  if (Value* dy = op.In("Out@GRAD")) return op.End(Clip(op.In("Out"), threshold[0], dy), "X@GRAD");
  op.End(Clip(op.In("X"), threshold[0]), "Out");
}

// x / scale * clip(x + offset, 0, threshold)
void HardSwish(Spelling& op, Numbers numbers) {
  const double threshold = numbers[0];
  const double scale = numbers[1];
  const double offset = numbers[2];
  Value* x = op.In("X");
  Value* dy = op.In("Out@GRAD");
  Value* shifted = op.Scale(x, 1, offset);
  Value* gate = op.Add(Clip(shifted, threshold));
  Value* scaled = op.Scale(dy ? dy : x, 1 / scale);
  if (!dy) return op.End(Binary("elementwise_mul", scaled, gate), "Out");
  Value* direct = op.Add(Binary("elementwise_mul", scaled, gate));
  Value* of_gate = op.Add(Binary("elementwise_mul", scaled, x));
  op.End(Binary("elementwise_add", direct, op.Add(Clip(shifted, threshold, of_gate))), "Out");
}

struct Activation {
  std::string_view type;
  int64_t ignored_since;  // The version of Paddle, as a file has it.
  std::vector<std::pair<const char*, double>> defaults;
  void (*expand)(Spelling&, Numbers);
};

double NumberOr(const Op& op, std::string_view name, double usual) {
  const AttrValue* stored = FindAttr(op.stored_attrs(), name);
  return stored && !stored->ToFloats().empty() ? stored->ToFloats()[0] : usual;
}

// The activation or its gradient, if an attribute has not its default.
const Activation* UnusualActivation(const Op& op) {
  static const auto& activations = *new std::vector<Activation>{
      {"swish", 2'006'000, {{"beta", 1}}, Swish},
      {"relu6", 2'006'000, {{"threshold", 6}}, Relu6},
      {"hard_swish", 2'005'000, {{"threshold", 6}, {"scale", 6}, {"offset", 3}}, HardSwish},
  };
  const std::string_view type = ForwardType(op).empty() ? op.type().str() : ForwardType(op);
  const auto found = std::ranges::find(activations, type, &Activation::type);
  const auto differs = [&](const std::pair<const char*, double>& attr) {
    return NumberOr(op, attr.first, attr.second) != attr.second;
  };
  return found != activations.end() && std::ranges::any_of(found->defaults, differs) ? &*found
                                                                                     : nullptr;
}

// Paddle's CPU kernel ignores rescale_grad for a dense gradient. One of half precision stays as it
// is: no such kernel takes it, and scaling it beforehand would lose bits.
bool RescalesGradient(const Op& op) {
  static const Symbol momentum = "momentum";
  static const Symbol merged = "merged_momentum";
  if (op.type() != momentum && op.type() != merged) return false;
  const auto is_plain = [](const Use& use) {
    const Type type = use.get() ? use.get()->type() : Type();
    return type.dense() && (type.dtype() == DType::kF32 || type.dtype() == DType::kF64);
  };
  return op.attrs().Float("rescale_grad") != 1 && std::ranges::all_of(op.Inputs("Grad"), is_plain);
}

void ScaleGradients(Rewriter& rewriter, Op& op) {
  std::vector<Value*> gradients;
  for (const Use& use : op.Inputs("Grad"))
    gradients.push_back(Spelling(rewriter, op).Scale(use.get(), op.attrs().Float("rescale_grad")));
  rewriter.Rebuild(op, OpSpec(op).In("Grad", gradients).Attr("rescale_grad", 1.0));
}

absl::Status SpellOut(Rewriter& rewriter, Op& op, const Activation& activation) {
  OpSpec plain(op);
  std::vector<double> numbers;
  for (const auto& [name, usual] : activation.defaults) {
    numbers.push_back(NumberOr(op, name, usual));
    plain.Attr(name, usual);
  }
  // A file without a version is from before Paddle 1.6, or is not from a release.
  const bool ignored = rewriter.graph().info().version.value_or(0) >= activation.ignored_since;
  if (ignored || !MainResult(op)) {
    rewriter.Edit().SetAttrs(op, plain.attrs);
    return absl::OkStatus();
  }
  const auto is_given = [&](const SlotSchema& slot) {
    return slot.optional || op.Input(slot.name.str());
  };
  OARLOCK_REQUIRE(op.results().size() == 1 && std::ranges::all_of(op.schema()->inputs, is_given),
                  Describe(op), " lacks an operand, or has not one result");
  Spelling expansion(rewriter, op);
  activation.expand(expansion, numbers);
  return absl::OkStatus();
}

absl::Status MakeExplicit(PassContext& context) {
  for (Op* op : EditableOps(context.graph())) {
    if (RescalesGradient(*op)) {
      ScaleGradients(context.rewriter(), *op);
    } else if (const Activation* activation = UnusualActivation(*op)) {
      OARLOCK_RETURN_IF_ERROR(SpellOut(context.rewriter(), *op, *activation));
    }
  }
  return absl::OkStatus();
}

}  // namespace

bool NeedsAttributeRepair(const Graph& graph) {
  const auto has_one = [](const Op& op) { return RescalesGradient(op) || UnusualActivation(op); };
  return std::ranges::any_of(graph.blocks(), [&](const Block* block) {
    return std::ranges::any_of(block->ops(), has_one);
  });
}

OARLOCK_PASSES {
  DefinePass(kAttributeRepair, "Spells out the attributes that only some Paddles honour")
      .KeepsGradients()
      .Run(MakeExplicit);
}

}  // namespace oarlock
