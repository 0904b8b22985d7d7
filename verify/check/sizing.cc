#include "verify/check/sizing.h"

#include <algorithm>
#include <set>

#include "ir/dims.h"
#include "ir/infer.h"
#include "ir/program.h"
#include "ir/regions.h"
#include "runtime/evaluate.h"

namespace oarlock::check {
namespace {

// The usual `inner`. With it a loop's state has the type of its first iteration.
constexpr Dim kUsualSize = 8;
// So many open dimensions are also varied one at a time.
constexpr int kMostSingled = 8;
constexpr int64_t kMostForShapeOnly = 1 << 26;

bool IsSmall(Type type) { return type.IsStatic() && type.size() <= kMaxKnownElements; }

class OperandFacts : public OpFacts {
 public:
  Type OperandType(const Op&, int operand) const override { return operands[operand].type; }
  const Tensor* Data(const Op&, int operand) const override {
    return operands[operand].data ? &operands[operand].data : nullptr;
  }

  std::vector<Fact> operands;
};

// Empty unless the op can be computed from what is known.
std::vector<Tensor> Compute(const Op& op, std::span<const Fact> operands) {
  if (!op.IsPure() || HasTrait(op, Trait::kSetsLod)) return {};
  std::vector<Tensor> tensors;
  for (const Use& use : op.operands()) {
    const auto& [type, data, guessed] = operands[use.index()];
    const bool lacks = use.get() && !data;
    if (lacks && (use.ReadsData() || !type.IsStatic() || type.size() > kMostForShapeOnly))
      return {};
    tensors.push_back(lacks ? Tensor(type.dtype(), type.dims()) : data);
  }
  return EvaluateByBody(op, tensors).value_or(std::vector<Tensor>());
}

// An open dimension of an input.
struct Open {
  int serial;
  size_t axis;
  size_t rank;

  // Networks halve these five times, and join the results again.
  bool IsImageSide() const { return rank == 4 && axis >= 2; }
  // Above 1. Inputs agree on each axis, as most programs need, and axes differ.
  Dim Usual() const { return IsImageSide() ? 32 * axis : axis == 0 ? 2 : 3 + 2 * axis; }
  Dim Other() const { return Usual() + (IsImageSide() ? 64 : 1 + 2 * (serial % 8)); }
};

}  // namespace

absl::StatusOr<std::vector<Fact>> InferFacts(
    const Op& op, llvm::function_ref<const Fact&(const Value&)> fact_of) {
  OperandFacts known;
  for (const Use& use : op.operands())
    known.operands.push_back(use.get() ? fact_of(*use.get()) : Fact());
  std::vector<Type> types;
  Dims contents;
  OARLOCK_RETURN_IF_ERROR(ApplyShapeRule(op, known, types, contents));
  const bool guessed = std::ranges::any_of(known.operands, &Fact::guessed);
  const bool listed = !contents.empty() && std::ranges::none_of(contents, IsSymbol);
  const std::vector<Tensor> data =
      !listed && std::ranges::any_of(types, IsSmall) &&
              std::ranges::all_of(types, [](Type type) { return !type || IsSmall(type); })
          ? Compute(op, known.operands)
          : std::vector<Tensor>();
  std::vector<Fact> results;
  for (const Type type : types) {
    Tensor elements = data.empty() ? Tensor() : data[results.size()];
    if (listed && IsInteger(type.dtype()) && type.size() == std::ssize(contents))
      elements = Tensor::FromInts(type.dtype(), type.dims(), contents);
    results.push_back({type, std::move(elements), guessed});
  }
  return results;
}

const Value& Outermost(const Value& value) {
  const Op* owner = value.op() ? nullptr : value.block().owner();
  const bool branch = owner && HasTrait(*owner, Trait::kBranch);
  // An op whose use of its block is unknown may show it something else under the name.
  const bool passed = value.kind() == ValueKind::kCaptured
                          ? branch || (owner && HasTrait(*owner, Trait::kLoop))
                          : branch && value.kind() == ValueKind::kCarried;
  const Use* operand = passed ? OperandOf(value) : nullptr;
  return operand && operand->get() ? Outermost(*operand->get()) : value;
}

Sizing::Sizing(const Graph& graph, std::vector<NamedShape> inputs, Dim inner)
    : inputs_(std::move(inputs)), inner_(inner) {
  for (const Op& op : graph.top().ops()) {
    for (const Value& result : op.results())
      elements_ += static_cast<double>(std::max<int64_t>(Of(result).type.size(), 1));
  }
  Forget();
}

void Sizing::Forget() {
  facts_.clear();
  sizes_.clear();
}

const Fact& Sizing::Of(const Value& value) {
  // Without recursion, since a chain of ops may be very long.
  std::vector<const Value*> pending = {&Outermost(value)};
  while (!pending.empty()) {
    const Value& next = *pending.back();
    const size_t waiting = pending.size();
    if (!facts_.contains(&next)) {
      for (const Value* source : SourcesOf(next)) {
        if (!facts_.contains(source)) pending.push_back(source);
      }
      if (pending.size() > waiting) continue;
      next.op() && !next.op()->Is("feed") ? AddResults(*next.op()) : AddArgument(next);
    }
    pending.pop_back();
  }
  return facts_.at(&Outermost(value));
}

std::vector<const Value*> Sizing::SourcesOf(const Value& value) const {
  std::span<const Use> uses;
  if (value.op()) uses = value.op()->operands();
  if (value.kind() == ValueKind::kCarried && OperandOf(value)) uses = {OperandOf(value), 1};
  std::vector<const Value*> sources;
  for (const Use& use : uses) {
    if (use.get()) sources.push_back(&Outermost(*use.get()));
  }
  return sources;
}

void Sizing::AddArgument(const Value& value) {
  Fact fact;
  if (value.kind() == ValueKind::kState) {
    const Tensor& weight = value.home()->weight();
    if (weight && !weight.rows) fact.type = Type(weight.dtype(), weight.dims());
    if (IsSmall(fact.type) && weight.lod.empty() && ConstantWeight(value))
      fact.data = weight.Aligned();
  } else if (value.kind() == ValueKind::kCarried) {
    for (const Value* initial : SourcesOf(value)) {
      if (inner_ == kUsualSize) fact = {facts_.at(initial).type, {}, facts_.at(initial).guessed};
    }
  } else if (!value.block().owner()) {
    const auto input = std::ranges::find(inputs_, value.name(), &NamedShape::name);
    if (input != inputs_.end()) fact.type = value.type().WithDims(input->dims);
  }
  Add(value, std::move(fact));
}

void Sizing::AddResults(const Op& op) {
  absl::StatusOr<std::vector<Fact>> results = std::vector<Fact>(op.results().size());
  if (ControlRegions(op).empty() && !op.Is(kUndef)) {
    bool guessed = false;
    results = InferFacts(op, [&](const Value& operand) -> const Fact& {
      const Fact& fact = facts_.at(&Outermost(operand));
      guessed |= fact.guessed;
      return fact;
    });
    misfits_ += !results.ok() && !guessed;
  }
  for (const Value& result : op.results())
    Add(result, results.ok() ? std::move((*results)[result.index()]) : Fact());
}

// Where no rule gave a type, the graph's has to do.
void Sizing::Add(const Value& value, Fact fact) {
  const Type stated = value.type();
  if (!fact.type.ranked() && stated) fact = {stated, {}, true};
  if (fact.type.ranked()) {
    Dims dims = fact.type.dims();
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      const Dim symbol = stated.rank() == dims.size() ? stated.dim(axis) : kDynamic;
      const bool named = IsSymbol(symbol) && MustEqual(symbol, symbol);
      if (!IsKnown(dims[axis])) {
        fact.guessed = true;
        dims[axis] = named && sizes_.contains(symbol) ? sizes_[symbol]
                     : inner_ > 0                     ? inner_
                                                      : 5 + SymbolId(symbol) % 7;
      }
      if (named) sizes_.try_emplace(symbol, dims[axis]);
    }
    fact.type = fact.type.WithDims(dims);
  }
  facts_[&value] = std::move(fact);
}

std::vector<Sizing> ChooseSizings(const Graph& graph) {
  std::vector<Sizing> sizings;
  std::set<Dims> tried;
  int open_dims = 0;
  const auto add = [&](Dim inner, llvm::function_ref<Dim(const Open&)> size) {
    std::vector<NamedShape> shapes;
    Dims key = {inner};
    open_dims = 0;
    for (const Value* input : ProgramInputs(graph)) {
      const Type type =
          input->home() && input->home()->type() ? input->home()->type() : input->type();
      if (!type.ranked()) continue;
      Dims& dims = shapes.emplace_back(std::string(input->name()), type.dims()).dims;
      for (size_t axis = 0; axis < dims.size(); ++axis) {
        if (!IsKnown(dims[axis]))
          key.push_back(dims[axis] = size({open_dims++, axis, dims.size()}));
      }
    }
    if (tried.insert(key).second) sizings.emplace_back(graph, std::move(shapes), inner);
  };
  add(kUsualSize, [](const Open& open) { return open.Usual(); });
  add(1, [](const Open&) { return 1; });
  add(kUsualSize, [](const Open& open) { return open.axis == 0 ? 1 : open.Usual(); });
  add(0, [](const Open& open) { return open.Other(); });
  add(kUsualSize, [](const Open& open) { return open.IsImageSide() ? 64 : kUsualSize; });
  add(kUsualSize, [](const Open& open) { return open.axis == 0 ? open.Usual() : 1; });
  add(kUsualSize, [](const Open& open) { return open.axis == 0 ? 1 : 32; });
  // Past the bounds that a slice or a top_k is likely to have.
  add(kUsualSize, [](const Open& open) { return open.rank >= 4 ? open.Usual() : 130; });
  for (int one = 0; one < std::min(open_dims, kMostSingled); ++one) {
    add(kUsualSize, [&](const Open& open) { return open.serial == one ? 1 : open.Usual(); });
    add(kUsualSize,
        [&](const Open& open) { return open.serial == one ? open.Other() : open.Usual(); });
  }
  // An op that is at fault itself rejects them all.
  const int64_t fewest = std::ranges::min_element(sizings, {}, &Sizing::misfits)->misfits();
  std::erase_if(sizings, [&](const Sizing& sizing) { return sizing.misfits() > fewest; });
  return sizings;
}

}  // namespace oarlock::check
