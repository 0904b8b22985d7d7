// Gradients through loops, branches and tensor arrays.
//
// The gradient of an array is an array that is at least as long. Zeros cannot take their shape from
// an element, nor from a value that may be undefined. They are then *small*: of length 1 along each
// open axis. A gradient that may be small is widened when it reaches the op that made its value.
#include <algorithm>

#include "ir/dims.h"
#include "ir/regions.h"
#include "llvm/ADT/STLExtras.h"
#include "ops/prim/prim.h"
#include "passes/training/backward.h"

namespace oarlock {
namespace {

Type ElementType(Type array) { return array.WithKind(TypeKind::kDense); }

// The condition of the branch that alone defines the value; null if there is none.
const Value* DefinedIf(const Value& value) {
  const Op* op = value.op();
  if (!op || !IsControlFlow(*op) || !HasTrait(*op, Trait::kBranch)) return nullptr;
  const Op* before = op->RegionOperands()[&value - op->RegionResults().data()].get()->op();
  return before && before->Is(kUndef) ? op->Input("Cond") : nullptr;
}

bool MayBeUndefined(const Value& value) {
  const Op* op = value.op();
  if (!op) return value.block().owner() && MayBeUndefined(*OperandOf(value)->get());
  return IsControlFlow(*op)
             ? MayBeUndefined(*op->RegionOperands()[&value - op->RegionResults().data()].get())
             : op->Is(kUndef);
}

const Value* OperandOfA(std::string_view type, const Value* value) {
  return value && value->op() && value->op()->Is(type) ? value->op()->Input("X") : nullptr;
}

// As `cond` writes it: each side is computed exactly if it is picked.
bool IsEitherOr(const Op& op) {
  const Value* test = OperandOfA("cast", op.Input("Mask"));
  return test && op.Inputs("X").size() == 2 && DefinedIf(*op.Input("X", 1)) == test &&
         OperandOfA("logical_not", DefinedIf(*op.Input("X", 0))) == test;
}

}  // namespace

Term Backward::SmallZeros(Type type) {
  Require(type.dtype() != DType::kUnknown, "an element type is unknown");
  Dims dims = WithoutSymbols(type).dims();
  std::ranges::replace(dims, kDynamic, 1);
  return writer_.emitter().Call("fill_constant", {},
                                {{"shape", dims}, {"dtype", static_cast<int>(type.dtype())}});
}

Term Backward::Small(Term gradient) {
  small_.insert(gradient.get());
  return gradient;
}

Term Backward::Widened(Term gradient, Value* value) {
  if (!small_.contains(gradient.get()) ||
      (gradient.type().IsStatic() && gradient.type() == value->type()))
    return gradient;
  Emitter& emitter = writer_.emitter();
  return emitter.Call("elementwise_add",
                      {emitter.Call("fill_zeros_like", {writer_(value)}), gradient});
}

// An undefined value has no type of its own.
Term Backward::Zeros(Value* value, Type type) {
  type = WithoutSymbols(type);
  if (type.IsStatic()) return SmallZeros(type);
  if (type.dense()) {
    return MayBeUndefined(*value) ? Small(SmallZeros(type))
                                  : writer_.emitter().Call("fill_zeros_like", {writer_(value)});
  }
  return writer_.ForEach(writer_.LengthOf(*value), writer_.NewArray(type), [&](Term zeros, Term i) {
    return writer_.Write(zeros, i, SmallZeros(ElementType(type)));
  });
}

Term Backward::AddArrays(Value* array, Term a, Term b) {
  return writer_.ForEach(writer_.LengthOf(*array), a, [&](Term sum, Term i) {
    Emitter& emitter = writer_.emitter();
    const Terms both = {emitter.Call("read_from_array", {sum, i}),
                        emitter.Call("read_from_array", {b, i})};
    return writer_.Write(sum, i, emitter.Call("elementwise_add", both));
  });
}

bool Backward::ThroughArray(const Op& op, const Terms& gradients) {
  Emitter& emitter = writer_.emitter();
  Value* x = op.Input("X");
  const Term index = writer_(op.Input("I"));
  if (op.Is("write_to_array")) {
    Value* before = op.Kept("Out")[0].get();
    if (flow_.Has(x)) Add(x, Small(emitter.Call("read_from_array", {gradients[0], index})));
    if (flow_.Has(before))
      Add(before, writer_.Write(gradients[0], index, SmallZeros(ElementType(gradients[0].type()))));
  } else if (op.Is("read_from_array")) {
    const Term sums = TakeOrZeros(x);
    const Terms both = {emitter.Call("read_from_array", {sums, index}), gradients[0]};
    Add(x, writer_.Write(sums, index, emitter.Call("elementwise_add", both)));
  } else if (op.Is("tensor_array_to_tensor")) {
    ThroughJoin(op, gradients[op.Output("Out")->index()]);
  } else {
    return false;
  }
  return true;
}

void Backward::ThroughJoin(const Op& op, Term gradient) {
  Value* array = op.Input("X");
  const int axis = gradient.Axis(op.attrs().Int("axis"));
  const bool stacked = op.attrs().Bool("use_stack");
  Emitter& emitter = writer_.emitter();
  const Dim each = stacked || !array->type().ranked() ? kDynamic : array->type().dim(axis);
  if (!stacked && !MustEqual(each, each)) {
    const AttrList attrs = AttrsFor(op.type().str(), OpView(op, emitter.known()));
    return Add(array,
               emitter.Call("tensor_array_to_tensor_grad", {writer_(array), gradient}, attrs));
  }
  const Term count = writer_.LengthOf(*array);
  const Term empty = writer_.NewArray(WithoutSymbols(array->type()));
  Add(array, writer_.ForEach(count, empty, [&](Term parts, Term i) {
    const Term whole = writer_(gradient.get());
    if (stacked) return writer_.Write(parts, i, Pick(whole, axis, Size(i)));
    const Size length = each >= 0 ? Size(each) : Length(whole, axis) / Size(writer_(count.get()));
    return writer_.Write(parts, i, SliceAxis(whole, axis, Size(i) * length, length));
  }));
}

void Backward::ThroughSelection(const Op& op, Term gradient) {
  for (const auto [index, use] : llvm::enumerate(op.Inputs("X"))) {
    Value* side = use.get();
    if (!flow_.Has(side)) continue;
    if (IsEitherOr(op)) {
      Add(side, gradient);
      continue;
    }
    Emitter& emitter = writer_.emitter();
    const Term mask = Reshape(writer_(op.Input("Mask")), {1});
    const Term zeros = Zeros(side, side->type());
    const NamedTerms operands = {{"X", {zeros, gradient}},
                                 {"Mask", {Convert(mask == index, DType::kI32)}}};
    const Term share = emitter.Emit("select_input", operands).main();
    Add(side, small_.contains(zeros.get()) ? Small(share) : share);
  }
}

void Backward::ThroughRegion(const Op& op, const Terms& gradients) {
  Require(HasFreeArguments(op),
          "it has no scalar condition, or is tied to Paddle's own backward part, which `rederive` "
          "would replace");
  const Block& region = *op.regions()[0];
  const bool loop = HasTrait(op, Trait::kLoop);
  const std::vector<Op*> ops(llvm::pointer_iterator(region.ops().begin()),
                             llvm::pointer_iterator(std::prev(region.ops().end())));

  // The reverse carries the gradients of what the region carries, and sums of what it captures.
  struct Link {
    Value* argument;
    Value* operand;
    Value* yielded = nullptr;
    Term gradient;  // Of the result.
    bool small = false;
    bool zero = false;  // It starts as zeros, and at most one run adds to it.
  };
  std::vector<Link> carried;
  std::vector<Link> read;
  Terms initial;
  std::vector<Type> types;
  for (Value* argument : region.arguments()) {
    Link link{argument, OperandOf(*argument)->get()};
    Type type = argument->type();
    if (argument->kind() == ValueKind::kCaptured) {
      if (!flow_.Has(argument)) continue;
      link.zero = !loop && type.dense() && !shares_.contains(link.operand);
      const Term sum = TakeOrZeros(link.operand);
      // Rows of a sparse gradient cannot be carried.
      initial.push_back(sum.type().kind() == type.kind()
                            ? sum
                            : writer_.emitter().Call("sum", {Zeros(link.operand, type), sum}));
    } else {
      Value& result = op.RegionResults()[argument->index()];
      link.yielded = region.yield().Inputs(kCarriedSlot)[argument->index()].get();
      link.gradient = gradients[result.index()];
      if (!link.gradient && !flow_.Has(argument)) continue;
      if (!loop && !flow_.Has(link.operand) && result.type().dense()) {
        read.push_back(link);
        continue;
      }
      initial.push_back(link.gradient ? link.gradient : Zeros(&result, result.type()));
      type = Join(result.type(), type);
    }
    // An argument that is not read may be undefined too.
    link.small = type.dense() && !type.IsStatic() &&
                 (small_.contains(initial.back().get()) || !flow_.Has(argument) ||
                  MayBeUndefined(*argument));
    carried.push_back(link);
    types.push_back(link.small ? WithoutSymbols(type) : type);
  }
  const Terms results = writer_.Reverse(op, initial, types, [&](const Terms& present) {
    for (const Link& link : read) Add(link.yielded, link.gradient);
    for (const auto [link, gradient] : llvm::zip_equal(carried, present)) {
      if (!link.zero)
        Add(link.yielded ? link.yielded : link.argument, link.small ? Small(gradient) : gradient);
    }
    Sweep(ops);
    Terms next;
    for (const auto [link, type] : llvm::zip_equal(carried, types)) {
      const Term sum = Take(link.argument);
      next.push_back(link.small ? sum ? sum : SmallZeros(type)
                     : sum      ? Widened(sum, link.argument)
                                : Zeros(link.argument, type));
    }
    return next;
  });
  for (const auto [link, gradient] : llvm::zip_equal(carried, results))
    Add(link.operand, link.small ? Small(gradient) : gradient);
}

}  // namespace oarlock
