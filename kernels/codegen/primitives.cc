// The primitives as nodes and selections.
#include <algorithm>
#include <map>
#include <numeric>

#include "absl/strings/str_split.h"
#include "kernels/codegen/dataflow.h"
#include "kernels/codegen/generate.h"

namespace oarlock::codegen {
namespace {

using elementwise::Fold;
using Refs = std::vector<Ref>;
using Lowered = std::optional<Ref>;

struct Primitive {
  Ref In(std::string_view slot, int index = 0) const {
    return operands[op.op().Inputs(slot)[index].index()];
  }

  Dataflow& flow;
  const OpView& op;
  const Refs& operands;
  Type out;
};

// The formulas of a scalar function, where they are not named after it.
struct Spelling {
  std::string_view name;
  std::string_view of_numbers;
  std::string_view of_bools;
};
constexpr Spelling kSpellings[] = {{"neg", "negate"},
                                   {"round", "round_to_even"},
                                   {"select", "where", "where"},
                                   {"add", "add", "logical_or"},
                                   {"mul", "mul", "logical_and"},
                                   {"max", "max", "logical_or"},
                                   {"min", "min", "logical_and"},
                                   {"not", "bitwise_not", "logical_not"},
                                   {"and", "bitwise_and", "logical_and"},
                                   {"or", "bitwise_or", "logical_or"},
                                   {"xor", "bitwise_xor", "logical_xor"},
                                   {"==", "equal", "equal"},
                                   {"!=", "not_equal", "not_equal"},
                                   {"<", "less_than", "less_than"},
                                   {"<=", "less_equal", "less_equal"}};

void RefuseZeros(Dataflow& flow, const Ref& divisor) {
  if (flow.nodes[divisor.node].number.value_or(0) != 0) return;
  const Ref distinct =
      Selected(divisor, {divisor.Distinct(), divisor.at.strides, divisor.at.offset});
  const Ref zeros =
      flow.Formula("logical_not", distinct.type.WithDType(DType::kI64), DType::kI64, {distinct});
  flow.Add({.kind = Node::kNoZeros,
            .inputs = {flow.Reduce(zeros, Dims(zeros.type.rank(), 1), Fold::kSum)}});
}

Lowered Scalar(const Primitive& p) {
  std::string_view name = p.op.type().substr(p.op.type().find('.') + 1);
  if (name == "compare") name = p.op.String("relation");
  const DType dtype = p.op.Input("X").dtype();
  const std::optional<DType> computes_in = ChainTypeOf(dtype);
  if (!computes_in) return std::nullopt;
  if (IsInteger(dtype) && (name == "div" || name == "rem")) RefuseZeros(p.flow, p.In("Y"));
  const auto* spelling = std::ranges::find(kSpellings, name, &Spelling::name);
  if (spelling != std::end(kSpellings))
    name = dtype == DType::kBool ? spelling->of_bools : spelling->of_numbers;
  Refs inputs;
  for (const SlotSchema& slot : p.op.op().schema()->inputs) inputs.push_back(p.In(slot.name.str()));
  return p.flow.Formula(std::string(name), p.out, *computes_in, std::move(inputs));
}

Lowered Converted(const Primitive& p) {
  if (!ChainTypeOf(p.In("X").type.dtype()) || !ChainTypeOf(p.out.dtype())) return std::nullopt;
  return p.flow.Convert(p.In("X"), p.out.dtype());
}

Lowered Reduced(const Primitive& p) {
  const Ref x = p.In("X");
  const std::optional<DType> computes_in = ChainTypeOf(x.type.dtype());
  const Combine combine = CombineOf(p.op);
  // The extreme of no elements depends on how wide they are.
  if (!computes_in ||
      (x.type.size() == 0 && combine > Combine::kMul && *computes_in != p.out.dtype()))
    return std::nullopt;
  Dims kept = x.type.dims();
  for (int64_t axis : p.op.Ints("axes")) kept[axis] = 1;
  return p.flow.Reshape(p.flow.Reduce(x, kept, FoldOf(combine)), p.out.dims());
}

Lowered Constant(const Primitive& p) {
  const std::vector<double> reals = p.op.Floats("elements");
  const Dims dims = reals.size() == 1 ? Dims() : p.out.dims();
  const Tensor wide = IsInteger(p.out.dtype())
                          ? Tensor::FromInts(DType::kI64, dims, p.op.Ints("elements"))
                          : Tensor::FromDoubles(DType::kF64, dims, reals);
  return Broadcast(p.flow.Table(wide.Cast(p.out.dtype())), p.out.dims());
}

Lowered Counted(const Primitive& p) {
  if (!ChainTypeOf(p.out.dtype())) return std::nullopt;
  Dims dims(p.out.rank(), 1);
  dims[p.op.Int("axis")] = p.out.dim(p.op.Int("axis"));
  const auto count = [dims, dtype = p.out.dtype()] {
    Tensor positions(DType::kI64, dims);
    std::iota(positions.mutable_data<int64_t>(),
              positions.mutable_data<int64_t>() + positions.size(), int64_t{0});
    return positions.Cast(dtype);
  };
  return Broadcast(
      p.flow.Add({.kind = Node::kTable, .type = p.out.WithDims(dims), .elements = count}),
      p.out.dims());
}

Lowered Repeated(const Primitive& p) {
  const Dims axes = p.op.Ints("axes");
  Dims aligned(p.out.rank(), 1);
  for (size_t i = 0; i < axes.size(); ++i) aligned[axes[i]] = p.op.Input("X").dim(i);
  return Broadcast(p.flow.Reshape(p.In("X"), aligned), p.out.dims());
}

Lowered Reversed(const Primitive& p) {
  Selection at = p.In("X").at;
  for (int64_t axis : p.op.Ints("axes")) at.Narrow(axis, at.dims[axis] - 1, at.dims[axis], -1);
  return Selected(p.In("X"), at);
}

// `dims` elements from `starts` on, with `gaps[axis] + more` from each to the next.
Selection Narrowed(Selection at, const Dims& starts, const Dims& dims, const Dims& gaps, int more) {
  for (int axis = 0; axis < std::ssize(dims); ++axis)
    at.Narrow(axis, starts[axis], dims[axis], gaps.empty() ? 1 : gaps[axis] + more);
  return at;
}

Lowered Sliced(const Primitive& p) {
  return Selected(p.In("X"), Narrowed(p.In("X").at, ListedDims(p.op, "starts", "Starts"),
                                      p.out.dims(), p.op.Ints("steps"), 0));
}

Lowered Padded(const Primitive& p) {
  const Selection whole = Selection::Whole(p.out.dims());
  const Selection inside = Narrowed(whole, ListedDims(p.op, "before", "Before"), p.In("X").at.dims,
                                    p.op.Ints("between"), 1);
  return p.flow.Add({.kind = Node::kCopy,
                     .type = p.out,
                     .inputs = {Broadcast(p.In("Value"), p.out.dims()), p.In("X")},
                     .targets = {whole, inside}});
}

Lowered Concatenated(const Primitive& p) {
  const int axis = static_cast<int>(p.op.Int("axis"));
  Node joined{Node::kCopy, p.out};
  for (int64_t i = 0, start = 0; i < p.op.InputCount("X"); ++i) {
    const Dim length = joined.inputs.emplace_back(p.In("X", i)).type.dim(axis);
    joined.targets.emplace_back(Selection::Whole(p.out.dims())).Narrow(axis, start, length);
    start += length;
  }
  return p.flow.Add(std::move(joined));
}

constexpr std::pair<std::string_view, Lowered (*)(const Primitive&)> kRules[] = {
    {"neg abs not floor ceil trunc round exp expm1 log log1p sqrt sin cos tan asin acos atan sinh "
     "cosh tanh asinh acosh atanh erf add sub mul div rem pow max min atan2 and or xor compare "
     "select",
     Scalar},
    {"convert", Converted},
    {"reduce", Reduced},
    {"constant", Constant},
    {"iota", Counted},
    {"broadcast", Repeated},
    {"reverse", Reversed},
    {"slice", Sliced},
    {"pad", Padded},
    {"concat", Concatenated},
    {"reshape stop_gradient",
     [](const Primitive& p) -> Lowered { return p.flow.Reshape(p.In("X"), p.out.dims()); }},
    {"transpose",
     [](const Primitive& p) -> Lowered {
       return Selected(p.In("X"), p.In("X").at.Permuted(p.op.Ints("order")));
     }},
};

const auto& RulesByType() {
  static const auto& rules = *[] {
    auto* map = new std::map<std::string, Lowered (*)(const Primitive&), std::less<>>;
    for (const auto& [names, rule] : kRules) {
      for (std::string_view name : absl::StrSplit(names, ' '))
        map->emplace(absl::StrCat("prim.", name), rule);
    }
    return map;
  }();
  return rules;
}

}  // namespace

std::vector<std::string> LoweredPrimitives() {
  std::vector<std::string> types;
  for (const auto& [type, rule] : RulesByType()) types.push_back(type);
  return types;
}

std::optional<Ref> LowerPrimitive(Dataflow& flow, const OpView& op, const Refs& operands) {
  const auto rule = RulesByType().find(op.type());
  if (rule == RulesByType().end()) return std::nullopt;
  return rule->second({flow, op, operands, op.Output("Out")});
}

}  // namespace oarlock::codegen
