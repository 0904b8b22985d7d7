// Gradients by the ops that Paddle's own append_backward would choose.
#include <algorithm>

#include "ir/program.h"
#include "ir/rewrite/complete.h"
#include "llvm/ADT/STLExtras.h"
#include "passes/training/backward.h"

namespace oarlock {
namespace {

// Stock Paddle's gradient kernel is wrong for some values (docs/differences.md), so that an export
// is better off with the derived ops.
bool IsWrongInPaddle(const Op& op) {
  constexpr std::string_view kTypes[] = {
      "deformable_conv", "deformable_conv_v1", "eigvalsh", "index_put",       "mish",
      "p_norm",          "reduce_prod",        "scatter",  "shuffle_channel", "soft_relu",
      "spectral_norm",   "triangular_solve",   "unpool",   "unpool3d"};
  if (op.Is("gather")) return op.attrs().Int("axis") != 0 || op.Input("Axis");
  if (op.type().str().ends_with("_transpose"))
    return op.attrs().String("data_format").ends_with('C');
  if (op.Is("reduce_max") || op.Is("reduce_min")) return op.attrs().Int("out_dtype") >= 0;
  if (op.Is("softmax_with_cross_entropy")) return op.attrs().Bool("soft_label");
  return llvm::is_contained(kTypes, op.type().str());
}

class Chooser {
 public:
  Chooser(const Op& op, Emitter& emitter, const Terms& gradients, const std::vector<bool>& wanted)
      : op_(op), emitter_(emitter), gradients_(gradients), wanted_(wanted) {}

  // For a linear op, whose gradient is an ordinary op.
  std::optional<Terms> Transposed() const {
    const std::string_view slot = op_.Is("print") ? "In" : "X";
    for (const Use& use : op_.operands()) {
      if (wanted_[use.index()] && op_.SlotOf(use).name != slot) return std::nullopt;
    }
    const Value* main = MainResult(op_);
    const Term gradient =
        main && (gradients_[main->index()] || op_.SlotOf(*main).size > 1) ? Linear() : Term();
    return gradient ? std::optional(Terms(wanted_.size(), gradient)) : std::nullopt;
  }

  std::optional<Terms> ByGradientOp() const {
    const Schema* schema = GradientSchema(op_.type());
    if (!schema || !op_.regions().empty() || IsIdleDropout() || !Serves(*schema))
      return std::nullopt;
    if (IsWrongInPaddle(op_) && (op_.schema()->gradient || Expand(op_, emitter_.known()).ok()))
      return std::nullopt;
    OpSpec spec(schema->type);
    for (const SlotSchema& slot : schema->inputs) {
      if (const std::vector<Value*> values = OperandsFor(slot); !values.empty())
        spec.In(slot.name, values);
    }
    for (const OpSpec::Input& slot : OpSpec(op_).inputs) {
      if (slot.kind == SlotKind::kAttribute) spec.inputs.push_back(slot);
    }
    for (const SlotSchema& slot : schema->outputs) {
      if (slot.gradient_of.empty()) {
        const Value& statistic = *op_.Input(slot.name.str());
        spec.Out(slot.name, statistic.home(), statistic.type());
        continue;
      }
      const std::span<Use> operands = op_.Inputs(slot.gradient_of.str());
      const bool made =
          PaddleNeedsGradient(schema->type.str(), slot.name.str()) ||
          std::ranges::any_of(operands, [&](Use& use) { return wanted_[use.index()]; });
      spec.Out(slot.name, std::vector<OpSpec::Result>(made ? operands.size() : 0));
    }
    AttrList attrs = op_.stored_attrs();
    std::erase_if(attrs, [](const Attr& attr) { return IsBookkeeping(attr.name.str()); });
    // Only an optimizer takes the rows of a sparse gradient, in which Paddle forgets the padding.
    if (const Value* table = op_.Input("W");
        table && FindAttr(attrs, "is_sparse") &&
        (table->kind() != ValueKind::kState || op_.attrs().Int("padding_idx") != -1))
      std::erase_if(attrs, [](const Attr& attr) { return attr.name == "is_sparse"; });
    // Or stock Paddle would take the running statistics, which the op itself did not.
    if (FindAttr(attrs, "trainable_statistics") && op_.attrs().Bool("trainable_statistics")) {
      for (Attr& attr : attrs) attr.value = attr.name == "is_test" ? AttrValue(false) : attr.value;
    }
    const Emitted made = emitter_.Emit(std::move(spec), attrs);
    Terms given(wanted_.size());
    for (const SlotSchema& slot : schema->outputs) {
      for (const auto [use, gradient] :
           llvm::zip(op_.Inputs(slot.gradient_of.str()), made.List(slot.name.str())))
        given[use.index()] = gradient;
    }
    return given;
  }

 private:
  Term In(std::string_view slot) const { return emitter_(op_.Input(slot)); }

  Term Main() const { return gradients_[MainResult(op_)->index()]; }

  Terms Gradients(std::string_view slot) const {
    Terms terms;
    for (Value& result : op_.Outputs(slot)) {
      const Term gradient = gradients_[result.index()];
      terms.push_back(gradient ? gradient : emitter_.Call("fill_zeros_like", {emitter_(&result)}));
    }
    return terms;
  }

  // It only scales, and has no mask for Paddle's gradient op.
  bool IsIdleDropout() const {
    return op_.type().str().starts_with("dropout") && op_.attrs().Bool("is_test");
  }

  Term Linear() const {
    const auto is = [&](std::initializer_list<std::string_view> types) {
      return llvm::is_contained(types, op_.type().str());
    };
    const auto attr = [&](std::string_view name) { return Attr{name, *op_.attrs().Find(name)}; };
    if (is({"assign", "print", "increment", "to_device", "to_host"})) return Main();
    if (is({"sum", "grad_add"}) && Main().type().dense()) return Main();
    if (is({"scale"})) return emitter_.Call("scale", {Main(), In("ScaleTensor")}, {attr("scale")});
    if (is({"cast"}) && IsFloat(In("X").dtype()) && IsFloat(Main().dtype()))
      return emitter_.Call("cast", {Main()}, {{"out_dtype", static_cast<int>(In("X").dtype())}});
    if (is({"unbind"})) return emitter_.Call("stack", Gradients("Out"), {attr("axis")});
    if (IsIdleDropout())
      return emitter_.Call(op_.type().str(), {Main()},
                           AttrsFor(op_.type().str(), OpView(op_, emitter_.known())));
    if (is({"flip"})) return emitter_.Call("flip", {Main()}, {attr("axis")});
    if (is({"sequence_reverse"})) return emitter_.Call("sequence_reverse", {Main()});
    if (!is({"split"})) return {};
    const NamedTerms operands = {{"X", Gradients("Out")}, {"AxisTensor", {In("AxisTensor")}}};
    return emitter_.Emit("concat", operands, {attr("axis")}).main();
  }

  // Whether it takes each gradient that there is, and gives each that is wanted.
  bool Serves(const Schema& schema) const {
    const Schema& forward = *op_.schema();
    const auto is_known = [&](const SlotSchema& slot) {
      const std::string_view name = slot.name.str();
      if (!slot.gradient_of.empty()) return forward.FindOutput(slot.gradient_of.str()) != nullptr;
      if (!forward.FindInput(name) && !forward.FindOutput(name)) return slot.optional;
      return slot.optional || slot.list || op_.Input(name) || op_.Output(name);
    };
    const auto is_taken = [&](const Value& result) {
      const auto slot =
          std::ranges::find(schema.inputs, op_.SlotOf(result).name, &SlotSchema::gradient_of);
      return !gradients_[result.index()] || (slot != schema.inputs.end() && !slot->shape_only);
    };
    const auto is_given = [&](const Use& use) {
      const auto slot =
          std::ranges::find(schema.outputs, op_.SlotOf(use).name, &SlotSchema::gradient_of);
      // An optional one, as of a convolution's bias, is only listed.
      return !wanted_[use.index()] ||
             (slot != schema.outputs.end() && (slot->list || !slot->optional));
    };
    const auto wants_sums = [&](const Use& use) {
      return wanted_[use.index()] && IsBatchStatistic(use);
    };
    return std::ranges::all_of(schema.inputs, is_known) &&
           (std::ranges::none_of(schema.outputs, &Symbol::empty, &SlotSchema::gradient_of) ||
            std::ranges::any_of(op_.operands(), wants_sums)) &&
           std::ranges::all_of(op_.results(), is_taken) &&
           std::ranges::all_of(op_.operands(), is_given);
  }

  std::vector<Value*> OperandsFor(const SlotSchema& slot) const {
    std::vector<Value*> values;
    const std::string_view name = slot.name.str();
    // That of a sum reads only shapes, for which a region need not keep its operands.
    if (op_.Is("elementwise_add") || op_.Is("elementwise_sub")) {
      if (name == "Out") return {};
      if (op_.block().owner() && op_.Input(name) && op_.Input(name)->type() == Main().type())
        return {Main().get()};
    }
    if (!slot.gradient_of.empty()) {
      const Value* result = op_.Output(slot.gradient_of.str());
      if (slot.optional && !slot.list && !(result && gradients_[result->index()])) return {};
      for (Term gradient : Gradients(slot.gradient_of.str())) values.push_back(gradient.get());
    } else if (const SlotSchema* input = op_.schema()->FindInput(name)) {
      // What the gradient op can do without need not be kept for it.
      const auto tied = std::ranges::find(op_.schema()->tied, slot.name, &SlotPair::input);
      const Value* update =
          tied == op_.schema()->tied.end() ? nullptr : op_.Output(tied->output.str());
      const bool spare = !op_.Is("data_norm") && (!update || op_.Writes(*update));
      if (slot.optional && !input->optional && spare) return {};
      for (const Use& use : op_.Inputs(name)) values.push_back(use.get());
    } else {
      for (Value& result : op_.Outputs(name)) {
        if (op_.Writes(result)) values.push_back(&result);
      }
    }
    return values;
  }

  const Op& op_;
  Emitter& emitter_;
  const Terms& gradients_;
  const std::vector<bool>& wanted_;
};

}  // namespace

bool IsBatchStatistic(const Use& use) {
  return use.user().Is("data_norm") && use.get() && use.get()->home()->persistable() &&
         use.user().SlotOf(use).name.str().starts_with("Batch");
}

const Schema* GradientSchema(Symbol type) {
  static const auto& schemas = *[] {
    auto* all = new llvm::DenseMap<const void*, const Schema*>;
    for (const Schema* schema : AllSchemas()) {
      if (!schema->gradient_of.empty()) (*all)[schema->gradient_of.key()] = schema;
    }
    return all;
  }();
  return schemas.lookup(type.key());
}

std::optional<Terms> PaddleGradients(const Op& op, Emitter& emitter, const Terms& gradients,
                                     const std::vector<bool>& wanted) {
  const Chooser chooser(op, emitter, gradients, wanted);
  std::optional<Terms> given = chooser.ByGradientOp();
  return given ? given : chooser.Transposed();
}

}  // namespace oarlock
