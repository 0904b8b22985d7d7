#include "ir/emitter.h"

#include <algorithm>

#include "ir/builder.h"
#include "ir/schema.h"
#include "ir/user_ops.h"
#include "llvm/ADT/Hashing.h"

namespace oarlock {
namespace {

void CheckNames(const OpSpec& spec, const Schema& schema) {
  for (const OpSpec::Input& slot : spec.inputs) {
    Require(slot.kind > SlotKind::kNames || schema.FindInput(slot.name.str()), spec.type,
            " has no input ", slot.name);
  }
  for (const OpSpec::Output& slot : spec.outputs) {
    Require(slot.kind > SlotKind::kNames || schema.FindOutput(slot.name.str()), spec.type,
            " has no output ", slot.name);
  }
  for (const Attr& attr : spec.attrs) {
    Require(schema.FindDeclared(attr.name.str()) || IsBookkeeping(attr.name.str()), spec.type,
            " has no attribute ", attr.name);
  }
}

void AddRequiredResults(OpSpec& spec, const Schema& schema) {
  for (const SlotSchema& slot : schema.outputs) {
    const bool given = std::ranges::count(spec.outputs, slot.name, &OpSpec::Output::name) > 0;
    if (!given && !slot.optional && !slot.names_only) spec.Out(slot.name);
  }
}

// An op that is told where to write is asked for because of that name.
bool MayBeShared(const OpSpec& spec, const Schema* schema) {
  return schema && schema->effect == Effect::kNone && spec.regions.empty() &&
         std::ranges::all_of(spec.outputs, [](const OpSpec::Output& slot) {
           return std::ranges::none_of(slot.results, &OpSpec::Result::home);
         });
}

uint64_t Hash(const OpSpec& spec) {
  uint64_t hash = llvm::hash_value(spec.type.key());
  for (const OpSpec::Input& slot : spec.inputs)
    hash = llvm::hash_combine(hash, llvm::hash_combine_range(slot.values));
  for (const Attr& attr : spec.attrs) hash = llvm::hash_combine(hash, attr.value.Hash());
  return hash;
}

bool AreSame(const OpSpec& a, const OpSpec& b) {
  const auto same_input = [](const OpSpec::Input& x, const OpSpec::Input& y) {
    return x.name == y.name && x.values == y.values;
  };
  const auto same_output = [](const OpSpec::Output& x, const OpSpec::Output& y) {
    return x.name == y.name && x.results.size() == y.results.size();
  };
  return a.type == b.type && a.user_op == b.user_op && a.attrs == b.attrs &&
         std::ranges::equal(a.inputs, b.inputs, same_input) &&
         std::ranges::equal(a.outputs, b.outputs, same_output);
}

Op& Append(Block& block, OpSpec spec) {
  Builder builder(block.graph());
  for (OpSpec::Output& slot : spec.outputs) {
    for (OpSpec::Result& result : slot.results) {
      if (result.home) continue;
      result.home =
          &builder.AddFreshVariable(block, StemOf(spec.type), {.source = Declaration::kImplied});
    }
  }
  return builder.Insert(block, nullptr, spec);
}

}  // namespace

Emitter& Term::emitter() const {
  Require(value_, "an operand that is needed is absent");
  return *emitter_;
}

Type Term::type() const {
  Require(value_, "an operand that is needed is absent");
  return value_->type();
}

const Dims& Term::dims() const {
  if (!type().ranked()) Raise(Undecided("the rank of ", value_->name(), " is unknown"));
  return value_->type().dims();
}

int Term::Axis(int64_t axis) const { return OrRaise(NormalizeAxis(axis, rank())); }

Term Emitted::main() const {
  if (!op_->schema() && op_->results().size() == 1) return {*emitter_, op_->results().data()};
  if (op_->schema()) {
    for (const SlotSchema& slot : op_->schema()->outputs) {
      Value* result = slot.auxiliary ? nullptr : op_->Output(slot.name.str());
      if (result && op_->Writes(*result)) return {*emitter_, result};
    }
  }
  Raise(Invalid(op_->type(), " has no main result"));
}

Term Emitted::operator[](std::string_view slot) const {
  Require(op_->Output(slot), op_->type(), " has no result ", slot);
  return {*emitter_, op_->Output(slot)};
}

Terms Emitted::List(std::string_view slot) const {
  Require(!op_->schema() || op_->schema()->FindOutput(slot), op_->type(), " has no output ", slot);
  Terms terms;
  for (Value& result : op_->Outputs(slot)) terms.emplace_back(*emitter_, &result);
  return terms;
}

Emitter::Emitter(Graph& graph, Insert insert, KnownValues& known)
    : graph_(&graph), insert_(std::move(insert)), known_(&known) {}

Emitter::Emitter(Block& block, KnownValues& known)
    : Emitter(
          block.graph(), [&block](OpSpec spec) -> Op& { return Append(block, std::move(spec)); },
          known) {}

Emitter::~Emitter() = default;

Emitted Emitter::Emit(OpSpec spec, const AttrList& hints) {
  const Schema* schema = ResolveType(spec, *graph_);
  if (schema) {
    CheckNames(spec, *schema);
    AddRequiredResults(spec, *schema);
  }
  for (const Attr& hint : hints) spec.Attr(hint.name, hint.value);
  const bool shared = MayBeShared(spec, schema);
  const uint64_t hash = Hash(spec);
  for (auto [entry, end] = built_.equal_range(hash); shared && entry != end; ++entry) {
    const auto& [earlier, op] = entry->second;
    if (!op->erased() && AreSame(earlier, spec)) return {*this, *op};
  }
  Op& op = insert_(spec);
  if (op.regions().empty()) Infer(op);
  if (shared) built_.emplace(hash, std::pair(std::move(spec), &op));
  return {*this, op};
}

void Emitter::Infer(Op& op) {
  std::vector<Type> types;
  Dims contents;
  const absl::Status status = ApplyShapeRule(op, *known_, types, contents);
  if (!status.ok()) Raise(InContext(status, op.type().str()));
  Builder builder(*graph_);
  // With a symbol for each unknown, two uses of one size are seen to be equal.
  for (Value& result : op.results()) {
    Type type = types[result.index()] ? types[result.index()] : result.type();
    if (!type && op.Writes(result) && !op.Is(kUndef)) type = Type::Unranked(TypeKind::kDense);
    if (type.dense() && type.ranked() && !type.IsStatic()) {
      Dims dims = type.dims();
      for (Dim& dim : dims) dim = MustEqual(dim, dim) ? dim : builder.NewSymbol();
      type = type.WithDims(dims);
    }
    builder.SetType(result, type);
    if (!IsInteger(type.dtype()) || !type.IsStatic()) continue;
    Dims own = std::exchange(contents, {});
    if (own.empty() && type.rank() == 0) own = {SymbolDim(0)};
    // OpView::Contents shows the lowest integers as another number.
    const auto stands_in = [](Dim value) { return !IsSymbol(value) && value < INT32_MIN; };
    if (own.empty() || std::ssize(own) != type.size() || std::ranges::any_of(own, stands_in))
      continue;
    for (Dim& element : own) {
      if (element == SymbolDim(0)) element = SignedUnknown(builder.NewSymbol()).element();
    }
    known_->Set(result, {}, std::move(own));
  }
}

Emitted Emitter::Emit(std::string_view type, const NamedTerms& operands, const AttrList& attrs) {
  OpSpec spec(type);
  for (const auto& [slot, terms] : operands) {
    llvm::SmallVector<Value*, 2> values;
    for (const Term& term : terms) {
      if (term) values.push_back(term.get());
    }
    if (!values.empty()) spec.In(slot, std::span(values.data(), values.size()));
  }
  for (const Attr& attr : attrs) spec.Attr(attr.name, attr.value);
  return Emit(std::move(spec));
}

Term Emitter::Call(std::string_view type, const Terms& operands, const AttrList& attrs) {
  const Schema* schema = FindSchema(type);
  Require(schema, "there is no op ", type);
  NamedTerms named;
  auto next = operands.begin();
  for (const SlotSchema& slot : schema->inputs) {
    if (next == operands.end()) break;
    const auto end = slot.list ? operands.end() : next + 1;
    named.emplace_back(slot.name, Terms(next, end));
    next = end;
  }
  Require(next == operands.end(), type, " takes ", schema->inputs.size(), " operands, not ",
          operands.size());
  return Emit(type, named, attrs).main();
}

AttrList AttrsFor(std::string_view type, const OpView& op) {
  const Schema* schema = FindSchema(type);
  Require(schema, "there is no op ", type);
  AttrList attrs;
  for (const AttrList* list :
       {&schema->defaults, &schema->required_attrs, &schema->optional_attrs}) {
    for (const Attr& declared : *list) {
      if (const AttrValue* value = op.Find(declared.name.str()))
        attrs.push_back({declared.name, *value});
    }
  }
  return attrs;
}

std::string StemOf(Symbol type) {
  const size_t dot = type.str().find('.');
  return dot == std::string_view::npos ? absl::StrCat(type, ".tmp")
                                       : std::string(type.str().substr(dot + 1));
}

}  // namespace oarlock
