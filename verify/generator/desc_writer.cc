#include "verify/generator/desc_writer.h"

#include "converters/paddle/desc_fields.h"
#include "converters/paddle/program_desc.h"
#include "ir/builder.h"
#include "ir/infer.h"
#include "ir/program.h"

namespace oarlock {

struct DescWriter::Message {
  proto::ProgramDesc program;
};

DescWriter::DescWriter() : message_(std::make_unique<Message>()) {
  BeginBlock();
  DeclareAs("feed", Type::Unranked(TypeKind::kFeedList), {Flag::kTrue});
  DeclareAs("fetch", Type::Unranked(TypeKind::kFetchList), {Flag::kTrue});
}

DescWriter::~DescWriter() = default;

std::string DescWriter::Declare(std::string_view stem, Type type, Flags flags) {
  return DeclareAs(absl::StrCat(stem, names_++), type, flags);
}

std::string DescWriter::DeclareGradient(const std::string& of, Type type) {
  return DeclareAs(GradientName(of), type, {});
}

std::string DescWriter::DeclareAs(std::string name, Type type, Flags flags) {
  Scope& scope = flags.persistable == Flag::kTrue ? scopes_.front() : scopes_.back();
  scope.locals.insert(name);
  WriteDeclaration(name, {type, flags}, {},
                   *message_->program.mutable_blocks(scope.index)->add_vars());
  return name;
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

std::string DescWriter::Feed(std::string_view stem, Type type) {
  std::string name = Declare(stem, type, {.need_check_feed = Flag::kTrue});
  Add("feed", {{"X", {"feed"}}}, {{"Out", {name}}}, {{"col", feeds_++}});
  return name;
}

void DescWriter::Fetch(const std::string& name) {
  Add("fetch", {{"X", {name}}}, {{"Out", {"fetch"}}}, {{"col", fetches_++}});
}

void DescWriter::Fill(const std::string& name, Type type, double value) {
  Add("fill_constant", {}, {{"Out", {name}}},
      {{"dtype", static_cast<int>(type.dtype())},
       {"shape", AttrValue(type.dims()).As(AttrKind::kLongs)},
       {"value", value}});
}

void DescWriter::BeginBlock(const Region* forward) {
  proto::BlockDesc& block = *message_->program.add_blocks();
  block.set_idx(message_->program.blocks_size() - 1);
  block.set_parent_idx(scopes_.empty() ? -1 : scopes_.back().index);
  if (forward) block.set_forward_block_idx(forward->block);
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

DescWriter::Region DescWriter::EndLoop(const std::string& condition, bool is_test) {
  Scope body = EndBlock();
  body.read.insert(body.written.begin(), body.written.end());
  body.read.erase(condition);
  const std::string scopes = Declare("scopes", Type::Unranked(TypeKind::kScopes));
  Add("while", {{"Condition", {condition}}, {"X", List(body.read)}},
      {{"Out", List(body.written)}, {"StepScopes", {scopes}}},
      {{"is_test", is_test}, SubBlock(body.index)});
  return {body.index, scopes};
}

DescWriter::Region DescWriter::EndBranch(const std::string& condition, std::string_view type) {
  const Scope body = EndBlock();
  const std::string scope = Declare("scopes", Type::Unranked(TypeKind::kScopes));
  Add(type, {{"Cond", {condition}}, {"Input", List(body.read)}},
      {{"Out", List(body.written)}, {"Scope", {scope}}},
      {{"is_scalar_condition", true}, SubBlock(body.index)});
  return {body.index, scope};
}

void DescWriter::EndGradient(std::string_view type, const Slots& inputs, const Slots& outputs,
                             AttrList attrs) {
  attrs.push_back(SubBlock(EndBlock().index));
  Add(type, inputs, outputs, attrs);
}

absl::StatusOr<std::unique_ptr<Graph>> DescWriter::Import(
    std::span<const NamedTensor> weights) const {
  OARLOCK_ASSIGN_OR_RETURN(std::unique_ptr<Graph> graph, ImportProgramDesc(message_->program));
  for (const auto& [name, tensor] : weights)
    Builder(*graph).details(*graph->top().Find(name)).weight = tensor;
  OARLOCK_RETURN_IF_ERROR(InferTypes(*graph).status());
  return graph;
}

}  // namespace oarlock
