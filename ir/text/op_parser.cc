#include <algorithm>
#include <limits>

#include "ir/text/literals.h"
#include "ir/text/parser_state.h"
#include "ir/text/syntax.h"
#include "support/text.h"

namespace oarlock::text {
namespace {

bool HasSlot(const WrittenSlots& written, Symbol name) {
  return std::ranges::any_of(written.slots, [&](const WrittenSlot& slot) {
    return IsFileSlot(slot.kind) && slot.name == name;
  });
}

// Into Paddle's order, by name. The slots that no file holds follow as they were written.
void Sort(WrittenSlots& written) {
  const auto key = [](const WrittenSlot& slot) {
    return std::pair(!IsFileSlot(slot.kind), IsFileSlot(slot.kind) ? slot.name->str() : "");
  };
  if (!std::ranges::is_sorted(written.slots, {}, key))
    std::ranges::stable_sort(written.slots, {}, key);
}

std::vector<Symbol> NamesOf(const WrittenSlot& slot) {
  std::vector<Symbol> names;
  for (const Reference& reference : slot.references)
    names.emplace_back(reference.absent ? "@EMPTY@" : reference.name);
  return names;
}

std::string SuggestOp(std::string_view type) {
  std::vector<std::string_view> types;
  for (const Schema* schema : AllSchemas()) types.push_back(schema->type.str());
  return SuggestNearest(type, types);
}

}  // namespace

void Parser::ParseSlot(WrittenSlots& written) {
  WrittenSlot slot{.at = in_.Position()};
  if (in_.EatWord("...")) {
    written.ellipsis = slot.at;
    return;
  }
  if (in_.AtWord() && !in_.EatWord("_")) {
    std::string_view name = in_.Word("a slot");
    if (in_.Peek() != ':' && (name == "attr" || name == "kept")) {
      slot.kind = name == "attr" ? SlotKind::kAttribute : SlotKind::kKept;
      name = in_.Word("a slot");
    }
    if (!in_.Eat(':')) {
      in_.Rewind(slot.at);
      return in_.FailExpecting("a value such as %x, or a slot such as X: %x");
    }
    slot.name = name;
    if (slot.kind == SlotKind::kStored && in_.EatWord("names")) slot.kind = SlotKind::kNames;
  } else {
    in_.Rewind(slot.at);
    written.positional = true;
  }
  slot.bracketed = in_.Peek() == '[';
  if (slot.bracketed) {
    in_.List('[', ']', [&] { slot.references.push_back(ParseReference()); });
  } else {
    slot.references.push_back(ParseReference());
  }
  written.slots.push_back(std::move(slot));
}

// Gives the positional slots the schema's names.
void Parser::NameSlots(WrittenSlots& written, const WrittenOp& op, Symbol type, bool outputs) {
  if (!written.positional && !written.ellipsis) return;
  if (!op.schema) {
    return in_.Fail(op.at, "the op ", type,
                    " is unknown, so its slots need names, as in Out: %y = ", type, "(X: %x)",
                    SuggestOp(type.str()));
  }
  const std::vector<SlotSchema>& declared = outputs ? op.schema->outputs : op.schema->inputs;
  auto next = declared.begin();
  auto& slots = written.slots;
  for (auto* slot = slots.begin(); slot != slots.end(); ++slot) {
    if (slot->name) continue;
    next = std::find_if(next, declared.end(), [](const SlotSchema& s) { return !s.names_only; });
    if (next == declared.end())
      return in_.Fail(slot->at, type, " has no further ", outputs ? "result" : "operand");
    if (HasSlot(written, next->name))
      return in_.Fail(slot->at, "the slot ", next->name, " is given twice");
    slot->name = next->name;
    // A list without brackets takes all the bare values that follow.
    if (next->list && !slot->bracketed) {
      auto* end = slot + 1;
      for (; end != slots.end() && !end->name && !end->bracketed; ++end)
        slot->references.append(end->references);
      slots.erase(slot + 1, end);
    }
    ++next;
  }
  if (!written.ellipsis) return;
  for (const SlotSchema& slot : declared) {
    if (!slot.names_only && !HasSlot(written, slot.name)) slots.push_back({.name = slot.name});
  }
}

void Parser::ParseTypes(WrittenSlots& outputs) {
  const char* at = in_.Position();
  if (!in_.Eat(':')) return;
  bool first = true;
  for (WrittenSlot& slot : outputs.slots) {
    for (Reference& result : slot.references) {
      if (slot.kind == SlotKind::kNames || result.absent) continue;
      if (!std::exchange(first, false) && !in_.Eat(','))
        in_.FailExpecting("a type for each result");
      result.type = in_.ReadType();
    }
  }
  if (first || in_.Peek() == ',') in_.Fail(at, "there are more types than results");
}

// Completes a short feed or fetch.
void Parser::AddHolder(OpSpec& spec, WrittenSlots& side, const char* slot) {
  const std::string_view name = spec.type.str();
  if (!graph_.top().Find(name)) builder_.AddVariable(graph_.top(), name, HolderDeclaration(name));
  side.slots.push_back({.name = slot, .kind = SlotKind::kNames, .references = {{.name = name}}});
  if (!FindAttr(spec.attrs, "col")) spec.Attr("col", name == "feed" ? feeds_ : fetches_);
}

void Parser::ParseShortFetch(Block& block) {
  do {
    OpSpec spec("fetch");
    WrittenOp op{.at = in_.Position(), .schema = FindSchema("fetch")};
    op.inputs.slots.push_back({.name = "X", .references = {ParseReference()}});
    if (in_.Peek() == '{') spec.attrs = ReadAttrs(in_, op.schema);
    AddHolder(spec, op.outputs, "Out");
    AddInputs(block, spec, op.inputs);
    Insert(block, spec, op);
  } while (in_.Eat(','));
}

void Parser::ParseShortYield(Block& block) {
  std::vector<Value*> values;
  if (in_.Peek() != '\n' && in_.Peek() != '}') {
    do {
      values.push_back(Read(block, ParseReference()));
    } while (in_.Eat(','));
  }
  if (block.index() == 0) {
    outputs_ = std::move(values);
  } else {
    builder_.Insert(block, nullptr,
                    OpSpec(kYield).In(in_fusion_ ? kOutputsSlot : kCarriedSlot, values));
  }
}

// Lists the variables of a region as Paddle would, and makes the scope.
void Parser::DeriveRegionSlots(Block& block, const Block& region, std::span<Value* const> operands,
                               WrittenOp& op) {
  WrittenSlot read{.kind = SlotKind::kNames};
  WrittenSlot written{.kind = SlotKind::kNames};
  const auto is_condition = [&](std::string_view name) {
    return std::ranges::any_of(op.inputs.slots, [&](const WrittenSlot& slot) {
      return slot.name == Symbol("Condition") && slot.references.size() == 1 &&
             slot.references[0].name == name;
    });
  };
  for (const Value* argument : region.arguments().first(operands.size())) {
    const Reference name{.name = argument->name()};
    const bool carried = argument->kind() == ValueKind::kCarried;
    if (carried) written.references.push_back(name);
    const bool is_read = argument->HasUses() || op.schema->FindInput("Condition");
    if (is_read && !is_condition(name.name)) read.references.push_back(name);
  }
  for (const SlotSchema& slot : op.schema->inputs) {
    read.name = slot.name;
    if (slot.names_only && !HasSlot(op.inputs, slot.name)) op.inputs.slots.push_back(read);
  }
  for (const SlotSchema& slot : op.schema->outputs) {
    if (HasSlot(op.outputs, slot.name)) continue;
    WrittenSlot& added = op.outputs.slots.emplace_back(slot.names_only ? written : WrittenSlot());
    added.name = slot.name;
    if (slot.names_only) continue;
    const Variable& scope = builder_.AddFreshVariable(
        block, "_scope",
        {.type = Type::Unranked(TypeKind::kScopes), .source = Declaration::kImplied});
    added.references.push_back({.name = scope.name()});
  }
  op.inputs.positional = op.outputs.positional = true;
}

void Parser::ParseRegion(Block& block, OpSpec& spec, WrittenOp& op,
                         std::vector<OpSpec::Input>& slots) {
  const char* at = in_.Position();
  const bool named = in_.EatWord("region") && in_.AtWord() && !AtRegion();
  const Symbol name = named ? in_.Word("") : kDefaultRegion;
  if (!named && !FindAttr(spec.attrs, kDefaultRegion))
    spec.attrs.push_back({name, AttrKind::kBlock});
  if (spec.regions.size() == std::numeric_limits<uint8_t>::max())
    return in_.Fail(at, "too many regions");
  // Printed text has labels, and names its slots where nothing is to be derived.
  const bool literal = in_.Peek() == '^' && !op.inputs.positional;
  OpSpec::Input& slot = slots.emplace_back(name, SlotKind::kRegion);
  const bool outer = std::exchange(in_fusion_, op.schema && op.schema->HasTrait(Trait::kFusion));
  Block* region = ParseBlock(&block, slot.values);
  in_fusion_ = outer;
  if (!region) return;
  spec.regions.push_back(region);
  if (!literal && ListsRegionVariables(op.schema))
    DeriveRegionSlots(block, *region, std::span(slot.values.data(), slot.values.size()), op);

  WrittenSlot results{.name = name, .kind = SlotKind::kRegion};
  if (in_.Eat("->")) {
    do {
      results.references.push_back(ParseReference());
    } while (in_.Eat(','));
  } else {
    for (const Value* argument : region->arguments()) {
      if (argument->kind() == ValueKind::kCarried)
        results.references.push_back({.at = at, .name = argument->name(), .version = 0});
    }
  }
  op.outputs.slots.push_back(std::move(results));
}

void Parser::AddInputs(Block& block, OpSpec& spec, const WrittenSlots& inputs) {
  for (const WrittenSlot& slot : inputs.slots) {
    OpSpec::Input& input = spec.inputs.emplace_back(*slot.name, slot.kind);
    if (slot.kind == SlotKind::kNames) {
      input.names = NamesOf(slot);
      continue;
    }
    for (const Reference& reference : slot.references)
      input.values.push_back(Read(block, reference));
    if (slot.kind == SlotKind::kAttribute && !FindAttr(spec.attrs, slot.name->str()))
      spec.attrs.push_back({*slot.name, slot.bracketed ? AttrKind::kVars : AttrKind::kVar});
  }
}

void Parser::AddKeptOperands(Block& block, OpSpec& spec, const Schema& schema) {
  for (const OpSpec::Output& output : spec.outputs) {
    const SlotSchema* declared = schema.FindOutput(output.name.str());
    if (!declared || !declared->kept || output.results.empty()) continue;
    if (std::ranges::any_of(spec.inputs, [&](const OpSpec::Input& input) {
          return input.kind == SlotKind::kKept && input.name == output.name;
        })) {
      continue;
    }
    OpSpec::Input& kept = spec.inputs.emplace_back(output.name, SlotKind::kKept);
    for (const OpSpec::Result& result : output.results) {
      Value* old = result.home ? values_.Latest(block, *result.home) : nullptr;
      if (result.home && !old)
        old = builder_.Insert(block, nullptr, OpSpec(kUndef).Out("Out", result.home))
                  .results()
                  .data();
      kept.values.push_back(old);
    }
  }
}

void Parser::ParseSharing(Op& op) {
  llvm::SmallVector<Sharing, 2> decisions;
  while (in_.AtWord()) {
    const auto* word =
        std::ranges::find_if(kSharingWords, [&](std::string_view w) { return in_.EatWord(w); });
    if (word == std::end(kSharingWords)) return in_.FailExpecting("the end of the line");
    const char* at = in_.Position();
    in_.Expect('(');
    const Value* result = Read(op.block(), ParseReference());
    if (!in_.Eat("<-")) in_.FailExpecting("\"<-\"");
    const Value* operand = Read(op.block(), ParseReference());
    const auto use = std::ranges::find(op.operands(), operand, &Use::get);
    if (!result || result->op() != &op || !operand || use == op.operands().end())
      return in_.Fail(at, "expected a result of this op and one of its operands");
    Sharing sharing{static_cast<Sharing::Kind>(word - kSharingWords), use->index(),
                    result->index()};
    if (in_.EatWord("offset")) sharing.offset = in_.Integer(0, kMaxTensorBytes);
    if (in_.EatWord("operand"))
      sharing.operand = static_cast<int32_t>(in_.Integer(0, std::ssize(op.operands()) - 1));
    in_.Expect(')');
    decisions.push_back(sharing);
  }
  if (!decisions.empty()) builder_.SetSharing(op, std::span(decisions.data(), decisions.size()));
}

void Parser::Insert(Block& block, OpSpec& spec, WrittenOp& op,
                    std::span<OpSpec::Input> region_slots) {
  for (const WrittenSlot& slot : op.outputs.slots) {
    if (slot.kind == SlotKind::kAttribute || slot.kind == SlotKind::kKept)
      in_.Fail(slot.at, "only operands are marked attr or kept");
    OpSpec::Output& output = spec.outputs.emplace_back(*slot.name, slot.kind);
    if (slot.kind == SlotKind::kNames) {
      output.names = NamesOf(slot);
      continue;
    }
    for (Reference reference : slot.references) {
      const bool scope = !spec.regions.empty() && slot.kind == SlotKind::kStored &&
                         ListsRegionVariables(op.schema);
      if (scope && !reference.type) reference.type = Type::Unranked(TypeKind::kScopes);
      Variable* home = reference.absent ? nullptr : &HomeOf(block, reference);
      output.results.push_back({home, reference.type || !home ? reference.type : home->type()});
    }
  }
  if (!in_.ok()) return;
  if (op.schema) AddKeptOperands(block, spec, *op.schema);
  spec.inputs.append(region_slots.begin(), region_slots.end());
  Op& made = builder_.Insert(block, nullptr, spec);
  feeds_ += made.Is("feed");
  fetches_ += made.Is("fetch");
  Value* result = made.results().data();
  for (const WrittenSlot& slot : op.outputs.slots) {
    if (slot.kind == SlotKind::kNames) continue;
    for (const Reference& reference : slot.references) {
      if (!reference.absent) Bind(*result, reference);
      ++result;
    }
  }
  ParseSharing(made);
}

void Parser::ParseOp(Block& block) {
  WrittenOp op{.at = in_.Position()};
  const bool has_results = !in_.AtWord() || (in_.Word(""), in_.Peek() != '(');
  in_.Rewind(op.at);
  if (has_results) {
    do {
      ParseSlot(op.outputs);
    } while (in_.Eat(','));
    in_.Expect('=');
  }
  op.at = in_.Position();
  const auto [known, added] = op_types_.try_emplace(in_.Word("the type of an op"));
  if (added) known->second = {std::string_view(known->first()), SchemaNamed(known->first(), op.at)};
  OpSpec spec(known->second.first);
  op.schema = known->second.second;
  if (op.schema && op.schema->user) spec.user_op = op.schema;
  const bool has_operands = in_.Peek() == '(';
  if (has_operands) in_.List('(', ')', [&] { ParseSlot(op.inputs); });
  NameSlots(op.inputs, op, spec.type, false);
  NameSlots(op.outputs, op, spec.type, true);
  if (in_.Peek() == '{') spec.attrs = ReadAttrs(in_, op.schema);
  ParseTypes(op.outputs);
  if (!in_.ok()) return;
  if (!has_operands && spec.type == "feed") AddHolder(spec, op.inputs, "X");

  std::vector<OpSpec::Input> region_slots;
  while (in_.ok() && AtRegion()) ParseRegion(block, spec, op, region_slots);
  for (WrittenSlots* side : {&op.inputs, &op.outputs}) {
    if (side->positional || side->ellipsis) Sort(*side);
  }
  AddInputs(block, spec, op.inputs);
  Insert(block, spec, op, region_slots);
}

}  // namespace oarlock::text
