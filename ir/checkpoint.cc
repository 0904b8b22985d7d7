#include "ir/checkpoint.h"

#include "ir/graph_storage.h"

namespace oarlock {

Builder::Checkpoint::Checkpoint(Graph& graph)
    : builder_(graph), user_ops_(graph.user_ops_), values_(graph.value_id_bound()) {
  builder_.DropErasedBlocks();
  info_ = graph.info();
  const auto save = [&](const Value& value) { values_[value.id()] = {value.type(), value.home()}; };
  for (Block* block : graph.blocks()) {
    BlockThen& then = blocks_.emplace_back(block, block->owner(), block->parent(), block->forward(),
                                           block->arguments_);
    for (const Value* argument : block->arguments()) save(*argument);
    for (Variable* variable : block->variables()) {
      then.variables.emplace_back(variable, *variable);
      if (variable->details_) details_.emplace_back(variable->details_, *variable->details_);
    }
    for (Op& op : block->ops()) {
      then.ops.emplace_back(&op, op.attrs_);
      for (const Use& use : op.operands()) operands_.push_back(use.get());
      std::ranges::for_each(op.results(), save);
    }
  }
}

void Builder::Checkpoint::Empty(Block& block) {
  for (Op& op : block.ops()) {
    for (Use& use : op.operands()) builder_.SetOperand(use, nullptr);
    op.block_ = nullptr;
  }
  block.ops_.clear();
  block.arguments_.clear();
  block.variables_.clear();
  block.names_->variables.clear();
}

void Builder::Checkpoint::Restore(Value& value) const {
  value.type_ = values_[value.id()].type;
  value.home_ = values_[value.id()].home;
}

void Builder::Checkpoint::Restore() {
  Graph& graph = builder_.graph();
  for (const std::unique_ptr<Block>& block : graph.storage_->blocks) Empty(*block);
  graph.storage_->inner_variables.clear();
  graph.storage_->erased_blocks.clear();
  graph.blocks_.clear();
  graph.info_ = info_;
  for (const Schema* user_op : user_ops_) builder_.Bind(*user_op);
  for (const auto& [details, then] : details_) *details = then;
  auto operand = operands_.begin();
  for (const BlockThen& then : blocks_) {
    Block& block = *graph.blocks_.emplace_back(then.block);
    block.index_ = static_cast<int>(graph.blocks_.size()) - 1;
    block.owner_ = then.owner;
    builder_.Link(block, then.parent, then.forward);
    for (Value* argument : then.arguments) {
      argument->index_ = block.arguments_.size();
      Restore(*block.arguments_.emplace_back(argument));
    }
    for (const auto& [variable, copy] : then.variables) {
      *variable = copy;
      builder_.Index(*block.variables_.emplace_back(variable));
    }
    for (const auto& [op, attrs] : then.ops) {
      builder_.Place(*op, block, nullptr);
      op->attrs_ = attrs;
      for (Use& use : op->operands()) builder_.SetOperand(use, *operand++);
      for (Value& result : op->results()) Restore(result);
    }
  }
}

}  // namespace oarlock
