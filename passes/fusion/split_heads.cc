// Attention splits one projection into queries, keys and values, and transposes each. Splitting
// last copies the elements once where that copied them twice, since parts along axis 0 are views:
//
//   transpose(reshape(part)) for each part of split(x) -> unbind(transpose(reshape(x)))
//   concat(reshape(transpose(part)) for each part)     -> reshape(transpose(stack(parts)))
//
// The second is the gradient of the first.
#include <algorithm>

#include "passes/pass.h"

namespace oarlock::tuning {
namespace {

// The one reader of the value if that is of this type, and reads nothing else.
Op* OnlyReader(const Value& value, std::string_view type) {
  Op* reader = value.HasOneUse() ? &(*value.uses().begin()).user() : nullptr;
  return reader && reader->Is(type) && reader->operands().size() == 1 && MainResult(*reader)
             ? reader
             : nullptr;
}

// The op of this type that gives the value to its one reader, if it has only one operand.
Op* OnlySource(const Value* value, std::string_view type) {
  Op* source = value && value->HasOneUse() ? value->op() : nullptr;
  return source && source->Is(type) && source->operands().size() == 1 ? source : nullptr;
}

// The parts of a tensor along one axis, each seen in one shape that keeps the axes before that.
class Heads {
 public:
  Heads(const Op& op, Type whole) : axis(op.attrs().Int("axis")), whole_(whole.dims()) {
    if (axis < 0) axis += whole.rank();
  }

  bool Add(const Dims& own_shape, const Op& transpose) {
    Dims own_order = transpose.attrs().Ints("axis");
    for (int64_t& each : own_order) each += each < 0 ? std::ssize(own_order) : 0;
    if (order.empty()) std::tie(shape, order) = std::tie(own_shape, own_order);
    return axis > 0 && axis < std::ssize(shape) && axis < std::ssize(whole_) &&
           order == own_order && MustEqual(shape, own_shape) &&
           MustEqual(Front(shape), Front(whole_)) && IsSized(shape) && IsSized(whole_);
  }

  // As the attribute of a reshape, in which 0 keeps a length.
  Dims Listed(Dims dims) const {
    std::fill_n(dims.begin(), axis, 0);
    return dims;
  }

  int64_t axis;
  Dims shape;
  Dims order;

 private:
  Dims Front(const Dims& dims) const { return {dims.begin(), dims.begin() + axis}; }
  bool IsSized(const Dims& dims) const {
    return std::all_of(dims.begin() + axis, dims.end(), [](Dim length) { return length > 0; });
  }

  const Dims whole_;
};

bool SplitLast(Op& split, Rewriter& rewriter) {
  if (split.operands().size() != 1 || split.results().size() < 2) return false;
  Heads heads(split, split.Input("X")->type());
  std::vector<Value*> turned;
  for (const Value& result : split.results()) {
    const Op* reshape = OnlyReader(result, "reshape2");
    const Op* transpose = reshape ? OnlyReader(*MainResult(*reshape), "transpose2") : nullptr;
    if (!transpose || !heads.Add(MainResult(*reshape)->type().dims(), *transpose)) return false;
    turned.push_back(MainResult(*transpose));
  }
  Dims shape = heads.Listed(heads.shape);
  shape.insert(shape.begin() + heads.axis, std::ssize(turned));
  Dims order = {heads.axis};
  for (int64_t each : heads.order) order.push_back(each + (each >= heads.axis));
  Value* x = &rewriter.Create(OpSpec("reshape2").In("X", split.Input("X")).Attr("shape", shape));
  x = &rewriter.Create(OpSpec("transpose2").In("X", x).Attr("axis", order));
  const std::vector<OpSpec::Result> fresh(turned.size());
  const Op& unbind = rewriter.Create(split, OpSpec("unbind").In("X", x).Out("Out", fresh));
  std::vector<Value*> parts;
  for (Value& result : unbind.results()) parts.push_back(&result);
  return rewriter.Replace(turned, parts);
}

bool JoinFirst(Op& concat, Rewriter& rewriter) {
  const size_t count = concat.Inputs("X").size();
  if (count < 2 || count != concat.operands().size() || !MainResult(concat)) return false;
  const Type whole = MainResult(concat)->type();
  Heads heads(concat, whole);
  std::vector<Value*> parts;
  for (const Use& use : concat.operands()) {
    const Op* reshape = OnlySource(use.get(), "reshape2");
    const Op* transpose = reshape ? OnlySource(reshape->Input("X"), "transpose2") : nullptr;
    if (!transpose || !heads.Add(reshape->Input("X")->type().dims(), *transpose)) return false;
    parts.push_back(transpose->Input("X"));
  }
  Dims order = heads.order;
  for (int64_t& each : order) ++each;
  order.insert(order.begin() + heads.axis, 0);
  Value* x = &rewriter.Create(OpSpec("stack").In("X", parts).Attr("axis", 0));
  x = &rewriter.Create(OpSpec("transpose2").In("X", x).Attr("axis", order));
  return rewriter.Replace(concat,
                          OpSpec("reshape2").In("X", x).Attr("shape", heads.Listed(whole.dims())));
}

}  // namespace

OARLOCK_PASSES {
  DefinePass("split-heads", "Transposes the parts of a split at once, before they are split")
      .DefaultGoal(Goal::kRun)
      .SharesName()
      .Run([](PassContext& context) {
        Rewriter& rewriter = context.rewriter();
        for (Op* op : EditableOps(context.graph())) {
          if (op->erased()) continue;
          if (op->Is("split")) {
            rewriter.Apply("split-last", *op, [&] { return SplitLast(*op, rewriter); });
          } else if (op->Is("concat")) {
            rewriter.Apply("join-first", *op, [&] { return JoinFirst(*op, rewriter); });
          }
        }
        return absl::OkStatus();
      });
}

}  // namespace oarlock::tuning
