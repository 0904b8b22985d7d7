#include "converters/paddle/desc_blocks.h"

#include <algorithm>

#include "converters/paddle/desc_fields.h"
#include "ir/links.h"
#include "ir/schema.h"

namespace oarlock {
namespace {

void ReadVersions(const proto::ProgramDesc& program, ProgramInfo& info) {
  proto::ProgramDesc rest;
  if (program.has_legacy_version()) *rest.mutable_legacy_version() = program.legacy_version();
  if (program.has_op_compatible_map())
    *rest.mutable_op_compatible_map() = program.op_compatible_map();
  rest.mutable_unknown_fields()->MergeFrom(program.unknown_fields());
  if (program.version().has_version()) {
    info.version = program.version().version();
  } else if (program.has_version()) {
    *rest.mutable_version() = program.version();
  }
  if (program.has_op_version_map()) {
    info.op_versions.emplace();
    for (const auto& pair : program.op_version_map().pair())
      info.op_versions->emplace_back(pair.op_name(), pair.op_version().version());
  }
  info.extra = EncodeExtra(rest);
}

absl::Status LinkBlock(const proto::BlockDesc& desc, Block& block, Builder& builder) {
  const std::span<Block* const> blocks = builder.graph().blocks();
  const auto exists = [&](int index) { return index >= -1 && index < std::ssize(blocks); };
  const int parent = desc.parent_idx();
  const int forward = desc.forward_block_idx();
  OARLOCK_REQUIRE(exists(parent), "its parent, block ", parent, ", does not exist");
  OARLOCK_REQUIRE(exists(forward), "its forward block, ", forward, ", does not exist");
  // Paddle Lite writes 0 for "none".
  const bool has_parent = parent >= 0 && block.index() != 0;
  const bool has_forward = forward > 0 && forward != block.index() && block.index() != 0;
  builder.Link(block, has_parent ? blocks[parent] : nullptr,
               has_forward ? blocks[forward] : nullptr);

  proto::BlockDesc rest;
  if (desc.idx() != block.index()) rest.set_idx(desc.idx());
  if (!has_parent && parent != -1) rest.set_parent_idx(parent);
  if (!has_forward && desc.has_forward_block_idx()) rest.set_forward_block_idx(forward);
  rest.mutable_unknown_fields()->MergeFrom(desc.unknown_fields());
  builder.SetExtra(block, EncodeExtra(rest));
  return absl::OkStatus();
}

absl::StatusOr<std::vector<bool>> FindRegions(const proto::ProgramDesc& program) {
  std::vector<std::vector<int>> groups;
  std::vector<int> mentions(program.blocks_size());
  mentions[0] = 1;
  for (const proto::BlockDesc& block : program.blocks()) {
    for (const proto::OpDesc& op : block.ops()) {
      for (const proto::OpDesc::Attr& attr : op.attrs()) {
        std::vector<int> group = BlocksOf(program, op, attr);
        for (int index : group) {
          OARLOCK_REQUIRE(index >= 0 && index < program.blocks_size(), "a ", op.type(),
                          " op names block ", index, ", which does not exist");
          ++mentions[index];
        }
        if (!group.empty()) groups.push_back(std::move(group));
      }
    }
  }
  std::vector<bool> is_region(mentions.size());
  for (const std::vector<int>& group : groups) {
    if (!std::ranges::all_of(group, [&](int index) { return mentions[index] == 1; })) continue;
    for (int index : group) is_region[index] = true;
  }
  return is_region;
}

}  // namespace

std::vector<int> BlocksOf(const proto::ProgramDesc& program, const proto::OpDesc& op,
                          const proto::OpDesc::Attr& attr) {
  if (attr.type() == proto::BLOCK && attr.has_block_idx()) return {attr.block_idx()};
  if (attr.type() != proto::BLOCKS) return {};
  std::vector<int> blocks(attr.blocks_idx().begin(), attr.blocks_idx().end());
  const Schema* schema = FindSchema(op.type());
  if (blocks.size() != 2 || blocks[0] == blocks[1] || !schema || !schema->HasTrait(Trait::kBranch))
    return blocks;
  std::vector<int> gradients;
  for (int i = 1; i < program.blocks_size(); ++i) {
    if (program.blocks(i).forward_block_idx() == blocks[0]) gradients.push_back(i);
  }
  if (gradients == std::vector{blocks[1]}) blocks.pop_back();
  return blocks;
}

absl::StatusOr<std::vector<bool>> DeclareBlocks(const proto::ProgramDesc& program,
                                                Builder& builder) {
  OARLOCK_REQUIRE(program.blocks_size() > 0, "the program has no block");
  ReadVersions(program, builder.info());
  for (int i = 1; i < program.blocks_size(); ++i) builder.AddBlock();
  for (Block* block : builder.graph().blocks()) {
    const proto::BlockDesc& desc = program.blocks(block->index());
    OARLOCK_RETURN_IF_ERROR(
        InContext(LinkBlock(desc, *block, builder), absl::StrCat("block ", block->index())));
    for (const proto::VarDesc& var : desc.vars()) {
      VariableDetails details;
      Variable& variable = builder.AddVariable(*block, var.name(), ReadVariable(var, details));
      if (!details.attrs.empty() || !details.extra.empty())
        builder.details(variable) = std::move(details);
    }
  }
  for (const Block* block : builder.graph().blocks()) OARLOCK_RETURN_IF_ERROR(CheckLinks(*block));
  return FindRegions(program);
}

}  // namespace oarlock
