#include "inspect/generator/desc_writer.h"

#include "converters/desc_fields.h"
#include "converters/program_desc.h"

namespace oarlock {

struct DescWriter::Message {
  proto::ProgramDesc program;
};

DescWriter::DescWriter() : message_(std::make_unique<Message>()) { BeginBlock(); }

DescWriter::~DescWriter() = default;

std::string DescWriter::Declare(std::string_view stem, Type type, Flags flags) {
  std::string name = absl::StrCat(stem, names_++);
  Scope& scope = flags.persistable == Flag::kTrue ? scopes_.front() : scopes_.back();
  scope.locals.insert(name);
  WriteDeclaration(name, {type, flags}, {},
                   *message_->program.mutable_blocks(scope.index)->add_vars());
  return name;
}

void DescWriter::DeclareHolders() {
  for (const auto& [name, kind] :
       {std::pair("feed", TypeKind::kFeedList), std::pair("fetch", TypeKind::kFetchList)}) {
    WriteDeclaration(name, {Type::Unranked(kind), {Flag::kTrue}}, {},
                     *message_->program.mutable_blocks(0)->add_vars());
  }
}

void DescWriter::Add(std::string_view type, const Slots& inputs, const Slots& outputs,
                     const AttrList& attrs) {
  Scope& scope = scopes_.back();
  proto::OpDesc& op = *message_->program.mutable_blocks(scope.index)->add_ops();
  op.set_type(type);
  const auto add = [&](const Slots& slots, auto& fields, std::set<std::string>& outer) {
    for (const auto& [slot, names] : slots) {
      proto::OpDesc::Var& field = *fields.Add();
      field.set_parameter(slot);
      for (const std::string& name : names) {
        field.add_arguments(name);
        if (!scope.locals.contains(name)) outer.insert(name);
      }
    }
  };
  add(inputs, *op.mutable_inputs(), scope.read);
  add(outputs, *op.mutable_outputs(), scope.written);
  for (const Attr& attr : attrs)
    OARLOCK_CHECK(WriteAttr(attr.name, attr.value, *op.add_attrs()).ok());
}

void DescWriter::BeginBlock() {
  proto::BlockDesc& block = *message_->program.add_blocks();
  block.set_idx(message_->program.blocks_size() - 1);
  block.set_parent_idx(scopes_.empty() ? -1 : scopes_.back().index);
  scopes_.push_back({block.idx()});
}

DescWriter::Scope DescWriter::EndBlock() {
  Scope body = std::move(scopes_.back());
  scopes_.pop_back();
  return body;
}

namespace {

Attr SubBlock(int index) {
  AttrValue value(AttrKind::kBlock);
  value.ints = {index};
  return {"sub_block", value};
}

std::vector<std::string> List(const std::set<std::string>& names) {
  return {names.begin(), names.end()};
}

}  // namespace

void DescWriter::EndLoop(const std::string& condition, bool is_test) {
  Scope body = EndBlock();
  body.read.insert(body.written.begin(), body.written.end());
  body.read.erase(condition);
  const std::string scopes = Declare("scopes", Type::Unranked(TypeKind::kScopes));
  Add("while", {{"Condition", {condition}}, {"X", List(body.read)}},
      {{"Out", List(body.written)}, {"StepScopes", {scopes}}},
      {{"is_test", is_test}, SubBlock(body.index)});
}

void DescWriter::EndBranch(const std::string& condition) {
  const Scope body = EndBlock();
  const std::string scope = Declare("scopes", Type::Unranked(TypeKind::kScopes));
  Add("conditional_block", {{"Cond", {condition}}, {"Input", List(body.read)}},
      {{"Out", List(body.written)}, {"Scope", {scope}}},
      {{"is_scalar_condition", true}, SubBlock(body.index)});
}

absl::StatusOr<std::unique_ptr<Graph>> DescWriter::Import() const {
  return ImportProgramDesc(message_->program);
}

}  // namespace oarlock
