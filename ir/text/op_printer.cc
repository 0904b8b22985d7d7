#include "ir/text/op_printer.h"

#include <algorithm>

#include "ir/regions.h"
#include "ir/schema.h"
#include "ir/text/literals.h"
#include "ir/text/syntax.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SmallVector.h"

namespace oarlock::text {
namespace {

bool IsEmpty(const Slot& slot) { return slot.kind == SlotKind::kStored && slot.size == 0; }

// As Paddle writes them, which is what the parser makes of positional slots.
bool IsSorted(const std::vector<Slot>& slots) {
  return std::ranges::adjacent_find(slots, [](const Slot& a, const Slot& b) {
           return IsFileSlot(b.kind) && (!IsFileSlot(a.kind) || a.name.str() >= b.name.str());
         }) == slots.end();
}

const Slot* FindDeclared(const std::vector<Slot>& slots, const SlotSchema& declared) {
  const auto found = std::ranges::find(slots, &declared, &Slot::schema);
  return found == slots.end() ? nullptr : &*found;
}

// The parser adds these slots to an op that is written with positional operands.
bool LacksDerivedSlot(const Op& op) {
  if (op.regions().empty() || !ListsRegionVariables(op.schema())) return false;
  const Signature& signature = op.signature();
  return std::ranges::any_of(op.schema()->inputs,
                             [&](const SlotSchema& slot) {
                               return slot.names_only && !FindDeclared(signature.inputs, slot);
                             }) ||
         std::ranges::any_of(op.schema()->outputs, [&](const SlotSchema& slot) {
           return !FindDeclared(signature.outputs, slot);
         });
}

}  // namespace

bool IsNoise(const Op& op, const Attr& attr) {
  const std::string_view name = attr.name.str();
  if (IsBookkeeping(name)) return true;
  const AttrValue& value = attr.value;
  if (value.kind == AttrKind::kVar || value.kind == AttrKind::kVars) return true;
  if (value == AttrValue(AttrKind::kBlock)) return true;
  const Schema* schema = op.schema();
  if (!schema || FindAttr(schema->required_attrs, name)) return false;
  if (const AttrValue* fallback = FindAttr(schema->defaults, name))
    return value.ConvertsTo(fallback->kind) && value.As(fallback->kind) == *fallback;
  const std::vector<double> numbers = value.ToFloats();
  const double neutral = name.starts_with("Scale_") ? 1 : 0;
  return name == "use_cudnn" || name == "workspace_size_MB" || name == "mkldnn_data_type" ||
         (std::ranges::all_of(numbers, [&](double number) { return number == neutral; }) &&
          std::ranges::all_of(value.strings, &std::string::empty));
}

bool HasShortForm(const Op& op) {
  const bool feed = op.Is("feed");
  if (!feed && !op.Is("fetch")) return false;
  const Signature& signature = op.signature();
  if (signature.inputs.size() != 1 || signature.outputs.size() != 1) return false;
  const Slot& holder = feed ? signature.inputs[0] : signature.outputs[0];
  const Slot& value = feed ? signature.outputs[0] : signature.inputs[0];
  return signature.inputs[0].name == "X" && signature.outputs[0].name == "Out" &&
         holder.kind == SlotKind::kNames && holder.names == std::vector{op.type()} &&
         value.kind == SlotKind::kStored && value.size == 1 && op.attrs().HasAttr("col") &&
         op.block().Find(op.type().str());
}

bool HasDefaultRegion(const Op& op) {
  return op.regions().size() == 1 && op.attrs().HasAttr(kDefaultRegion) &&
         std::ranges::any_of(op.signature().inputs, [](const Slot& slot) {
           return slot.kind == SlotKind::kRegion && slot.name == kDefaultRegion;
         });
}

void OpPrinter::AppendName(std::string_view name) {
  out_ += '%';
  AppendWord(out_, name);
}

void OpPrinter::AppendValue(const Value* value) {
  if (!value || !value->home()) {
    out_ += '_';
    return;
  }
  AppendName(value->name());
  if (!versions_.empty() && versions_[value->id()] > 1)
    absl::StrAppend(&out_, "#", versions_[value->id()]);
}

void OpPrinter::AppendSlotValues(const Op& op, const Slot& slot, bool outputs) {
  const bool names = slot.kind == SlotKind::kNames;
  const bool list = names || slot.size != 1 || (slot.schema && slot.schema->list);
  if (list) out_ += names ? "names[" : "[";
  for (size_t i = 0; i < (names ? slot.names.size() : slot.size); ++i) {
    if (i > 0) out_ += ", ";
    if (names) {
      AppendName(slot.names[i].str());
    } else {
      AppendValue(outputs ? &op.results(slot)[i] : op.operands(slot)[i].get());
    }
  }
  if (list) out_ += ']';
}

// Returns whether it wrote anything.
bool OpPrinter::AppendSlots(const Op& op, bool outputs) {
  const std::vector<Slot>& slots = outputs ? op.signature().outputs : op.signature().inputs;
  const size_t start = out_.size();
  const auto separate = [&] { out_ += out_.size() == start ? "" : ", "; };
  llvm::SmallVector<const Slot*, 8> positional;
  bool ellipsis = false;
  if (op.schema() && !op.Is(kYield) && (brief_ || (IsSorted(slots) && !LacksDerivedSlot(op)))) {
    const std::vector<SlotSchema>& declared = outputs ? op.schema()->outputs : op.schema()->inputs;
    for (const SlotSchema& wanted : declared) {
      if (wanted.names_only) continue;
      const Slot* slot = FindDeclared(slots, wanted);
      // An optional operand reads better with its name.
      const bool optional = !outputs && wanted.optional && !positional.empty();
      if (!slot || slot->size == 0 || optional) break;
      separate();
      AppendSlotValues(op, *slot, outputs);
      positional.push_back(slot);
    }
    const auto is_spare = [](const Slot& slot) {
      return IsEmpty(slot) && slot.schema && !slot.schema->names_only;
    };
    ellipsis = !brief_ && std::ranges::any_of(slots, is_spare) &&
               std::ranges::all_of(declared, [&](const SlotSchema& wanted) {
                 return wanted.names_only || FindDeclared(slots, wanted);
               });
  }
  for (const Slot& slot : slots) {
    if (slot.kind == SlotKind::kRegion || llvm::is_contained(positional, &slot)) continue;
    if (ellipsis && IsEmpty(slot) && slot.schema && !slot.schema->names_only) continue;
    if ((brief_ || op.Is(kYield)) && slot.size == 0) continue;
    separate();
    if (slot.kind == SlotKind::kAttribute) out_ += "attr ";
    if (slot.kind == SlotKind::kKept) out_ += "kept ";
    AppendWord(out_, slot.name.str());
    out_ += ": ";
    AppendSlotValues(op, slot, outputs);
  }
  if (ellipsis) {
    separate();
    out_ += "...";
  }
  return out_.size() != start;
}

void OpPrinter::AppendAttrs(const Op& op, std::span<const Attr> attrs) {
  bool any = false;
  for (const Attr& attr : attrs) {
    if (brief_ && IsNoise(op, attr)) continue;
    out_ += std::exchange(any, true) ? ", " : " {";
    AppendAttr(out_, attr, op.schema(), !brief_);
  }
  if (any) out_ += '}';
}

void OpPrinter::AppendTypes(const Op& op) {
  // In the order of the results on the line, which is the schema's for positional slots.
  llvm::SmallVector<const Slot*, 8> slots;
  for (const Slot& slot : op.signature().outputs) {
    if (slot.kind != SlotKind::kRegion && slot.size > 0) slots.push_back(&slot);
  }
  if (op.schema() && slots.size() > 1 &&
      (brief_ || (IsSorted(op.signature().outputs) && !LacksDerivedSlot(op)))) {
    auto* next = slots.begin();
    for (const SlotSchema& wanted : op.schema()->outputs) {
      if (wanted.names_only) continue;
      auto* found = std::find_if(next, slots.end(), [&](auto* s) { return s->schema == &wanted; });
      if (found == slots.end()) break;
      std::rotate(next++, found, found + 1);
    }
  }
  const char* separator = " : ";
  for (const Slot* slot : slots) {
    for (const Value& result : op.results(*slot)) {
      if (!result.home()) continue;
      if (std::exchange(last_type_, result.type()) != result.type())
        last_type_text_ = result.type().ToString();
      absl::StrAppend(&out_, std::exchange(separator, ", "), last_type_text_);
    }
  }
}

bool OpPrinter::AppendShortOp(const Op& op) {
  const bool feed = op.Is("feed");
  if (!feed && !op.Is("fetch")) return op.Is(kYield) && AppendShortYield(op);
  const AttrList usual = {{"col", static_cast<int>(feed ? feeds_++ : fetches_++)}};
  if (!HasShortForm(op)) return false;
  if (!feed) out_ += "fetch ";
  AppendValue(feed ? &op.results()[0] : op.operands()[0].get());
  if (feed) out_ += " = feed";
  if (op.stored_attrs() != usual) AppendAttrs(op, op.stored_attrs());
  AppendTypes(op);
  return true;
}

bool OpPrinter::AppendShortYield(const Op& op) {
  const bool gives_outputs = op.block().index() == 0 || IsFused(op.block());
  const std::span<Use> values = op.Inputs(gives_outputs ? kOutputsSlot : kCarriedSlot);
  if (values.size() != op.operands().size()) return false;
  out_ += kYield;
  for (const Use& use : values) {
    out_ += &use == values.data() ? " " : ", ";
    AppendValue(use.get());
  }
  return true;
}

void OpPrinter::AppendOp(const Op& op, Symbol type) {
  if (AppendShortOp(op)) return;
  if (AppendSlots(op, true)) out_ += " = ";
  AppendWord(out_, type.str());
  out_ += '(';
  AppendSlots(op, false);
  out_ += ')';
  std::span<const Attr> attrs = op.stored_attrs();
  if (HasDefaultRegion(op) && attrs.back() == Attr{kDefaultRegion, AttrKind::kBlock} &&
      std::ranges::count(attrs, attrs.back().name, &Attr::name) == 1) {
    attrs = attrs.first(attrs.size() - 1);
  }
  AppendAttrs(op, attrs);
  if (with_types) AppendTypes(op);
}

void OpPrinter::AppendSharing(const Op& op) {
  for (const Sharing& sharing : op.sharing()) {
    const Value* operand = op.operands()[sharing.operand].get();
    absl::StrAppend(&out_, " ", kSharingWords[sharing.kind], "(");
    AppendValue(&op.results()[sharing.result]);
    out_ += " <- ";
    AppendValue(operand);
    if (sharing.offset != 0) absl::StrAppend(&out_, " offset ", sharing.offset);
    const bool repeated =
        !operand->HasOneUse() &&
        std::ranges::find(op.operands(), operand, &Use::get)->index() != sharing.operand;
    if (repeated) absl::StrAppend(&out_, " operand ", sharing.operand);
    out_ += ')';
  }
}

}  // namespace oarlock::text
