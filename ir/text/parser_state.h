// The parser: parser.cc has declarations and blocks, op_parser.cc the ops, and
// definition_parser.cc users' ops.
#pragma once

#include <optional>
#include <vector>

#include "ir/builder.h"
#include "ir/schema.h"
#include "ir/text/scanner.h"
#include "ir/text/value_table.h"
#include "llvm/ADT/SmallVector.h"
#include "llvm/ADT/StringMap.h"

namespace oarlock::text {

// "%name#version", or "_" for an absent value.
struct Reference {
  const char* at = nullptr;
  std::string_view name;
  uint32_t version = 1;  // 0 stands for the next one.
  bool absent = false;
  Type type;
};

struct WrittenSlot {
  const char* at = nullptr;
  std::optional<Symbol> name;  // Nothing if it goes by position.
  SlotKind kind = SlotKind::kStored;
  bool bracketed = false;
  llvm::SmallVector<Reference, 1> references;
};

struct WrittenSlots {
  llvm::SmallVector<WrittenSlot, 3> slots;
  const char* ellipsis = nullptr;
  bool positional = false;
};

struct WrittenOp {
  const char* at = nullptr;
  const Schema* schema = nullptr;
  WrittenSlots inputs;
  WrittenSlots outputs;
};

// A user's op that the text defines.
struct Definition {
  struct Bodies;

  std::shared_ptr<Schema> schema;
  std::shared_ptr<Bodies> bodies;
  size_t order = 0;  // Among the definitions. A body may use only earlier ones.
  int64_t ops = 0;   // The most that a body has, when all in it are opened.
  int depth = 0;     // Of bodies within bodies.
};
using Definitions = llvm::StringMap<Definition>;

class Parser {
 public:
  Parser(Scanner& in, std::string_view file, Graph& graph, Definitions& definitions)
      : in_(in), file_(file), graph_(graph), builder_(graph), definitions_(definitions) {}

  absl::Status Run();

 private:
  using WrittenArguments = std::vector<std::pair<ValueKind, Reference>>;

  // parser.cc
  void ParseStatements(Block& block);
  bool ParseTopStatement(std::string_view keyword, const char* at);
  void ParseVariable(Block& block);
  void ParseTopArgument(ValueKind kind);
  Block* ParseLabel();
  void RequireSoundLinks(const Block& block);
  void ParseLinks(Block& block, Block* parent);
  bool AtRegion();
  Block* ParseBlock(Block* outer, llvm::SmallVectorImpl<Value*>& operands);
  WrittenArguments ParseArguments(Block* outer, llvm::SmallVectorImpl<Value*>& operands);
  void CheckBlocks();
  void TakeDimNames();
  absl::Status Finish();

  Reference ParseReference();
  Variable* FindVariable(const Block& block, std::string_view name) const;
  Variable& HomeOf(Block& block, const Reference& reference);
  Value* Read(Block& block, const Reference& reference);
  void Bind(Value& value, const Reference& reference);

  // op_parser.cc
  void ParseOp(Block& block);
  void ParseShortFetch(Block& block);
  void ParseShortYield(Block& block);
  void ParseSlot(WrittenSlots& written);
  void NameSlots(WrittenSlots& written, const WrittenOp& op, Symbol type, bool outputs);
  void ParseTypes(WrittenSlots& outputs);
  void AddHolder(OpSpec& spec, WrittenSlots& side, const char* slot);
  void ParseRegion(Block& block, OpSpec& spec, WrittenOp& op, std::vector<OpSpec::Input>& slots);
  void DeriveRegionSlots(Block& block, const Block& region, std::span<Value* const> operands,
                         WrittenOp& op);
  void AddInputs(Block& block, OpSpec& spec, const WrittenSlots& inputs);
  void AddKeptOperands(Block& block, OpSpec& spec, const Schema& schema);
  void ParseSharing(Op& op);
  void Insert(Block& block, OpSpec& spec, WrittenOp& op,
              std::span<OpSpec::Input> region_slots = {});

  // definition_parser.cc
  void ParseDefinition();
  void ParseBody();
  void ParseBodyOps(Definition& definition, std::vector<Value*>& results);
  const Schema* SchemaNamed(std::string_view type, const char* at);

  Scanner& in_;
  std::string_view file_;
  Graph& graph_;
  Builder builder_;
  Definitions& definitions_;
  ValueTable values_;
  llvm::StringMap<std::pair<Symbol, const Schema*>> op_types_;  // By their spelling.
  llvm::StringMap<Variable*> inner_persistables_;
  std::vector<Variable*> untyped_;  // They take the type of their first value.
  std::vector<bool> defined_blocks_ = {true};
  std::optional<std::vector<Value*>> outputs_;  // Of a short yield in the top block.
  bool in_fusion_ = false;
  bool versioned_ = false;
  int64_t elements_ = 0;  // Of weights.
  int nesting_ = 0;
  int feeds_ = 0;
  int fetches_ = 0;
};

}  // namespace oarlock::text
