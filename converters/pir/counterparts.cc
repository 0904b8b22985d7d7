#include "converters/pir/counterparts.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringMap.h"

namespace oarlock::pir {
namespace {

using Words = std::vector<std::string_view>;
using Pair = std::pair<std::string_view, std::string_view>;

// They say where an op runs or came from.
constexpr std::string_view kIgnoredAttrs[] = {"place",    "struct_name",  "op_role",
                                              "chunk_id", "op_dist_attr", "stop_gradient"};

Words WordsOf(std::string_view text) { return absl::StrSplit(text, ' ', absl::SkipEmpty()); }

// "a>b" is {a, b}, and "a" is {a, a}.
Pair SplitOrRepeat(std::string_view word, char separator) {
  const size_t at = word.find(separator);
  return {word.substr(0, at), word.substr(at + 1)};
}

// What the tables have for one PIR op.
struct Entry {
  const Counterpart* counterpart = nullptr;
  Symbol type;
  Words operands, results, attrs;
  AttrList declared;
  size_t written = 0;  // So many of those come first that a saved op always has.
  const Substitute* substitute = nullptr;
};

// A gradient op has the attributes of its forward op.
void DeclareAttrs(Entry& entry) {
  AttrList optional;
  const std::string_view type = entry.type.str();
  for (const Schema* schema : {FindSchema(absl::StripSuffix(type, "_grad")), FindSchema(type)}) {
    if (!schema) continue;
    llvm::append_range(entry.declared, schema->defaults);
    llvm::append_range(entry.declared, schema->required_attrs);
    llvm::append_range(optional, schema->optional_attrs);
  }
  using enum AttrKind;
  for (const std::string_view word : entry.attrs) {
    const auto [name, kind_name] = SplitOrRepeat(word, ':');
    for (const AttrKind kind : {kBool, kInt, kLong, kFloat, kString, kInts, kLongs, kStrings}) {
      if (name != word && kind_name == NameOf(kind))
        entry.declared.push_back({name, kind == kFloat ? AttrValue(0.0) : AttrValue(kind)});
    }
  }
  entry.written = entry.declared.size();
  llvm::append_range(entry.declared, optional);
}

const llvm::StringMap<Entry>& Entries() {
  static const auto& entries = *[] {
    auto* all = new llvm::StringMap<Entry>;
    for (const auto table : {ForwardCounterparts(), TrainingCounterparts(), RareCounterparts()}) {
      for (const Counterpart& row : table) {
        for (const std::string_view word : WordsOf(row.ops)) {
          const auto [pir, type] = SplitOrRepeat(word, '=');
          OARLOCK_CHECK(!all->contains(pir));
          DeclareAttrs((*all)[pir] = {&row, type, WordsOf(row.operands), WordsOf(row.results),
                                      WordsOf(row.attrs)});
        }
      }
    }
    for (const auto table : {TensorSubstitutes(), ArraySubstitutes(), PoolingSubstitutes(),
                             TransformerSubstitutes()}) {
      for (const Substitute& row : table) {
        for (const std::string_view pir : WordsOf(row.ops)) (*all)[pir].substitute = &row;
      }
    }
    return all;
  }();
  return entries;
}

DType ResultDType(const Translation& op) {
  const Value* result = op.pir.from.Output(kResults);
  return result ? result->type().dtype() : DType::kF32;
}

void AddInput(Translation& op, std::string_view word, Terms terms) {
  const auto [slot, type] = Pair(absl::StrSplit(word, ':'));
  for (Term& x : terms) x = type.empty() ? x : Cast(x, ParseDType(type).value_or(ResultDType(op)));
  op.SetIn(slot, terms);
}

// ProgramDesc's attributes are f32, which would cost a wider result its digits.
bool LosesDigits(const Translation& op, const AttrValue& constant, std::string_view attr) {
  const AttrValue* declared = FindAttr(op.declared, attr);
  return declared && declared->kind == AttrKind::kFloat &&
         (ResultDType(op) == DType::kF64 || IsInteger(ResultDType(op))) &&
         constant.As(AttrKind::kFloats).ToFloats() != constant.ToFloats();
}

void AddMutableAttr(Translation& op, std::string_view word, size_t index) {
  Words parts = absl::StrSplit(word, '/');
  parts.resize(3);
  const auto [pir_name, attr] = SplitOrRepeat(parts[0], '>');
  const std::string_view tensor_slot = parts[1];
  const std::string_view list_slot = parts[2];
  const Value* operand = Uncaptured(op.pir.from.Input(kOperands, index));
  if (!operand) return;
  Terms terms = op.pir.List(index);
  const std::optional<AttrValue> constant = op.pir.lowering.Fold(terms);
  if (constant && (tensor_slot.empty() || !LosesDigits(op, *constant, attr)))
    return op.Set(attr, *constant);

  const bool list = operand->home()->type().kind() == kVector;
  Require(!tensor_slot.empty() || !list_slot.empty(), "its ", pir_name, " is computed, which ",
          op.to.type, " does not allow");
  if (!list_slot.empty() && (list || tensor_slot.empty())) {
    const int64_t size = list ? 1 : terms[0].type().size();
    Require(size > 0 && size <= kMaxRank, "a list has an unknown length");
    AddInput(op, list_slot, size == 1 ? terms : Split(terms[0], static_cast<int>(size), 0));
  } else if (tensor_slot == "@") {
    op.to.Attr(attr, list ? AttrKind::kVars : AttrKind::kVar).In(attr, ValuesOf(terms));
    op.to.inputs.back().kind = SlotKind::kAttribute;
  } else {
    Require(terms.size() == 1, "its ", pir_name, " is a list of tensors");
    AddInput(op, tensor_slot, terms);
  }
}

void TranslateOperands(Translation& op, const Words& words) {
  const size_t count = op.pir.from.Inputs(kOperands).size();
  Require(count <= words.size(), "it has ", count, " operands, not ", words.size());
  for (const auto [i, word] : llvm::enumerate(words)) {
    const bool mutable_attr = word.find('/') != std::string_view::npos;
    // In some releases the attribute is no operand.
    const bool as_attr =
        mutable_attr && op.pir.from.attrs().HasAttr(word.substr(0, word.find_first_of(">/")));
    Require(i < count || as_attr || word == "?", "it has ", count, " operands, not ", words.size());
    if (mutable_attr) {
      AddMutableAttr(op, word, i);
    } else if (word == "!") {
      Require(!op.pir[i], op.to.type, " has no place for operand ", i);
    } else if (word != "_" && word != "?") {
      AddInput(op, word, op.pir.List(i));
    }
  }
}

void TranslateAttr(Translation& op, const Entry& entry, std::string_view name) {
  const AttrValue value = *ReadAttr(op.pir.from, name);
  for (const std::string_view word :
       llvm::concat<const std::string_view>(entry.attrs, entry.operands)) {
    if (word.starts_with('-') && word.substr(1) == name) return;
    if (!word.starts_with(name)) continue;
    const std::string_view rest = word.substr(name.size());
    if (rest.starts_with('>')) return op.Set(rest.substr(1, rest.find('/') - 1), value);
    if (double assumed = 0; rest.starts_with("==") && absl::SimpleAtod(rest.substr(2), &assumed)) {
      return Require(value.ToFloats() == std::vector{assumed}, op.to.type, " has no ", name,
                     " other than ", assumed);
    }
  }
  op.Set(name, value);
}

void TranslateAttrs(Translation& op, const Entry& entry) {
  for (const Attr& attr : op.pir.from.stored_attrs()) {
    const std::string_view name = attr.name.str();
    const bool ours = name.find('.') != std::string_view::npos;
    if (!ours && !llvm::is_contained(kIgnoredAttrs, name)) TranslateAttr(op, entry, name);
  }
  for (const std::string_view word : entry.attrs) {
    const auto [name, text] = SplitOrRepeat(word, '=');
    if (name == word || text.starts_with('=')) continue;
    int number = 0;
    op.Set(name, absl::SimpleAtoi(text, &number) ? AttrValue(number) : AttrValue(text));
  }
}

void TranslateResults(Translation& op, const Words& words) {
  const std::span<Value> results = op.pir.from.Outputs(kResults);
  Require(results.empty() == words.empty() && results.size() <= words.size(), "it has ",
          results.size(), " results, not ", words.size());
  for (const auto [i, word] : llvm::enumerate(words)) {
    const auto [slot, tied] = Pair(absl::StrSplit(word, '='));
    if (slot == "_") {
      Require(i >= results.size() || !results[i].HasUses(), op.to.type, " has no place for result ",
              i);
      continue;
    }
    Variables homes = !tied.empty()        ? Variables()
                      : i < results.size() ? op.pir.Define(i)
                                           : Variables(1);
    for (const Term input : op.Ins(tied)) homes.push_back(input.get()->home());
    op.pir.Alias(i, homes);
    op.to.Out(slot, AsResults(homes));
  }
  op.DropSlot("~Out");
}

// The op goes straight to the writer, since the emitter would refuse one whose declared types are
// wrong. The attributes have been checked by name, and the tests check the slots.
void Translate(PirOp& pir, const Entry& entry) {
  Translation op{pir, entry.declared, OpSpec(entry.type)};
  TranslateAttrs(op, entry);
  TranslateOperands(op, entry.operands);
  TranslateResults(op, entry.results);
  if (entry.counterpart->adjust) entry.counterpart->adjust(op);
  // An attribute that a tensor stands in for must be there all the same.
  for (const Attr& attr : std::span(entry.declared).first(entry.written)) {
    const bool has_value = IsList(attr.value.kind) || !attr.value.floats.empty();
    if (has_value && op.to.type == entry.type && !op.Has(attr.name.str()))
      op.to.attrs.push_back(attr);
  }
  // The rewriter would add these, which Paddle 2.6 may not know.
  if (const Schema* schema = FindSchema(op.to.type.str())) {
    for (const SlotSchema& slot : schema->outputs) {
      if ((!slot.optional || slot.list) && op.Outs(slot.name.str()).empty())
        op.to.Out(slot.name, AsResults({}));
    }
  }
  const Op& made = pir.writer.Insert(std::move(op.to));

  Lowering& lowering = pir.lowering;
  if (made.Output("XShape") && made.Input("X"))
    lowering.shape_records[made.Input("X")->home()] = made.Output("XShape")->home();
  if (const Variable* home = op.elements ? made.Output("Out")->home() : nullptr;
      home && !lowering.survey.overwritten.contains(home) && !lowering.named_by.contains(home))
    lowering.constants[home] = {*std::move(op.elements), &made};
  for (const auto& change : op.changes) change();
}

}  // namespace

Terms Translation::Ins(std::string_view slot) const {
  Terms terms;
  for (const OpSpec::Input& input : to.inputs) {
    if (input.name != slot) continue;
    for (Value* value : input.values) terms.push_back(pir.emitter(value));
  }
  return terms;
}

Term Translation::In(std::string_view slot) const {
  const Terms terms = Ins(slot);
  return terms.empty() ? Term() : terms[0];
}

void Translation::DropSlot(std::string_view slot) {
  llvm::erase_if(to.inputs, [&](const OpSpec::Input& input) { return input.name == slot; });
  llvm::erase_if(to.outputs, [&](const OpSpec::Output& output) { return output.name == slot; });
}

std::span<OpSpec::Result> Translation::Outs(std::string_view slot) {
  for (OpSpec::Output& output : to.outputs) {
    if (output.name == slot) return {output.results.data(), output.results.size()};
  }
  return {};
}

Variable& Translation::Out(std::string_view slot) {
  Require(!Outs(slot).empty() && Outs(slot)[0].home, "it lacks a result");
  return *Outs(slot)[0].home;
}

void Translation::ChangeResult(OpSpec::Result& result, std::function<Term(Term)> change) {
  Variable* before = &pir.writer.NewVariable(result.home->name(), ".part", {});
  changes.emplace_back([this, change, before, after = std::exchange(result.home, before)] {
    pir.writer.Move(*change(pir.Read(*before)).get(), *after);
  });
}

void Translation::Set(std::string_view attr, const AttrValue& value) {
  const AttrValue* like = FindAttr(declared, attr);
  Require(like, to.type, " has no attribute ", attr);
  const AttrKind kind = like->kind;
  if (value.kind == AttrKind::kString && kind == AttrKind::kInt) {
    const DType dtype = ParsePirDType(value.strings.at(0));
    Require(dtype != DType::kUnknown || value.strings[0].starts_with("Undefined"), to.type,
            " has no ", attr, " ", value.strings[0]);
    if (dtype != DType::kUnknown) to.Attr(attr, static_cast<int>(dtype));
    return;
  }

  const bool text = kind == AttrKind::kString || kind == AttrKind::kStrings;
  const size_t count = text ? value.strings.size() : value.ints.size() + value.floats.size();
  Require(value.kind != AttrKind::kOpaque && (IsList(kind) || count == 1) &&
              (text || value.strings.empty()),
          "its ", attr, " is not a ", NameOf(kind));
  AttrValue stored = value.As(kind);
  if (kind == AttrKind::kInt || kind == AttrKind::kInts) {
    // Such numbers mean "to the end".
    for (int64_t& number : stored.ints) number = std::clamp<int64_t>(number, INT32_MIN, INT32_MAX);
  }
  to.Attr(attr, std::move(stored));
}

void LowerByTable(PirOp& op) {
  const auto found = Entries().find(BaseName(op.from));
  Require(found != Entries().end(), kNoCounterpart);
  const Entry& entry = found->second;
  const absl::Status status =
      entry.counterpart ? Catching([&] { Translate(op, entry); }) : Invalid(kNoCounterpart);
  if (!status.ok()) {
    if (!entry.substitute) Raise(status);
    op.RequireOperands(entry.substitute->operands);
    entry.substitute->build(op);
  }
  // An op whose results are tied to its operands has written them already.
  if (!entry.counterpart || entry.counterpart->results.find('=') == std::string_view::npos)
    op.OverwriteOperand();
}

}  // namespace oarlock::pir
