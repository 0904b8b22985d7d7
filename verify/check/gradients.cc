#include "verify/check/gradients.h"

#include "ir/emitter.h"
#include "ir/program.h"
#include "ir/user_ops.h"
#include "passes/manager.h"
#include "runtime/evaluate.h"
#include "verify/check/whole_program.h"

namespace oarlock::check {
namespace {

constexpr int64_t kMostElements = 1 << 18;

// A program whose outputs are the gradients of sum(value * weights), with the leaves as inputs.
class GradientProgram {
 public:
  GradientProgram(const Cone& cone, Sizing& sizing) : cone_(cone), sizing_(sizing) {}

  std::unique_ptr<Graph> Of(const Value& value) && {
    std::vector<Value*> wanted;
    for (const Value* leaf : cone_.leaves()) {
      const Fact& fact = sizing_.Of(*leaf);
      Value* copy = copies_[leaf] =
          fact.data ? &Constant(fact.data) : &Input(leaf->name(), fact.type);
      if (!fact.data && IsFloat(fact.type.dtype()) && !leaf->stop_gradient())
        wanted.push_back(copy);
    }
    const Term result = emitter_(Copy(value));
    Terms terms = {Total(result, Input("weights", sizing_.Of(cone_.old_value()).type))};
    // So that a leaf which one side does not reach has a gradient there too.
    std::vector<std::string> names;
    for (Value* leaf : wanted) {
      const Term nothing = emitter_.Call("scale", {Total(emitter_(leaf), *leaf)}, {{"scale", 0.0}});
      terms.push_back(
          emitter_.Call("cast", {nothing}, {{"out_dtype", static_cast<int>(result.dtype())}}));
      names.emplace_back(leaf->name());
    }
    Require(!names.empty(), "no gradient flows");
    Value* loss = emitter_.Call("sum", terms).get();
    builder_.Rename(*loss->home(), "@loss");
    builder_.Insert(graph_->top(), nullptr, OpSpec(kYield).In(kOutputsSlot, loss));
    Pipeline steps = OrRaise(ParsePipeline("differentiate{loss=@loss;wrt=x}"));
    std::ranges::find(steps[0].options, Symbol("wrt"), &Attr::name)->value = names;
    OrRaise(PassManager(*graph_, {.evaluate = EvaluateOp}).Run(steps));
    Op& yield = graph_->top().yield();
    OpSpec outputs(yield);
    llvm::erase(outputs.inputs[0].values, loss);
    builder_.Erase(yield);
    builder_.Insert(graph_->top(), nullptr, outputs);
    return std::move(graph_);
  }

 private:
  Value& Input(std::string_view name, Type type) {
    Require(type.IsStatic() && type.size() <= kMostElements, "it is too large");
    Variable& home = builder_.AddFreshVariable(graph_->top(), name, {type});
    return builder_.AddArgument(graph_->top(), ValueKind::kInput, home, type);
  }

  Value& Constant(const Tensor& tensor) {
    Require(tensor.size() <= kMostElements, "it is too large");
    Value& value = AddWeight(*graph_, "constant", tensor, {Flag::kTrue});
    known_.Set(value, tensor, IsInteger(tensor.dtype()) ? tensor.ToInts() : Dims());
    return value;
  }

  Term Total(Term x, Value& factor) {
    return emitter_.Call("reduce_sum", {emitter_.Call("elementwise_mul", {x, emitter_(&factor)})},
                         {{"reduce_all", true}});
  }

  Value* Copy(const Value& given) {
    const Value& value = cone_.Resolve(given);
    if (Value* known = copies_.lookup(&value)) return known;
    if (const Tensor constant = cone_.constants().lookup(&value))
      return copies_[&value] = &Constant(constant);
    const Op& op = *value.op();
    OpSpec spec(op);
    for (OpSpec::Input& slot : spec.inputs) {
      for (Value*& operand : slot.values) operand = operand ? Copy(*operand) : nullptr;
    }
    for (OpSpec::Output& slot : spec.outputs) std::ranges::fill(slot.results, OpSpec::Result());
    const AttrList attrs = std::exchange(spec.attrs, {});
    const Op& copy = emitter_.Emit(std::move(spec), attrs).op();
    for (const Value& result : op.results()) {
      Value& twin = *(copies_[&result] = &copy.results()[result.index()]);
      if (result.stop_gradient() && &result != &cone_.old_value())
        builder_.declaration(*twin.home()).flags.stop_gradient = Flag::kTrue;
    }
    return copies_[&value];
  }

  const Cone& cone_;
  Sizing& sizing_;
  std::unique_ptr<Graph> graph_ = std::make_unique<Graph>();
  Builder builder_{*graph_};
  KnownValues known_;
  Emitter emitter_{graph_->top(), known_};
  llvm::DenseMap<const Value*, Value*> copies_;
};

}  // namespace

absl::Status CompareGradients(const Cone& cone, Sizing& sizing, uint64_t seed) {
  std::unique_ptr<Graph> before;
  std::unique_ptr<Graph> after;
  const absl::Status built = Catching([&] {
    before = GradientProgram(cone, sizing).Of(cone.old_value());
    after = GradientProgram(cone, sizing).Of(cone.new_value());
  });
  if (!built.ok()) return absl::OkStatus();
  const std::vector<Sizing> sizings = ChooseSizings(*before);
  const absl::Status same =
      CompareWholePrograms(*before, *after, {.sizings = sizings, .seed = seed, .smooth = true})
          .status();
  return absl::IsAborted(same)
             ? absl::AbortedError(absl::StrCat("passes on another gradient: ", same.message()))
             : absl::OkStatus();
}

}  // namespace oarlock::check
