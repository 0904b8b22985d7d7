#include "converters/pir/rules.h"

#include <algorithm>
#include <limits>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "converters/pir/expansion.h"
#include "converters/pir/graph_form.h"
#include "ir/schema.h"
#include "llvm/ADT/StringMap.h"

namespace oarlock::pir {
namespace {

using Words = std::vector<std::string_view>;
using Pair = std::pair<std::string_view, std::string_view>;

constexpr int kOptimizerRole = 2;
// They say where an op runs or came from.
constexpr std::string_view kIgnoredAttrs[] = {"place",    "struct_name",  "op_role",
                                              "chunk_id", "op_dist_attr", "stop_gradient"};

Words Split(std::string_view text) { return absl::StrSplit(text, ' ', absl::SkipEmpty()); }

// "a>b" is {a, b}, and "a" is {a, a}.
Pair SplitOrRepeat(std::string_view word, char separator) {
  const size_t at = word.find(separator);
  return {word.substr(0, at), word.substr(at + 1)};
}

struct Entry {
  const Rule* rule = nullptr;
  std::string_view type;
};

Entry FindRule(std::string_view name) {
  static const auto& entries = *[] {
    auto* all = new llvm::StringMap<Entry>;
    for (const std::span<const Rule> rules : {ForwardRules(), TrainingRules(), SchemalessRules()}) {
      for (const Rule& rule : rules) {
        for (const std::string_view word : Split(rule.ops)) {
          const auto [pir, type] = SplitOrRepeat(word, '=');
          OARLOCK_CHECK(all->try_emplace(pir, &rule, type).second);
        }
      }
    }
    return all;
  }();
  return entries.lookup(name);
}

void AddInput(Translation& op, std::string_view word, Names names) {
  const auto [slot, type] = Pair(absl::StrSplit(word, ':'));
  if (!type.empty()) {
    const Value* result = op.from.Output(kResults);
    const DType dtype = ParseDType(type).value_or(result ? result->type().dtype() : DType::kF32);
    for (std::string& name : names) name = op.lowering.Cast(name, dtype);
  }
  op.to.inputs[std::string(slot)] = std::move(names);
}

// The elements of a tensor, each in a variable of its own.
absl::StatusOr<Names> Unpack(Lowering& lowering, const std::string& name) {
  const Type type = lowering.TypeOf(name);
  OARLOCK_REQUIRE(type.IsStatic() && type.size() <= kMaxRank, "a list has an unknown length");
  if (type.size() == 1) return Names{name};
  Names parts;
  while (std::ssize(parts) < type.size()) {
    parts.push_back(lowering.Temporary(absl::StrCat(name, ".", parts.size()), type.WithDims({1})));
  }
  lowering.Emit(
      {"split", {{"X", {name}}}, {{"Out", parts}}, {{"num", static_cast<int>(parts.size())}}});
  return parts;
}

// ProgramDesc's attributes are f32, which would cost a wider result its digits.
bool LosesDigits(const Translation& op, const AttrValue& constant, std::string_view attr) {
  const AttrValue* declared = FindAttr(op.declared, attr);
  const Value* result = op.from.Output(kResults);
  const DType dtype = result ? result->type().dtype() : DType::kF32;
  return declared && declared->kind == AttrKind::kFloat &&
         (dtype == DType::kF64 || IsInteger(dtype)) &&
         constant.As(AttrKind::kFloats).ToFloats() != constant.ToFloats();
}

absl::Status AddMutableAttr(Translation& op, std::string_view word, const Value* operand) {
  Words parts = absl::StrSplit(word, '/');
  parts.resize(3);
  const auto [pir_name, attr] = SplitOrRepeat(parts[0], '>');
  const std::string_view tensor_slot = parts[1];
  const std::string_view list_slot = parts[2];
  if (!operand) return absl::OkStatus();
  Names names = op.lowering.NamesOf(operand);
  const std::optional<AttrValue> constant = op.lowering.Fold(names);
  if (constant && (tensor_slot.empty() || !LosesDigits(op, *constant, attr))) {
    return op.Set(attr, *constant);
  }

  const bool list = operand->home()->type().kind() == kVector;
  OARLOCK_REQUIRE(!names.empty() && (!tensor_slot.empty() || !list_slot.empty()), "its ", pir_name,
                  " is computed, which ", op.to.type, " does not allow");
  if (!list_slot.empty() && (list || tensor_slot.empty())) {
    if (!list) {
      OARLOCK_ASSIGN_OR_RETURN(names, Unpack(op.lowering, names[0]));
    }
    AddInput(op, list_slot, names);
  } else if (tensor_slot == "@") {
    AttrValue& variables = op.to.attrs[std::string(attr)] = list ? AttrKind::kVars : AttrKind::kVar;
    variables.strings = names;
  } else {
    OARLOCK_REQUIRE(names.size() == 1, "its ", pir_name, " is a list of tensors");
    AddInput(op, tensor_slot, names);
  }
  return absl::OkStatus();
}

absl::Status TranslateOperands(Translation& op, const Words& words) {
  const std::span<Use> operands = op.from.Inputs(kOperands);
  OARLOCK_REQUIRE(operands.size() <= words.size(), "it has ", operands.size(), " operands, not ",
                  words.size());
  for (size_t i = 0; i < words.size(); ++i) {
    const std::string_view word = words[i];
    const bool mutable_attr = word.find('/') != std::string_view::npos;
    // In some releases the attribute is no operand.
    const bool as_attr =
        mutable_attr && op.from.attrs().HasAttr(word.substr(0, word.find_first_of(">/")));
    OARLOCK_REQUIRE(i < operands.size() || as_attr || word == "?", "it has ", operands.size(),
                    " operands, not ", words.size());
    const Value* operand = i < operands.size() ? operands[i].get() : nullptr;
    if (mutable_attr) {
      OARLOCK_RETURN_IF_ERROR(AddMutableAttr(op, word, operand));
    } else if (word == "!") {
      OARLOCK_REQUIRE(op.lowering.NamesOf(operand).empty(), op.to.type,
                      " has no place for operand ", i);
    } else if (word != "_" && word != "?") {
      AddInput(op, word, op.lowering.NamesOf(operand));
    }
  }
  return absl::OkStatus();
}

absl::Status TranslateAttr(Translation& op, const Words& words, std::string_view name) {
  const AttrValue value = *ReadAttr(op.from, name);
  for (const std::string_view word : words) {
    if (word.starts_with('-') && word.substr(1) == name) return absl::OkStatus();
    if (!word.starts_with(name)) continue;
    const std::string_view rest = word.substr(name.size());
    if (rest.starts_with('>')) return op.Set(rest.substr(1, rest.find('/') - 1), value);
    if (double assumed = 0; rest.starts_with("==") && absl::SimpleAtod(rest.substr(2), &assumed)) {
      OARLOCK_REQUIRE(value.ToFloats() == std::vector{assumed}, op.to.type, " has no ", name,
                      " other than ", assumed);
      return absl::OkStatus();
    }
  }
  return op.Set(name, value);
}

absl::Status TranslateAttrs(Translation& op, const Rule& rule) {
  const std::string text = absl::StrCat(rule.attrs, " ", rule.operands);
  const Words words = Split(text);
  for (const Attr& attr : op.from.stored_attrs()) {
    const std::string_view name = attr.name.str();
    const bool ours = name.find('.') != std::string_view::npos;
    if (ours || std::ranges::count(kIgnoredAttrs, name) > 0) continue;
    OARLOCK_RETURN_IF_ERROR(TranslateAttr(op, words, name));
  }
  for (const std::string_view word : Split(rule.attrs)) {
    const auto [name, number] = SplitOrRepeat(word, '=');
    if (name == word || number.starts_with('=')) continue;
    int value = 0;
    OARLOCK_RETURN_IF_ERROR(
        op.Set(name, absl::SimpleAtoi(number, &value) ? AttrValue(value) : AttrValue(number)));
  }
  return absl::OkStatus();
}

absl::Status TranslateResults(Translation& op, const Words& words) {
  const std::span<Value> results = op.from.Outputs(kResults);
  OARLOCK_REQUIRE(results.empty() == words.empty() && results.size() <= words.size(), "it has ",
                  results.size(), " results, not ", words.size());
  for (size_t i = 0; i < words.size(); ++i) {
    const Value* result = i < results.size() ? &results[i] : nullptr;
    const auto [slot, tied] = std::pair<std::string, std::string>(absl::StrSplit(words[i], '='));
    if (slot == "_") {
      OARLOCK_REQUIRE(!result || !IsRead(*result), op.to.type, " has no place for result ", i);
      continue;
    }
    Names& names = op.to.outputs[slot];
    if (!tied.empty()) {
      names = op.to.inputs[tied];
      if (result) op.lowering.Bind(*result, names);
    } else if (result) {
      names = op.lowering.Define(*result);
    } else {
      const Type input = op.Input("X");
      const Type type = slot == "XShape" ? ShapeRecordType(input) : Type(DType::kI32, {kDynamic});
      names = {op.lowering.Temporary(absl::StrCat(results[0].name(), ".", slot), type)};
    }
    if (slot == "XShape" && !op.to.inputs["X"].empty() && !names.empty()) {
      op.lowering.ShapeRecordOf(op.to.inputs["X"][0]) = names[0];
    }
  }
  return absl::OkStatus();
}

// A gradient op has the attributes of its forward op.
AttrList DeclaredAttrs(const Rule& rule, std::string_view type) {
  AttrList attrs;
  for (const Schema* schema : {FindSchema(absl::StripSuffix(type, "_grad")), FindSchema(type)}) {
    if (!schema) continue;
    attrs.insert(attrs.end(), schema->defaults.begin(), schema->defaults.end());
    attrs.insert(attrs.end(), schema->required_attrs.begin(), schema->required_attrs.end());
  }
  using enum AttrKind;
  for (const std::string_view word : Split(rule.attrs)) {
    const auto [name, kind_name] = SplitOrRepeat(word, ':');
    for (const AttrKind kind : {kBool, kInt, kLong, kFloat, kString, kInts, kLongs, kStrings}) {
      if (name != word && kind_name == NameOf(kind))
        attrs.push_back({name, kind == kFloat ? AttrValue(0.0) : AttrValue(kind)});
    }
  }
  return attrs;
}

Type FirstType(const Lowering& lowering, const std::map<std::string, Names>& slots,
               const std::string& slot) {
  const auto found = slots.find(slot);
  return found == slots.end() || found->second.empty() ? Type() : lowering.TypeOf(found->second[0]);
}

absl::Status Translate(Lowering& lowering, const Op& op, const Entry& entry) {
  const auto [rule, type] = entry;
  Translation translation{lowering, op, DeclaredAttrs(*rule, type), {std::string(type)}};
  OARLOCK_RETURN_IF_ERROR(TranslateAttrs(translation, *rule));
  OARLOCK_RETURN_IF_ERROR(TranslateOperands(translation, Split(rule->operands)));
  OARLOCK_RETURN_IF_ERROR(TranslateResults(translation, Split(rule->results)));
  std::erase_if(translation.to.inputs,
                [](const auto& slot) { return slot.first.starts_with('~'); });
  if (rule->finish) OARLOCK_RETURN_IF_ERROR(rule->finish(translation));
  // An attribute that a tensor stands in for must be there all the same.
  for (const Attr& attr : translation.declared) {
    const bool has_value = IsList(attr.value.kind) || !attr.value.floats.empty();
    if (has_value && translation.to.type == type)
      translation.to.attrs.emplace(attr.name.str(), attr.value);
  }
  if (translation.to.outputs.contains("ParamOut")) translation.to.attrs["op_role"] = kOptimizerRole;
  lowering.Emit(std::move(translation.to));
  for (DraftOp& next : translation.after) lowering.Emit(std::move(next));
  return absl::OkStatus();
}

}  // namespace

Type ShapeRecordType(Type input) {
  Dims dims = input.dims();
  dims.insert(dims.begin(), 0);
  return {input.dtype(), dims};
}

Type Translation::Input(const std::string& slot) const {
  return FirstType(lowering, to.inputs, slot);
}

Type Translation::Output(const std::string& slot) const {
  return FirstType(lowering, to.outputs, slot);
}

absl::Status Translation::Set(std::string_view name, const AttrValue& value) {
  const AttrValue* like = FindAttr(declared, name);
  OARLOCK_REQUIRE(like, to.type, " has no attribute ", name);
  const AttrKind kind = like->kind;
  if (value.kind == AttrKind::kString && kind == AttrKind::kInt) {
    const DType dtype = ParsePirDType(value.strings.at(0));
    OARLOCK_REQUIRE(dtype != DType::kUnknown || value.strings[0].starts_with("Undefined"), to.type,
                    " has no ", name, " ", value.strings[0]);
    if (dtype != DType::kUnknown) to.attrs[std::string(name)] = static_cast<int>(dtype);
    return absl::OkStatus();
  }

  const bool text = kind == AttrKind::kString || kind == AttrKind::kStrings;
  const size_t count = text ? value.strings.size() : value.ints.size() + value.floats.size();
  OARLOCK_REQUIRE(value.kind != AttrKind::kOpaque && (IsList(kind) || count == 1) &&
                      (text || value.strings.empty()),
                  "its ", name, " is not a ", NameOf(kind));
  AttrValue& stored = to.attrs[std::string(name)] = value.As(kind);
  if (kind == AttrKind::kInt || kind == AttrKind::kInts) {
    // Such numbers mean "to the end".
    using Limits = std::numeric_limits<int32_t>;
    for (int64_t& number : stored.ints)
      number = std::clamp<int64_t>(number, Limits::min(), Limits::max());
  }
  return absl::OkStatus();
}

absl::Status LowerByTable(Lowering& lowering, const Op& op) {
  OARLOCK_REQUIRE(op.regions().empty(), kNoCounterpart);
  const Entry entry = FindRule(BaseName(op));
  absl::Status status = entry.rule ? Translate(lowering, op, entry) : Invalid(kNoCounterpart);
  if (const Formula* formula = FindFormula(BaseName(op)); formula && !status.ok())
    status = Expand(lowering, op, *formula);
  OARLOCK_RETURN_IF_ERROR(status);

  const bool tied = entry.rule && entry.rule->results.find('=') != std::string_view::npos;
  const Value* overwritten = OverwrittenOperand(op);
  if (overwritten && !tied && op.Output(kResults))
    lowering.Overwrite(*overwritten, *op.Output(kResults));
  return absl::OkStatus();
}

}  // namespace oarlock::pir
