#include "verify/prove/instance.h"

#include <algorithm>
#include <numeric>
#include <random>

#include "absl/strings/str_join.h"
#include "ir/builder.h"
#include "ir/match/result.h"
#include "ir/user_ops.h"
#include "llvm/ADT/STLExtras.h"
#include "ops/prim/prim.h"

namespace oarlock::prove {
namespace {

using Node = Pattern::Node;

// All values of an attribute, unless they are endless.
struct Domain {
  std::vector<AttrValue> values;
  bool endless = true;
};

Domain DomainOf(std::string_view name, const AttrValue& declared, bool has_default, int rank) {
  using enum AttrKind;
  Domain domain;
  if (declared.kind == kBool) return {{false, true}, false};
  const bool is_integer = declared.kind == kInt || declared.kind == kLong;
  if (is_integer && (name.ends_with("axis") || name == "dim")) {
    for (int axis = rank; axis >= -rank - 1; --axis) domain.values.emplace_back(axis);
    domain.endless = false;
    return domain;
  }
  if (has_default) domain.values.push_back(declared);
  if (is_integer) {
    domain.values.insert(domain.values.end(), {2, 3});
  } else if (declared.kind == kFloat || declared.kind == kDouble || declared.kind == kScalar) {
    domain.values.insert(domain.values.end(), {0.5, -1.5, 2.0});
  } else if (declared.kind == kInts || declared.kind == kLongs) {
    Dims turned(rank);
    std::iota(turned.begin(), turned.end(), 1);
    if (rank > 0) turned.back() = 0;
    domain.values.insert(domain.values.end(), {Dims{0}, Dims{-1}, turned});
  }
  return domain;
}

class Maker final : public ResultMaker {
 public:
  Maker(Instance& instance, Choices& choices, const InstanceOptions& options)
      : ResultMaker(*instance.graph), out_(instance), choices_(choices), options_(options) {}

  Value& Source(const Pattern& pattern, Elements elements = kAnyElements) {
    const Node& node = pattern.node();
    if (const auto found = bound_.find(&node); found != bound_.end()) return *found->second;
    Value* value = nullptr;
    if (node.kind == Node::kEither) {
      value = &Source(node.operands[Vary(node.operands.size())], elements);
    } else if (node.kind == Node::kResult) {
      Source(node.operands[0]);
      value = ops_.at(&node.operands[0].node())->Output(node.slot.str(), node.index);
    } else if (node.kind == Node::kOp) {
      value = MainResult(*(ops_[&node] = &SourceOp(node)));
    } else {
      value = node.value ? &Make(pattern, nullptr) : &Leaf(node, elements);
    }
    Require(value, "an op lacks the result that the pattern names");
    for (const Node::Condition& condition : node.conditions) {
      const Type type = value->type();
      Require((!condition.dims || type.rank() == std::ssize(*condition.dims)) &&
                  condition.dtype.value_or(type.dtype()) == type.dtype(),
              "it wants ", condition.wanted);
      out_.matches &= condition.holds(*value);
    }
    return *(bound_[&node] = value);
  }

  Value& Result(const Pattern& pattern, Value& like) {
    return Make(pattern, &like, /*as_like=*/true);
  }

 private:
  size_t Vary(size_t count) {
    const size_t choice = choices_.Take(count);
    absl::StrAppend(&out_.variant, choice, " ");
    return choice;
  }

  Value& Leaf(const Node& node, Elements elements) {
    std::optional<Dims> dims;
    DType dtype = ElementsOf(options_.dtype) & elements ? options_.dtype
                  : elements & kIntegers                ? DType::kI64
                  : elements & kBooleans                ? DType::kBool
                                                        : DType::kF32;
    for (const Node::Condition& condition : node.conditions) {
      if (condition.dims && (!dims || std::ranges::any_of(*condition.dims, IsKnown)))
        dims = condition.dims;
      dtype = condition.dtype.value_or(dtype);
    }
    // In the order that gives the plainest counterexamples first.
    constexpr int kRanks[kMaxProvedRank + 1] = {1, 2, 0, 3, 4, 5, 6};
    if (!dims && node.kind == Node::kScalar) dims = Dims(choices_.Take(2), 1);
    if (!dims) dims = Dims(kRanks[choices_.Take(std::size(kRanks))], kDynamic);
    const std::string stem =
        node.name.empty() ? std::string(1, static_cast<char>('a' + leaves_ % 26)) : node.name;
    for (int axis = 0; axis < std::ssize(*dims); ++axis) {
      Dim& dim = (*dims)[axis];
      if (IsKnown(dim)) continue;
      // Counted from the end, as broadcasting does, so that the forms ask the same of their sizes.
      dim = DimExpr::Named(absl::StrCat("n", leaves_, "_", std::ssize(*dims) - axis)).dim();
      if (options_.lengths) dim = options_.lengths->lookup_or(dim, 2);
    }
    ++leaves_;
    const Type type(dtype, *dims);
    if (options_.weights && node.kind != Node::kAny) {
      std::vector<double> numbers(type.size());
      for (double& number : numbers) number = static_cast<double>(dice_() % 15) / 2 - 3.25;
      return Constant(Tensor::FromDoubles(dtype, *dims, numbers));
    }
    std::ranges::replace_if(*dims, IsSymbol, kDynamic);
    Builder builder(*out_.graph);
    Block& top = out_.graph->top();
    return builder.AddArgument(top, ValueKind::kInput,
                               builder.AddFreshVariable(top, stem, {.type = type.WithDims(*dims)}),
                               type);
  }

  Op& SourceOp(const Node& node) {
    const auto fixed = std::make_shared<Node>(node);
    fixed->types = {node.types[Vary(node.types.size())]};
    fixed->free_attrs.clear();
    fixed->any_inputs = false;
    OpSpec spec(fixed->types[0]);
    spec.user_op = node.user_op.get();
    const Schema* schema = ResolveType(spec, *out_.graph);
    Require(schema, "there is no schema for ", spec.type);
    Type first;
    int rank = 0;
    const auto bind = [&](Symbol slot, Pattern& operand) {
      if (operand.node().value) return;  // A number takes the type of the operand beside it.
      const SlotSchema* declared = schema->FindInput(slot.str());
      Value& value = Source(operand, declared ? declared->elements : kAnyElements);
      if (!first) first = value.type();
      rank = std::max(rank, value.type().rank());
      operand = value;
    };
    for (const auto& [slot, operand] :
         llvm::zip(PositionalSlots(*schema, node.operands.size()), fixed->operands))
      bind(slot.first, operand);
    for (auto& [slot, operand] : fixed->named_operands) bind(slot, operand);
    if (node.any_inputs) out_.unbounded = absl::StrCat(spec.type, " may have further operands");
    for (const AttrList* list :
         {&schema->defaults, &schema->required_attrs, &schema->optional_attrs}) {
      for (const auto& [name, declared] : *list) {
        const bool free = node.any_attrs || llvm::is_contained(node.free_attrs, name) ||
                          list == &schema->required_attrs;
        if (!free || FindAttr(node.attrs, name.str()) ||
            llvm::is_contained(PaddleHints(), name.str()))
          continue;
        const Domain domain = name == "in_dtype"
                                  ? Domain{{static_cast<int>(first.dtype())}, false}
                                  : DomainOf(name.str(), declared, list == &schema->defaults, rank);
        if (domain.endless)
          out_.unbounded =
              absl::StrCat("the attribute ", name, " of ", spec.type, " has endless values");
        if (!domain.values.empty())
          fixed->attrs.push_back({name, domain.values[Vary(domain.values.size())]});
      }
    }
    return MakeOp(Pattern(fixed), nullptr);
  }

  Value* Given(const Pattern& pattern) override {
    const auto found = bound_.find(&pattern.node());
    return found != bound_.end() ? found->second : pattern.node().given;
  }
  // As a pass would find it in a program, if Paddle has an op for it.
  Value& Constant(const Tensor& tensor) override {
    const std::optional<OpSpec> spec = ConstantSpec(tensor, Goal::kRun);
    Value& value = *(spec ? emitter_.Emit(*spec).main() : Literal(emitter_, tensor)).get();
    if (tensor.size() <= kMaxKnownElements) known_.Set(value, tensor, {});
    return value;
  }
  Value& Weight(const Node& node, std::span<const Value* const>) override {
    return Constant(node.tensor);
  }
  Op& Emit(OpSpec spec, const AttrList& hints) override {
    Op& op = emitter_.Emit(std::move(spec), hints).op();
    Require(op.IsPure(), op.type(), " has an effect");
    return op;
  }

  Instance& out_;
  Choices& choices_;
  const InstanceOptions& options_;
  KnownValues known_;
  Emitter emitter_{out_.graph->top(), known_};
  std::map<const Node*, Value*> bound_;
  std::map<const Node*, Op*> ops_;
  int leaves_ = 0;
  std::minstd_rand dice_;
};

std::span<const Pattern> RootsOf(const Pattern& pattern) {
  return pattern.node().kind == Node::kAll ? std::span(pattern.node().operands)
                                           : std::span(&pattern, 1);
}

}  // namespace

size_t Choices::Take(size_t count) {
  if (next_ == path_.size()) path_.emplace_back(0, count);
  return std::min(path_[next_++].first, count - 1);
}

bool Choices::Advance() {
  next_ = 0;
  while (!path_.empty() && ++path_.back().first == path_.back().second) path_.pop_back();
  return !path_.empty();
}

absl::StatusOr<Instance> MakeInstance(const Rule& rule, Choices& choices,
                                      const InstanceOptions& options) {
  choices.Rewind();
  Instance instance{std::make_unique<Graph>()};
  Maker maker(instance, choices, options);
  {
    ConstraintScope scope(/*nested=*/false);
    OARLOCK_RETURN_IF_ERROR(Catching([&] {
      for (const Pattern& root : RootsOf(rule.source))
        instance.old_values.push_back(&maker.Source(root));
    }));
    instance.old_constraints = scope.constraints();
  }
  instance.old_op_count = std::ranges::distance(instance.graph->top().ops());
  if (!options.with_result) return instance;
  ConstraintScope scope(/*nested=*/false);
  instance.declined =
      Catching([&] {
        for (const auto& [root, old] : llvm::zip(RootsOf(*rule.result), instance.old_values))
          instance.new_values.push_back(&maker.Result(root, *old));
      }).message();
  instance.new_constraints = scope.constraints();
  return instance;
}

Claim Instance::ClaimOf(size_t root) const {
  Claim claim{.old_value = old_values[root],
              .new_value = new_values.size() > root ? new_values[root] : old_values[root],
              .old_op_count = old_op_count,
              .old_constraints = old_constraints,
              .new_constraints = new_constraints};
  for (const Op& op : graph->top().ops()) claim.ops.push_back(&op);
  return claim;
}

void Instance::Finish() {
  Builder builder(*graph);
  Block& top = graph->top();
  std::vector<Value*> outputs = new_values.empty() ? old_values : new_values;
  for (size_t i = 0; i < outputs.size(); ++i) {
    Variable& home = builder.AddFreshVariable(top, "result", {.type = outputs[i]->type()});
    if (outputs[i]->op() && std::ranges::count(outputs, outputs[i]) == 1) {
      builder.SetHome(*outputs[i], &home);
    } else {
      OpSpec copy("assign");
      copy.In("X", outputs[i]).Out("Out", &home, outputs[i]->type());
      outputs[i] = builder.Insert(top, nullptr, copy).Output("Out");
    }
  }
  Op* op = builder.Insert(top, nullptr, OpSpec(kYield).In(kOutputsSlot, outputs)).previous();
  while (Op* each = std::exchange(op, op ? op->previous() : nullptr)) {
    if (IsDead(*each)) builder.Erase(*each);
  }
  llvm::DenseSet<const Variable*> used;
  for (const Value* argument : top.arguments()) used.insert(argument->home());
  for (const Op& each : top.ops()) {
    for (const Value& result : each.results()) used.insert(result.home());
  }
  builder.RemoveVariablesIf(top,
                            [&](const Variable& variable) { return !used.contains(&variable); });
}

}  // namespace oarlock::prove
