#include <algorithm>

#include "converters/paddle/desc_blocks.h"
#include "converters/paddle/desc_fields.h"
#include "converters/paddle/program_desc.h"
#include "ir/builder.h"
#include "ir/names.h"
#include "ir/program.h"

namespace oarlock {
namespace {

std::string_view NameOf(const Use& use) { return use.get() ? use.get()->name() : kEmptyName; }

bool IsInFile(const Slot& slot) {
  return slot.kind == SlotKind::kStored || slot.kind == SlotKind::kNames;
}

proto::OpDesc::Var& StartSlot(const Slot& slot, proto::OpDesc::Var& var) {
  var.set_parameter(slot.name.str());
  for (Symbol name : slot.names) var.add_arguments(name.str());
  return var;
}

// Fills in what an attribute leaves to the op: the variables that it reads, the blocks that it
// owns.
class AttrReferences {
 public:
  explicit AttrReferences(const Op& op) : op_(op), used_(op.signature().inputs.size()) {}

  AttrValue Resolve(const Attr& attr) {
    AttrValue value = attr.value;
    const bool variables = value.kind == AttrKind::kVar || value.kind == AttrKind::kVars;
    size_t region = 0;
    for (size_t i = 0; i < used_.size(); ++i) {
      const Slot& slot = op_.signature().inputs[i];
      region += slot.kind == SlotKind::kRegion;
      if (used_[i] || slot.name != attr.name ||
          slot.kind != (variables ? SlotKind::kAttribute : SlotKind::kRegion))
        continue;
      used_[i] = true;
      if (variables) {
        for (const Use& use : op_.operands(slot)) value.strings.emplace_back(NameOf(use));
      } else {
        value.ints.push_back(op_.regions()[region - 1]->index());
      }
      if (value.kind != AttrKind::kBlocks) break;
    }
    if (!op_.regions().empty() && !variables && std::erase(value.ints, kGradientBlock) > 0) {
      for (const Block* block : op_.block().graph().blocks()) {
        if (block->forward() == op_.regions()[0]) value.ints.push_back(block->index());
      }
    }
    return value;
  }

 private:
  const Op& op_;
  std::vector<bool> used_;  // An attribute may repeat; each takes the next slot of its name.
};

absl::Status WriteOp(const Op& op, proto::OpDesc& desc) {
  desc.set_type(op.type().str());
  for (const Slot& slot : op.signature().inputs) {
    if (!IsInFile(slot)) continue;
    proto::OpDesc::Var& var = StartSlot(slot, *desc.add_inputs());
    for (const Use& use : op.operands(slot)) var.add_arguments(NameOf(use));
  }
  for (const Slot& slot : op.signature().outputs) {
    if (!IsInFile(slot)) continue;
    proto::OpDesc::Var& var = StartSlot(slot, *desc.add_outputs());
    for (const Value& result : op.results(slot)) var.add_arguments(result.name());
  }
  std::optional<AttrReferences> references;
  for (const Attr& attr : op.stored_attrs()) {
    using enum AttrKind;
    const AttrKind kind = attr.value.kind;
    if (attr.name == kExtraAttr && kind == kString) {
      for (const std::string& extra : attr.value.strings)
        OARLOCK_RETURN_IF_ERROR(MergeExtra(extra, desc));
    } else if (kind == kVar || kind == kVars || kind == kBlock || kind == kBlocks) {
      if (!references) references.emplace(op);
      OARLOCK_RETURN_IF_ERROR(WriteAttr(attr.name, references->Resolve(attr), *desc.add_attrs()));
    } else {
      OARLOCK_RETURN_IF_ERROR(WriteAttr(attr.name, attr.value, *desc.add_attrs()));
    }
  }
  return absl::OkStatus();
}

absl::Status WriteBlock(const Block& block, proto::BlockDesc& desc) {
  desc.set_idx(block.index());
  desc.set_parent_idx(block.parent() ? block.parent()->index() : -1);
  if (block.forward()) desc.set_forward_block_idx(block.forward()->index());
  for (const Variable* variable : block.variables()) {
    if (variable->declaration().source == Declaration::kUndeclared) continue;
    if (absl::Status status = WriteVariable(*variable, *desc.add_vars()); !status.ok())
      return InContext(status, variable->name());
  }
  for (const Op& op : block.ops()) {
    if (op.Is(kUndef) || op.Is(kYield)) continue;
    if (absl::Status status = WriteOp(op, *desc.add_ops()); !status.ok())
      return InContext(status, Describe(op));
  }
  return MergeExtra(block.extra(), desc);
}

absl::Status WriteProgram(const Graph& graph, proto::ProgramDesc& program) {
  for (const Block* block : graph.blocks())
    OARLOCK_RETURN_IF_ERROR(WriteBlock(*block, *program.add_blocks()));
  const ProgramInfo& info = graph.info();
  if (info.version) program.mutable_version()->set_version(*info.version);
  if (info.op_versions) {
    proto::OpVersionMap& map = *program.mutable_op_version_map();
    for (const auto& [type, version] : *info.op_versions) {
      auto& pair = *map.add_pair();
      pair.set_op_name(type);
      pair.mutable_op_version()->set_version(version);
    }
  }
  return MergeExtra(info.extra, program);
}

}  // namespace

absl::Status ExportProgramDesc(const Graph& graph, proto::ProgramDesc& program) {
  OARLOCK_REQUIRE(graph.info().dialect == ProgramInfo::kProgramDesc,
                  "the graph holds PIR ops; lower-pir converts them");
  if (NamesAreInOrder(graph)) return WriteProgram(graph, program);
  const std::unique_ptr<Graph> copy = Clone(graph);
  PutNamesInOrder(*copy, [](const Op&) { return true; });
  return WriteProgram(*copy, program);
}

}  // namespace oarlock
