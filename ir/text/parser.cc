#include "ir/text/parser.h"

#include <algorithm>
#include <limits>

#include "ir/dims/inputs.h"
#include "ir/infer.h"
#include "ir/links.h"
#include "ir/program.h"
#include "ir/regions.h"
#include "ir/text/literals.h"
#include "ir/text/parser_state.h"
#include "ir/text/syntax.h"
#include "ir/user_ops.h"
#include "ir/verifier.h"

namespace oarlock {
namespace text {
namespace {

bool HasYield(const Block& block) { return !block.ops().empty() && block.yield().Is(kYield); }

std::string Spell(const Reference& reference) {
  std::string text = "%";
  AppendWord(text, reference.name);
  return reference.version > 1 ? absl::StrCat(text, "#", reference.version) : text;
}

template <typename T>
T ReadInteger(Scanner& in) {
  return static_cast<T>(in.Integer(std::numeric_limits<T>::min(), std::numeric_limits<T>::max()));
}

}  // namespace

Reference Parser::ParseReference() {
  Reference reference{.at = in_.Position()};
  if (!in_.Eat('%')) {
    reference.absent = true;
    if (!in_.EatWord("_")) in_.FailExpecting("a value such as %x");
    return reference;
  }
  reference.name = in_.Word("a name");
  if (in_.Eat('#')) reference.version = in_.Integer(1, std::numeric_limits<int32_t>::max());
  return reference;
}

Variable* Parser::FindVariable(const Block& block, std::string_view name) const {
  Variable* variable = block.Find(name);
  return variable || inner_persistables_.empty() ? variable : inner_persistables_.lookup(name);
}

Variable& Parser::HomeOf(Block& block, const Reference& reference) {
  if (Variable* variable = FindVariable(block, reference.name)) return *variable;
  return *untyped_.emplace_back(&builder_.AddVariable(
      block, reference.name, {.type = reference.type, .source = Declaration::kImplied}));
}

Value* Parser::Read(Block& block, const Reference& reference) {
  if (reference.absent || !in_.ok()) return nullptr;
  Variable* home = FindVariable(block, reference.name);
  if (Value* value = home ? values_.Find(block, *home, reference.version) : nullptr) return value;
  if (home && block.index() == 0 && reference.version == 1 &&
      (home->type() || home->declaration().source != Declaration::kImplied)) {
    const ValueKind kind = home->persistable() ? ValueKind::kState : ValueKind::kInput;
    Value& argument = builder_.AddArgument(block, kind, *home, home->type());
    values_.Add(argument, 1);
    return &argument;
  }
  const bool outer = home && &home->block() != &block && !values_.Latest(block, *home);
  in_.Fail(reference.at, Spell(reference),
           outer ? " is not an argument of this region; list it in carry(...) or capture(...)"
                 : " is not defined here");
  return nullptr;
}

void Parser::Bind(Value& value, const Reference& reference) {
  const uint32_t next = values_.NextVersion(value.block(), *value.home());
  if (reference.version != 0 && values_.Find(value.block(), *value.home(), reference.version)) {
    in_.Fail(reference.at, Spell(reference), " is already defined; a further write is ",
             Spell({.name = reference.name, .version = next}));
  }
  values_.Add(value, reference.version == 0 ? next : reference.version);
}

void Parser::ParseVariable(Block& block) {
  in_.Expect('%');
  const std::string_view name = in_.Word("a name");
  Declaration declaration;
  const bool typed = in_.Eat(':');
  if (typed) declaration.type = in_.ReadType();
  if (!typed) declaration.source = Declaration::kImplied;
  VariableDetails details;
  while (in_.Peek() != '\n') {
    const bool negated = in_.Eat('!');
    const auto* flag =
        std::ranges::find_if(kFlagWords, [&](const auto& f) { return in_.EatWord(f.first); });
    if (flag != std::end(kFlagWords)) {
      declaration.flags.*flag->second = negated ? Flag::kFalse : Flag::kTrue;
    } else if (negated) {
      in_.FailExpecting("a flag such as stop_gradient");
    } else if (in_.EatWord("undeclared")) {
      declaration.source = Declaration::kUndeclared;
    } else if (in_.EatWord("lod_level")) {
      declaration.lod_level = ReadInteger<int16_t>(in_);
    } else if (in_.EatWord("extra")) {
      details.extra = in_.String();
    } else if (in_.Peek() == '{') {
      details.attrs = ReadAttrs(in_, nullptr);
    } else if (const char* at = in_.Position(); in_.Eat('=')) {
      if (declaration.flags.persistable != Flag::kTrue)
        in_.Fail(at, "only a persistable has elements");
      details.weight = ReadElements(in_, declaration.type, elements_);
      elements_ += details.weight.size();
    } else {
      in_.FailExpecting("persistable, is_parameter, stop_gradient or the end of the line");
    }
  }
  const Variable* earlier = block.FindLocal(name);
  if (earlier && values_.Latest(block, *earlier))
    in_.Fail(in_.Position(), Spell({.name = name}), " must be declared before its first value");
  Variable& variable = builder_.AddVariable(block, name, declaration);
  if (declaration.source == Declaration::kImplied) untyped_.push_back(&variable);
  if (details.weight || !details.attrs.empty() || !details.extra.empty())
    builder_.details(variable) = std::move(details);
  if (block.index() > 0 && variable.persistable()) inner_persistables_.try_emplace(name, &variable);
}

void Parser::ParseTopArgument(ValueKind kind) {
  Reference reference = ParseReference();
  if (reference.absent) return in_.Fail(reference.at, "an argument needs a name");
  if (in_.Eat(':')) reference.type = in_.ReadType();
  Variable& home = HomeOf(graph_.top(), reference);
  Bind(
      builder_.AddArgument(graph_.top(), kind, home, reference.type ? reference.type : home.type()),
      reference);
}

Block* Parser::ParseLabel() {
  in_.Expect('^');
  // Every block takes some bytes of the text, which bounds the memory that a label can claim.
  constexpr size_t kShortestBlock = 8;
  const size_t index = in_.Integer(0, static_cast<int64_t>(in_.size() / kShortestBlock));
  while (graph_.blocks().size() <= index) builder_.AddBlock();
  return graph_.blocks()[index];
}

void Parser::RequireSoundLinks(const Block& block) {
  if (const absl::Status status = CheckLinks(block); !status.ok())
    in_.Fail(in_.Position(), status.message());
}

void Parser::ParseLinks(Block& block, Block* parent) {
  if (in_.EatWord("parent")) parent = in_.EatWord("none") ? nullptr : ParseLabel();
  builder_.Link(block, parent, in_.EatWord("forward") ? ParseLabel() : nullptr);
  RequireSoundLinks(block);  // Now, since names are looked up along them.
  if (in_.EatWord("extra")) builder_.SetExtra(block, std::string(in_.String()));
}

Parser::WrittenArguments Parser::ParseArguments(Block* outer,
                                                llvm::SmallVectorImpl<Value*>& operands) {
  WrittenArguments arguments;
  for (const auto& [word, kind] : kArgumentWords) {
    if (!in_.EatWord(word)) continue;
    in_.List('(', ')', [&] {
      Reference inner = ParseReference();
      if (inner.absent) in_.Fail(inner.at, "an argument needs a name");
      if (in_.Eat(':')) inner.type = in_.ReadType();
      if (outer && (kind == ValueKind::kCarried || kind == ValueKind::kCaptured)) {
        const bool renamed = in_.Eat('=');
        operands.push_back(Read(*outer, renamed ? ParseReference() : inner));
        if (!renamed) inner.version = 1;
      }
      arguments.emplace_back(kind, inner);
    });
  }
  if (!in_.Eat('{')) in_.FailExpecting("carry, capture, saved, bound and \"{\", in this order");
  return arguments;
}

bool Parser::AtRegion() {
  if (in_.Peek() == '\n') return false;
  const char* start = in_.Position();
  const bool found =
      in_.Peek() == '^' || in_.EatWord("region") ||
      std::ranges::any_of(kArgumentWords, [&](const auto& w) { return in_.EatWord(w.first); });
  in_.Rewind(start);
  return found;
}

// `outer` is the block of the op that is to own it, if any.
Block* Parser::ParseBlock(Block* outer, llvm::SmallVectorImpl<Value*>& operands) {
  const char* at = in_.Position();
  Block& block = in_.Peek() == '^' ? *ParseLabel() : builder_.AddBlock();
  defined_blocks_.resize(graph_.blocks().size());
  if (defined_blocks_[block.index()]) in_.Fail(at, "there is already a block ^", block.index());
  if (nesting_ >= kMaxNesting) in_.Fail(at, "blocks are nested more than ", kMaxNesting, " deep");
  if (!in_.ok()) return nullptr;
  defined_blocks_[block.index()] = true;
  ParseLinks(block, outer);

  const WrittenArguments arguments = ParseArguments(outer, operands);
  // An argument's home may be among the variables that the block declares.
  while (in_.ok()) {
    if (in_.Eat('\n')) continue;
    const char* statement = in_.Position();
    if (!in_.EatWord("var") || in_.Peek() != '%') {
      in_.Rewind(statement);
      break;
    }
    ParseVariable(block);
  }
  const size_t mark = values_.Enter();
  for (const auto& [kind, reference] : arguments) {
    Variable& home = HomeOf(block, reference);
    Bind(builder_.AddArgument(block, kind, home, reference.type ? reference.type : home.type()),
         reference);
  }
  ++nesting_;
  ParseStatements(block);
  --nesting_;
  in_.Expect('}');
  if (in_.ok() && !HasYield(block)) {
    std::vector<Value*> carried;
    for (const Value* argument : block.arguments()) {
      if (argument->kind() == ValueKind::kCarried)
        carried.push_back(values_.Latest(block, *argument->home()));
    }
    builder_.Insert(block, nullptr, OpSpec(kYield).In(kCarriedSlot, carried));
  }
  values_.Leave(mark);
  return in_.ok() ? &block : nullptr;
}

bool Parser::ParseTopStatement(std::string_view keyword, const char* at) {
  ProgramInfo& info = builder_.info();
  if (keyword == "oir") {
    versioned_ = true;
    if (const int version = ReadInteger<int>(in_); version < 1 || version > kFormatVersion)
      in_.Fail(at, "the text is of version ", version, ", and this Oarlock reads up to version ",
               kFormatVersion);
  } else if (keyword == "dialect") {
    if (!in_.EatWord("pir")) in_.FailExpecting("pir");
    info.dialect = ProgramInfo::kPir;
  } else if (keyword == "version") {
    info.version = ReadInteger<int64_t>(in_);
  } else if (keyword == "op_versions") {
    info.op_versions.emplace();
    in_.List('{', '}', [&] {
      const std::string_view type = in_.Word("an op type");
      in_.Expect('=');
      info.op_versions->emplace_back(type, ReadInteger<int32_t>(in_));
    });
  } else if (keyword == "extra") {
    info.extra = in_.String();
  } else if (keyword == "input" || keyword == "state") {
    ParseTopArgument(keyword == "input" ? ValueKind::kInput : ValueKind::kState);
  } else if (keyword == "define") {
    ParseDefinition();
  } else if (keyword == "body") {
    ParseBody();
  } else if (keyword == "block") {
    llvm::SmallVector<Value*, 1> no_operands;
    ParseBlock(nullptr, no_operands);
  } else if (keyword == "declare") {
    Block& block = *ParseLabel();
    ParseLinks(block, nullptr);
    in_.Expect('{');
    while (in_.ok() && !in_.Eat('}')) {
      if (in_.Eat('\n')) continue;
      if (!in_.EatWord("var")) in_.FailExpecting("var or \"}\"");
      ParseVariable(block);
    }
  } else {
    return false;
  }
  return true;
}

void Parser::ParseStatements(Block& block) {
  const bool top = block.index() == 0;
  while (!in_.AtEnd() && (top || in_.Peek() != '}')) {
    if (in_.Eat('\n')) continue;
    const char* at = in_.Position();
    std::string_view keyword;
    if (absl::ascii_isalpha(in_.Peek())) keyword = in_.Word("");
    // Otherwise the word is the type of an op, or the name of its first slot.
    if (in_.Peek() == '(' || in_.Peek() == ':') keyword = {};
    if (keyword == "var") {
      ParseVariable(block);
    } else if (keyword.empty() || !top || !ParseTopStatement(keyword, at)) {
      if (HasYield(block) || (top && outputs_)) in_.Fail(at, "no op may follow the yield");
      if (keyword == "fetch") {
        ParseShortFetch(block);
      } else if (keyword == kYield) {
        ParseShortYield(block);
      } else if (!keyword.empty()) {
        in_.Rewind(at);
        in_.FailExpecting("an op or a declaration");
      } else {
        in_.Rewind(at);
        ParseOp(block);
      }
    }
    if (in_.Peek() != '\n' && (top || in_.Peek() != '}')) in_.FailExpecting("the end of the line");
  }
}

void Parser::CheckBlocks() {
  const std::span<Block* const> blocks = graph_.blocks();
  defined_blocks_.resize(blocks.size());
  for (const Block* block : blocks) {
    if (!defined_blocks_[block->index()])
      in_.Fail(in_.Position(), "there is no block ^", block->index());
    if (in_.ok()) RequireSoundLinks(*block);
  }
}

// Those of the inputs go to their variables. All other dimensions are inferred again.
void Parser::TakeDimNames() {
  for (const Value* input : ProgramInputs(graph_)) {
    Variable& home = *input->home();
    if (FindAttr(home.details().attrs, kDimNamesAttr)) continue;
    SetDimNames(home, (DimNamesAttr(input->type().dims()) ? input->type() : home.type()).dims());
  }
  const auto forget = [&](Value& value) { builder_.SetType(value, WithoutSymbols(value.type())); };
  for (const Block* block : graph_.blocks()) {
    for (Variable* variable : block->variables())
      builder_.declaration(*variable).type = WithoutSymbols(variable->type());
    for (Value* argument : block->arguments()) forget(*argument);
    for (const Op& op : block->ops()) std::ranges::for_each(op.results(), forget);
  }
}

absl::Status Parser::Finish() {
  Block& top = graph_.top();
  if (!HasYield(top)) OARLOCK_RETURN_IF_ERROR(SetOutputs(graph_));
  if (outputs_) {
    Op& derived = top.yield();
    builder_.Insert(top, nullptr, OpSpec(derived).In(kOutputsSlot, *outputs_));
    builder_.Erase(derived);
  }
  if (in_.has_read_names()) TakeDimNames();
  // Inference relies on regions that agree with their ops.
  OARLOCK_RETURN_IF_ERROR(Verify(graph_));
  OARLOCK_RETURN_IF_ERROR(InferTypes(graph_).status());
  if (AdoptGuests(graph_)) OARLOCK_RETURN_IF_ERROR(InferTypes(graph_).status());

  std::vector<bool> untyped(graph_.variable_id_bound());
  for (const Variable* variable : untyped_) untyped[variable->id()] = true;
  const auto declare = [&](const Value& value) {
    if (!value.home() || !value.type() || !untyped[value.home()->id()]) return;
    builder_.declaration(*value.home()).type = WithoutSymbols(value.type());
    untyped[value.home()->id()] = false;
  };
  for (const Block* block : graph_.blocks()) {
    for (const Value* argument : block->arguments()) declare(*argument);
    for (const Op& op : block->ops()) std::ranges::for_each(op.results(), declare);
  }
  return absl::OkStatus();
}

absl::Status Parser::Run() {
  ParseStatements(graph_.top());
  CheckBlocks();
  if (!in_.ok()) return in_.status();
  OARLOCK_REQUIRE(!graph_.top().ops().empty() || graph_.variable_id_bound() > 0 || versioned_,
                  file_, ": the file holds no program");
  values_ = {};
  const absl::Status status = Finish();
  return status.ok() ? status : InContext(status, file_);
}

}  // namespace text

absl::StatusOr<std::unique_ptr<Graph>> ParseGraph(std::string_view text, std::string_view file) {
  auto graph = std::make_unique<Graph>();
  text::Scanner in(text, file);
  text::Definitions definitions;
  OARLOCK_RETURN_IF_ERROR(text::Parser(in, file, *graph, definitions).Run());
  return graph;
}

}  // namespace oarlock
