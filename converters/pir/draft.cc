#include "converters/pir/draft.h"

#include <set>

#include "converters/paddle/desc_fields.h"
#include "converters/paddle/program_desc.h"
#include "ir/builder.h"
#include "ir/regions.h"
#include "ir/schema.h"
#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/STLExtras.h"

namespace oarlock::pir {
namespace {

constexpr int64_t kPaddleVersion = 2006002;

// Paddle 2.6.2 lists these in every program. They say which form an op's attributes have.
constexpr std::pair<const char*, int> kOpVersions[] = {
    {"affine_grid", 1},
    {"allclose", 2},
    {"auc", 1},
    {"clip", 1},
    {"coalesce_tensor", 2},
    {"collect_fpn_proposals", 1},
    {"conv2d", 1},
    {"conv2d_transpose", 2},
    {"conv3d", 1},
    {"conv3d_transpose", 1},
    {"cudnn_lstm", 1},
    {"cumsum", 1},
    {"data_norm", 1},
    {"depthwise_conv2d", 1},
    {"depthwise_conv2d_transpose", 1},
    {"dequantize", 1},
    {"distribute_fpn_proposals", 2},
    {"elementwise_add", 1},
    {"elementwise_div", 1},
    {"elementwise_mul", 1},
    {"elementwise_pow", 1},
    {"elementwise_sub", 1},
    {"equal", 1},
    {"fake_channel_wise_dequantize_max_abs", 2},
    {"fake_channel_wise_quantize_abs_max", 1},
    {"fill_constant", 2},
    {"flip", 1},
    {"gather", 1},
    {"generate_proposal_labels", 2},
    {"generate_proposals", 2},
    {"generate_proposals_v2", 1},
    {"greater_equal", 1},
    {"greater_than", 1},
    {"grid_sampler", 1},
    {"hard_shrink", 1},
    {"instance_norm", 1},
    {"lamb", 1},
    {"leaky_relu", 1},
    {"less_equal", 1},
    {"less_than", 1},
    {"linspace", 1},
    {"lookup_table", 1},
    {"lookup_table_v2", 1},
    {"lstsq", 1},
    {"matmul", 1},
    {"matrix_nms", 1},
    {"mish", 1},
    {"momentum", 1},
    {"moving_average_abs_max_scale", 2},
    {"not_equal", 1},
    {"p_norm", 1},
    {"pixel_shuffle", 1},
    {"print", 1},
    {"quantize", 2},
    {"rank_attention", 1},
    {"requantize", 1},
    {"roi_align", 3},
    {"roi_pool", 2},
    {"roll", 2},
    {"seed", 1},
    {"send_and_recv", 1},
    {"set_value", 4},
    {"softplus", 1},
    {"trace", 1},
    {"transfer_layout", 1},
    {"unique_consecutive", 1},
    {"yolo_box", 1},
};

// Through slots and VAR attributes.
template <typename Visit>
void ForEachRead(const DraftOp& op, Visit visit) {
  for (const auto& [slot, names] : op.inputs) llvm::for_each(names, visit);
  for (const auto& [name, value] : op.attrs) {
    if (value.kind == AttrKind::kVar || value.kind == AttrKind::kVars) {
      llvm::for_each(value.strings, visit);
    }
  }
}

template <typename Visit>
void ForEachWrite(const DraftOp& op, Visit visit) {
  for (const auto& [slot, names] : op.outputs) llvm::for_each(names, visit);
}

void SetTensor(Type type, proto::VarType::TensorDesc& tensor) {
  const DType dtype = type.dtype() == DType::kUnknown ? DType::kF32 : type.dtype();
  tensor.set_data_type(static_cast<proto::VarType::Type>(dtype));
  for (Dim dim : type.dims()) tensor.add_dims(std::max(dim, kDynamic));
}

void WriteDeclaration(const DraftVariable& variable, proto::VarDesc& var) {
  var.set_name(variable.name);
  const Type type = variable.type ? variable.type : Type::Unranked(TypeKind::kDense);
  proto::VarType& stored = *var.mutable_type();
  stored.set_type(static_cast<proto::VarType::Type>(type.kind()));
  if (type.dense()) {
    SetTensor(type, *stored.mutable_lod_tensor()->mutable_tensor());
    stored.mutable_lod_tensor()->set_lod_level(0);
  } else if (type.kind() == TypeKind::kArray) {
    SetTensor(type, *stored.mutable_tensor_array()->mutable_tensor());
  } else if (type.kind() == TypeKind::kSelectedRows) {
    SetTensor(type, *stored.mutable_selected_rows());
  }
  const Flags flags = variable.flags;
  var.set_persistable(flags.persistable == Flag::kTrue);
  if (flags.need_check_feed == Flag::kTrue) var.set_need_check_feed(true);
  if (flags.is_parameter != Flag::kAbsent) var.set_is_parameter(flags.is_parameter == Flag::kTrue);
  if (flags.stop_gradient != Flag::kAbsent) {
    var.set_stop_gradient(flags.stop_gradient == Flag::kTrue);
  }
}

void WriteSlots(const std::map<std::string, Names>& slots,
                google::protobuf::RepeatedPtrField<proto::OpDesc::Var>& stored) {
  for (const auto& [slot, names] : slots) {
    proto::OpDesc::Var& var = *stored.Add();
    var.set_parameter(slot);
    for (const std::string& name : names) var.add_arguments(name);
  }
}

// Paddle 2.6.2 declares them for its back ends, so it saves them. No schema has a use for them.
void AddBackEndAttrs(DraftOp& op) {
  const auto is = [&](std::initializer_list<std::string_view> types) {
    return llvm::is_contained(types, op.type);
  };
  if (is({"cast", "split", "sum"})) op.attrs.emplace("use_mkldnn", false);
  if (is({"fc", "split", "sum"})) op.attrs.emplace("mkldnn_data_type", "float32");
  if (is({"fc", "reshape2"})) op.attrs.emplace("use_quantizer", false);
  if (is({"matmul"})) op.attrs.emplace("head_number", 1);
  if (!is({"fc"})) return;
  op.attrs.insert({{"Scale_in", 1.0},
                   {"Scale_out", 1.0},
                   {"Scale_weights", std::vector{1.0}},
                   {"force_fp32_output", false}});
}

absl::Status WriteOp(DraftOp& op, proto::OpDesc& desc) {
  if (const Schema* schema = FindSchema(op.type)) {
    for (const Attr& attr : schema->defaults) op.attrs.emplace(attr.name.str(), attr.value);
  }
  op.attrs.insert({{"op_device", ""},
                   {"op_namescope", "/"},
                   {"op_role", 0},
                   {"op_role_var", AttrKind::kStrings}});
  AddBackEndAttrs(op);
  if (op.body >= 0) op.attrs["sub_block"] = op.body;
  desc.set_type(op.type);
  WriteSlots(op.inputs, *desc.mutable_inputs());
  WriteSlots(op.outputs, *desc.mutable_outputs());
  for (auto& [name, value] : op.attrs) {
    if (name == "sub_block") value.kind = AttrKind::kBlock;
    OARLOCK_RETURN_IF_ERROR(WriteAttr(name, value, *desc.add_attrs()));
  }
  return absl::OkStatus();
}

}  // namespace

DraftVariable& Draft::Declare(DraftVariable variable) {
  DraftVariable*& known = by_name_[variable.name];
  if (!known) known = &variables_.emplace_back(std::move(variable));
  return *known;
}

void Draft::RemoveUnread() {
  llvm::StringMap<int64_t> reads;
  for (const DraftBlock& block : blocks) {
    for (const DraftOp& op : block.ops) ForEachRead(op, [&](const auto& name) { ++reads[name]; });
  }
  const auto is_dead = [&](const DraftOp& op) {
    bool dead = !op.outputs.empty();
    ForEachWrite(op, [&](const auto& name) {
      dead &= Find(name) && Find(name)->removable && reads.lookup(name) == 0;
    });
    return dead;
  };
  for (bool again = true; again;) {
    again = false;
    for (DraftBlock& block : llvm::reverse(blocks)) {
      for (DraftOp& op : llvm::reverse(block.ops)) {
        if (!is_dead(op)) continue;
        ForEachRead(op, [&](const auto& name) { --reads[name]; });
        op = {};
        again = true;
      }
    }
  }
  const auto keep = [&](const std::string& name) {
    if (DraftVariable* variable = Find(name)) variable->removable = false;
  };
  for (DraftBlock& block : blocks) {
    std::erase_if(block.ops, [](const DraftOp& op) { return op.type.empty(); });
    for (const DraftOp& op : block.ops) {
      ForEachRead(op, keep);
      ForEachWrite(op, keep);
    }
  }
}

// For the parts of formulas, and where Paddle 3 declares a type that its op does not give.
void Draft::DeclareInferredTypes(Graph& graph) const {
  llvm::DenseMap<Variable*, Type> written;
  Walk(graph.top(), [&](const Op& op) {
    for (const Value& result : op.results()) {
      if (result.home()) written[result.home()] = Join(written[result.home()], result.type());
    }
  });
  for (const auto& [home, type] : written) {
    const DraftVariable* variable = Find(std::string(home->name()));
    if (!variable || home->persistable() || !type.dense() || !type.ranked()) continue;
    const Type declared = variable->type;
    if (!declared.ranked() || declared.dtype() != type.dtype() ||
        !MayEqual(declared.dims(), type.dims())) {
      Builder(graph).declaration(*home).type = WithoutSymbols(type);
    }
  }
}

void Draft::ListOuterVariables(DraftOp& op) const {
  std::set<std::string> read;
  std::set<std::string> written;
  auto note = [&](std::set<std::string>& names, const std::string& name) {
    if (Find(name) && Find(name)->block != op.body) names.insert(name);
  };
  for (const DraftOp& inner : blocks[op.body].ops) {
    ForEachRead(inner, [&](const std::string& name) { note(read, name); });
    ForEachWrite(inner, [&](const std::string& name) { note(written, name); });
  }
  const bool loop = op.type == "while";
  if (loop) read.insert(written.begin(), written.end());
  op.inputs[loop ? "X" : "Input"].assign(read.begin(), read.end());
  op.outputs["Out"].assign(written.begin(), written.end());
}

absl::StatusOr<std::unique_ptr<Graph>> Draft::Finish() {
  RemoveUnread();
  // Inner blocks come later, and their lists are part of the outer ones.
  for (DraftBlock& block : llvm::reverse(blocks)) {
    for (DraftOp& op : block.ops) {
      if (op.body >= 0) ListOuterVariables(op);
    }
  }

  proto::ProgramDesc program;
  for (DraftBlock& block : blocks) {
    proto::BlockDesc& desc = *program.add_blocks();
    desc.set_idx(program.blocks_size() - 1);
    desc.set_parent_idx(block.parent);
    for (DraftOp& op : block.ops) OARLOCK_RETURN_IF_ERROR(WriteOp(op, *desc.add_ops()));
  }
  for (const DraftVariable& variable : variables_) {
    if (variable.removable) continue;
    WriteDeclaration(variable, *program.mutable_blocks(variable.block)->add_vars());
  }
  program.mutable_version()->set_version(kPaddleVersion);
  for (const auto& [type, version] : kOpVersions) {
    auto& pair = *program.mutable_op_version_map()->add_pair();
    pair.set_op_name(type);
    pair.mutable_op_version()->set_version(version);
  }
  OARLOCK_ASSIGN_OR_RETURN(std::unique_ptr<Graph> graph, ImportProgramDesc(program));
  DeclareInferredTypes(*graph);
  return graph;
}

}  // namespace oarlock::pir
