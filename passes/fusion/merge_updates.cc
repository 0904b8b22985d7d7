// Makes one op of the updates of many parameters, and one of their gradients' norms. A GPU then
// starts one kernel for each, where most of the single ones would be too small to fill it.
//
//   adam(a, ...), adam(b, ...)             -> joint_adam([a, b], ...)
//   squared_l2_norm(a), squared_l2_norm(b) -> joint_squared_l2_norm([a, b])
//
// The joint op takes the place of the last, so none may have a reader before that.
#include <algorithm>

#include "absl/strings/strip.h"
#include "llvm/ADT/DenseMap.h"
#include "ops/paddle/optimizer.h"
#include "passes/pass.h"

namespace oarlock::tuning {
namespace {

using elementwise::kPerParameterAttrs;
using Ops = std::vector<Op*>;

// Null if the op cannot be part of one.
const Schema* JointSchema(const Op& op) {
  const auto is_plain = [](const Use& use) {
    return use.get() && use.get()->type().dense() &&
           use.user().SlotOf(use).kind == SlotKind::kStored;
  };
  if (!op.schema() || op.schema()->user || op.operands().empty() ||
      !std::ranges::all_of(op.operands(), is_plain) ||
      !IsFloat(op.operands()[0].get()->type().dtype()))
    return nullptr;
  return elementwise::JointSchemaOf(op);
}

bool IsOwnAttr(Symbol name) {
  return name == "with_decay" || llvm::is_contained(kPerParameterAttrs, name.str());
}

bool AreAlike(const Op& a, const Op& b, const Schema& joint) {
  const auto same_input = [&](const SlotSchema& slot) {
    const Value* x = a.Input(slot.name.str());
    const Value* y = b.Input(slot.name.str());
    return slot.list && x && y ? x->type().dtype() == y->type().dtype() : x == y;
  };
  const auto same_output = [&](const SlotSchema& slot) {
    return !a.Output(slot.name.str()) == !b.Output(slot.name.str());
  };
  const auto same_attrs = [&](const Op& op, const Op& other) {
    return std::ranges::all_of(op.stored_attrs(), [&](const Attr& attr) {
      const AttrValue* theirs = other.attrs().Find(attr.name.str());
      return !joint.FindDeclared(attr.name.str()) || IsOwnAttr(attr.name) ||
             (theirs && *theirs == attr.value);
    });
  };
  return a.type() == b.type() && std::ranges::all_of(joint.inputs, same_input) &&
         std::ranges::all_of(joint.outputs, same_output) && same_attrs(a, b) && same_attrs(b, a);
}

OpSpec JointSpec(const Ops& ops, const Schema& joint) {
  const Op& first = *ops.front();
  OpSpec spec(joint.type);
  for (const SlotSchema& slot : joint.inputs) {
    if (!first.Input(slot.name.str())) continue;
    std::vector<Value*> values;
    for (const Op* op : std::span(ops).first(slot.list ? ops.size() : 1))
      values.push_back(op->Input(slot.name.str()));
    spec.In(slot.name, values);
  }
  for (const SlotSchema& slot : joint.outputs) {
    if (!first.Output(slot.name.str())) continue;
    std::vector<OpSpec::Result> results;
    for (const Op* op : ops) {
      const Value& result = *op->Output(slot.name.str());
      results.push_back({result.home(), result.type()});
    }
    spec.Out(slot.name, results);
  }
  for (const Attr& attr : first.stored_attrs()) {
    if (joint.FindDeclared(attr.name.str()) && !IsOwnAttr(attr.name)) spec.attrs.push_back(attr);
  }
  for (const std::string_view name : kPerParameterAttrs) {
    if (!joint.FindDeclared(name)) continue;
    const bool is_text = name == "regularization_method";
    std::vector<double> numbers;
    std::vector<std::string> texts;
    for (const Op* op : ops) {
      if (is_text) {
        texts.emplace_back(op->attrs().String(name));
      } else {
        const bool counts = name != "coeff" || op->attrs().Bool("with_decay");
        numbers.push_back(counts ? op->attrs().Float(name) : 0);
      }
    }
    is_text ? spec.Attr(name, texts) : spec.Attr(name, numbers);
  }
  if (joint.FindDeclared("with_decay")) spec.Attr("with_decay", true);
  return spec;
}

void Merge(const Ops& ops, Rewriter& rewriter) {
  if (ops.size() < 2) return;
  rewriter.Apply("joint", *ops.back(), [&] {
    const Schema& schema = *JointSchema(*ops.front());
    const Op& joint = rewriter.Create(*ops.back(), JointSpec(ops, schema));
    std::vector<Value*> old_values;
    std::vector<Value*> new_values;
    for (const SlotSchema& slot : schema.outputs) {
      for (const auto& [op, result] : llvm::zip(ops, joint.Outputs(slot.name.str()))) {
        Value* old = op->Output(slot.name.str());
        if (!old || !old->HasUses()) continue;
        old_values.push_back(old);
        new_values.push_back(&result);
      }
    }
    return !old_values.empty() && rewriter.Replace(old_values, new_values);
  });
}

// Whether its gradient may as well be kept to the end: it is small, or waits for a global norm.
bool CanWait(const Op& op) {
  constexpr int64_t kSmall = 4096;
  const Value* parameter = op.Input("Param");
  return op.Input("GradScale") ||
         (parameter && parameter->type().IsStatic() && parameter->type().size() <= kSmall);
}

// Lists the ops that can be joined, with each list complete when an op reads one of its results.
std::vector<Ops> JoinableOps(const Block& block, bool all) {
  // Analyses pair each result of an op with its operands, which takes quadratic time.
  constexpr size_t kLongestList = 512;
  std::vector<Ops> lists;
  std::vector<size_t> open;
  llvm::DenseMap<const Op*, size_t> list_of;
  for (Op& op : block.ops()) {
    for (const Use& use : op.operands()) {
      const auto source = use.get() ? list_of.find(use.get()->op()) : list_of.end();
      if (source != list_of.end()) std::erase(open, source->second);
    }
    const Schema* joint = JointSchema(op);
    if (!joint || !(all || CanWait(op))) continue;
    const auto takes = [&](size_t list) { return AreAlike(*lists[list].front(), op, *joint); };
    const auto found = std::ranges::find_if(open, takes);
    const size_t list = found != open.end() ? *found : open.emplace_back(lists.size());
    lists.resize(std::max(lists.size(), list + 1));
    lists[list_of[&op] = list].push_back(&op);
    if (lists[list].size() == kLongestList) std::erase(open, list);
  }
  return lists;
}

}  // namespace

OARLOCK_PASSES {
  DefinePass("merge-updates", "Makes one op of all parameters' updates, and one of their norms")
      .KeepsGradients()
      .DefaultGoal(Goal::kRun)
      .SharesName()
      .Option("all", true, "Also those for which gradients must then be kept longer")
      .Run([](PassContext& context) {
        for (const Ops& ops : JoinableOps(context.graph().top(), context.options().Bool("all")))
          Merge(ops, context.rewriter());
        return absl::OkStatus();
      });
}

}  // namespace oarlock::tuning
