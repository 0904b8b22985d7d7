#include "ir/op_view.h"

#include "ir/graph.h"

namespace oarlock {
namespace {

// A slot that the op's schema lacks has had none of the checks that rules and kernels rely on.
std::span<Use> CheckedInputs(const Op& op, std::string_view name) {
  for (const Slot& slot : op.signature().inputs) {
    const bool checked = slot.kind == SlotKind::kAttribute ||
                         (slot.kind == SlotKind::kStored && (slot.schema || !op.schema()));
    if (checked && slot.name == name) return op.operands(slot);
  }
  return {};
}

}  // namespace

Type OpFacts::OperandType(const Op& op, int operand) const {
  const Value* value = op.operands()[operand].get();
  return value ? value->type() : Type();
}

Type OpFacts::ResultType(const Op& op, int result) const { return op.results()[result].type(); }

const Tensor* OpFacts::Data(const Op&, int) const { return nullptr; }

const Dims* OpFacts::Contents(const Op&, int) const { return nullptr; }

const OpFacts& OpFacts::FromGraph() {
  static const OpFacts facts;
  return facts;
}

OpView::OpView(const Op& op, const OpFacts& facts)
    : AttrReader(op.attrs()), op_(&op), facts_(&facts) {}

std::string_view OpView::type() const { return op_->type().str(); }

Type OpView::Kept(std::string_view slot, int index) const {
  const std::span<Use> kept = op_->Kept(slot);
  return index < std::ssize(kept) ? facts_->OperandType(*op_, kept[index].index()) : Type();
}

int OpView::OperandIndex(std::string_view slot, int index) const {
  const std::span<Use> uses = CheckedInputs(*op_, slot);
  return index >= 0 && index < std::ssize(uses) && uses[index].get() ? uses[index].index() : -1;
}

int OpView::ResultIndex(std::string_view slot, int index) const {
  const Value* result = op_->Output(slot, index);
  return result ? result->index() : -1;
}

int OpView::InputCount(std::string_view slot) const {
  return static_cast<int>(CheckedInputs(*op_, slot).size());
}

Type OpView::Input(std::string_view slot, int index) const {
  const int position = OperandIndex(slot, index);
  return position < 0 ? Type() : facts_->OperandType(*op_, position);
}

std::vector<Type> OpView::Inputs(std::string_view slot) const {
  std::vector<Type> types;
  for (const Use& use : CheckedInputs(*op_, slot))
    types.push_back(facts_->OperandType(*op_, use.index()));
  return types;
}

bool OpView::HasOutput(std::string_view slot, int index) const {
  return ResultIndex(slot, index) >= 0;
}

int OpView::OutputCount(std::string_view slot) const {
  return static_cast<int>(op_->Outputs(slot).size());
}

Type OpView::Output(std::string_view slot, int index) const {
  const int position = ResultIndex(slot, index);
  return position < 0 ? Type() : facts_->ResultType(*op_, position);
}

const Tensor* OpView::Data(std::string_view slot, int index) const {
  const int position = OperandIndex(slot, index);
  return position < 0 ? nullptr : facts_->Data(*op_, position);
}

std::optional<Dims> OpView::Contents(std::string_view slot, int index) const {
  const int position = OperandIndex(slot, index);
  if (position < 0) return std::nullopt;
  if (const Tensor* data = facts_->Data(*op_, position)) {
    Dims contents = data->ToInts();
    // The lowest integers, which programs use for "to the very start", would read as symbols.
    for (Dim& value : contents)
      value = IsSymbol(value) ? -std::numeric_limits<Dim>::max() / 2 : value;
    return contents;
  }
  if (const Dims* contents = facts_->Contents(*op_, position)) return *contents;
  const int64_t size = facts_->OperandType(*op_, position).size();
  if (size < 0 || size > 4 * kMaxRank) return std::nullopt;
  return Dims(size, SymbolDim(0));
}

std::optional<Dims> OpView::IntsFrom(std::string_view attr, std::string_view tensor,
                                     std::string_view list) const {
  if (Has(tensor)) return Contents(tensor);
  const std::string_view slot = InputCount(list) > 0 ? list : attr;
  const int count = InputCount(slot);
  if (count == 0) {
    Dims values = Ints(attr);
    for (Dim& value : values)
      value = IsSymbol(value) ? -std::numeric_limits<Dim>::max() / 2 : value;
    return values;
  }
  Dims values;
  for (int i = 0; i < count; ++i) {
    const std::optional<Dims> part = Contents(slot, i);
    if (!part) return std::nullopt;
    values.insert(values.end(), part->begin(), part->end());
  }
  return values;
}

std::optional<int64_t> OpView::IntFrom(std::string_view attr, std::string_view tensor) const {
  if (!Has(tensor) && !Has(attr)) return Int(attr);
  const std::optional<Dims> values = IntsFrom(attr, tensor);
  if (values && values->empty()) return Int(attr);  // A kernel must get a number.
  if (!values || IsSymbol(values->front())) return std::nullopt;
  return values->front();
}

std::optional<double> OpView::FloatFrom(std::string_view attr, std::string_view tensor) const {
  if (!Has(tensor) && !Has(attr)) return Float(attr);
  const Tensor* data = Data(Has(tensor) ? tensor : attr);
  if (!data) return std::nullopt;
  const std::vector<double> values = data->ToDoubles();
  return values.empty() ? Float(attr) : values.front();
}

void ShapeContext::Set(std::string_view slot, int index, Type type) {
  if (const int position = ResultIndex(slot, index); position >= 0) (*results_)[position] = type;
}

}  // namespace oarlock
