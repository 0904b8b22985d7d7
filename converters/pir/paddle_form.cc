// What Paddle 2.6 needs of a program, or saves with it, beyond what the program means.
#include <set>

#include "absl/strings/str_split.h"
#include "converters/pir/lowering.h"
#include "ir/regions.h"
#include "llvm/ADT/STLExtras.h"

namespace oarlock::pir {
namespace {

// Paddle 2.6.2 lists these in every program, with the versions 1 to 4. They say which form an op's
// attributes have.
constexpr std::string_view kOpsByVersion[] = {
    "affine_grid auc clip collect_fpn_proposals conv2d conv3d conv3d_transpose cudnn_lstm cumsum "
    "data_norm depthwise_conv2d depthwise_conv2d_transpose dequantize elementwise_add "
    "elementwise_div elementwise_mul elementwise_pow elementwise_sub equal "
    "fake_channel_wise_quantize_abs_max flip gather generate_proposals_v2 greater_equal "
    "greater_than grid_sampler hard_shrink instance_norm lamb leaky_relu less_equal less_than "
    "linspace lookup_table lookup_table_v2 lstsq matmul matrix_nms mish momentum not_equal p_norm "
    "pixel_shuffle print rank_attention requantize seed send_and_recv softplus trace "
    "transfer_layout unique_consecutive yolo_box",
    "allclose coalesce_tensor conv2d_transpose distribute_fpn_proposals "
    "fake_channel_wise_dequantize_max_abs fill_constant generate_proposal_labels "
    "generate_proposals moving_average_abs_max_scale quantize roi_pool roll",
    "roi_align", "set_value"};

// Element types for which Paddle 3 has a kernel, and Paddle 2.6 has none.
struct Gap {
  std::string_view op;
  std::string_view lacks;
  std::string_view operands;  // The slots of that type.
  std::string_view result;
  DType wide = DType::kI32;
};

constexpr Gap kGaps[] = {
    {"allclose", "bool i32 i64", "Input Other", "", DType::kF64},
    {"argsort", "i16 u8", "X", "Out"},
    {"cumsum", "i8 u8", "X", "Out"},
    {"elementwise_add", "bool i8 u8", "X Y", "Out"},
    {"elementwise_div", "i8 i16 u8", "X Y", "Out"},
    {"gather", "bool i8 i16", "X", "Out"},
    {"index_select", "bool", "X", "Out"},
    {"isinf_v2", "i8 i16 u8", "X", ""},
    {"masked_select", "bool i8 i16 u8", "X", "Y"},
    {"pad", "i16", "X", "Out"},
    {"put_along_axis", "i16", "Input Value", "Result"},
    {"roll", "bool", "X", "Out"},
    {"size", "i8", "Input", ""},
    {"take_along_axis", "i16", "Input", "Result"},
    {"tile", "i8 i16 u8", "X", "Out"},
    {"where", "bool", "X Y", "Out"},
};

bool HasWord(std::string_view words, std::string_view word) {
  return llvm::is_contained(absl::StrSplit(words, ' '), word);
}

const Gap* GapOf(const Op& op) {
  const Gap* gap = std::ranges::find(kGaps, op.type().str(), &Gap::op);
  if (gap == std::end(kGaps)) return nullptr;
  const Value* operand = op.Input(gap->operands.substr(0, gap->operands.find(' ')));
  return operand && HasWord(gap->lacks, NameOf(operand->type().dtype())) ? gap : nullptr;
}

// The op computes in a wider type, and its result is cast back: the sum of two bools is then their
// `or`, as it should be.
bool Widen(Conversion& conversion) {
  const Op& op = conversion.op();
  const Gap& gap = *GapOf(op);
  Emitter& emitter = conversion.emitter();
  OpSpec spec(op);
  for (OpSpec::Input& slot : spec.inputs) {
    if (!HasWord(gap.operands, slot.name.str())) continue;
    for (Value*& value : slot.values) value = Cast(emitter(value), gap.wide).get();
  }
  for (OpSpec::Output& slot : spec.outputs) std::ranges::fill(slot.results, OpSpec::Result());
  const Op& wide = emitter.Emit(std::move(spec)).op();
  Terms results;
  for (auto [older, newer] : llvm::zip(op.results(), wide.results())) {
    const bool narrows = op.SlotOf(older).name == gap.result;
    results.push_back(narrows ? Cast(emitter(&newer), older.type().dtype()) : emitter(&newer));
  }
  conversion.Replace(results);
  return true;
}

// Paddle 2.6 crashes if it joins an array on a negative axis. Where the rank cannot be inferred,
// the declared one serves, unless no element has it: Paddle 3 may declare a stand-in.
void CountArrayAxesFromStart(Graph& graph) {
  std::set<int> element_ranks;
  Walk(graph.top(), [&](const Op& op) {
    const Value* element = op.Is("write_to_array") ? op.Input("X") : nullptr;
    if (element) element_ranks.insert(element->home()->type().rank());
  });
  Walk(graph.top(), [&](Op& op) {
    if (!op.type().str().starts_with("tensor_array_to_tensor")) return;
    const int64_t axis = op.attrs().Int("axis");
    const Value* joined = op.Output("Out") ? op.Output("Out") : op.Input("Out@GRAD");
    if (axis >= 0 || !joined) return;
    const bool inferred = joined->type().ranked();
    const int rank = (inferred ? joined->type() : joined->home()->type()).rank();
    if (inferred || element_ranks.contains(rank - op.attrs().Bool("use_stack")))
      Builder(graph).SetAttrs(op, OpSpec(op).Attr("axis", axis + rank).attrs);
  });
}

// Paddle saves these too, though no schema has a use for them, and sorts all by name.
void CompleteAttrs(Builder& builder, Op& op) {
  static const auto& extras = *new std::vector<std::pair<std::string_view, AttrList>>{
      {"", {{"op_device", ""}, {"op_namescope", "/"}, {"op_role_var", AttrKind::kStrings}}},
      {"cast split sum", {{"use_mkldnn", false}}},
      {"fc split sum", {{"mkldnn_data_type", "float32"}}},
      {"fc reshape2", {{"use_quantizer", false}}},
      {"matmul", {{"head_number", 1}}},
      {"fc",
       {{"Scale_in", 1.0},
        {"Scale_out", 1.0},
        {"Scale_weights", std::vector{1.0}},
        {"force_fp32_output", false}}}};
  AttrList attrs = op.stored_attrs();
  for (const auto& [types, list] : extras) {
    if (!types.empty() && !HasWord(types, op.type().str())) continue;
    std::ranges::copy_if(list, std::back_inserter(attrs),
                         [&](const Attr& attr) { return !op.attrs().HasAttr(attr.name.str()); });
  }
  std::ranges::sort(attrs, {}, [](const Attr& attr) { return attr.name.str(); });
  builder.SetAttrs(op, attrs);
}

// `written` is the type of its values, which wins where Paddle 3 declares one that they cannot
// have.
void CompleteDeclaration(Builder& builder, Variable& variable, Type written) {
  auto& [type, flags, lod_level, source] = builder.declaration(variable);
  if (written.dense() && written.ranked() && !variable.persistable() &&
      (!type.ranked() || type.dtype() != written.dtype() || !MayEqual(type.dims(), written.dims())))
    type = WithoutSymbols(written);
  // A file has no way to say that an element type or a rank is unknown.
  const TypeKind kind = type ? type.kind() : TypeKind::kDense;
  if (kind == TypeKind::kDense || kind == TypeKind::kArray || kind == TypeKind::kSelectedRows)
    type = Type(kind, type.dtype() == DType::kUnknown ? DType::kF32 : type.dtype(), type.dims());
  if (!variable.persistable()) flags.persistable = Flag::kFalse;
  lod_level = type.dense() ? 0 : -1;
  source = Declaration::kFile;
  if (!variable.details().extra.empty()) builder.details(variable).extra.clear();
}

}  // namespace

void SetPaddleVersions(ProgramInfo& info) {
  info = {.version = 2006002, .jit_info = info.jit_info};
  auto& versions = info.op_versions.emplace();
  for (const auto [i, types] : llvm::enumerate(kOpsByVersion)) {
    for (const std::string_view type : absl::StrSplit(types, ' '))
      versions.emplace_back(type, i + 1);
  }
  std::ranges::sort(versions);
}

absl::Status PutInPaddleForm(Rewriter& rewriter) {
  Graph& graph = rewriter.graph();
  // What is left of these breaks its shape rule, which is for a run or a check to report.
  const Target kernels = {"widen", [](const Op& op) { return !GapOf(op); }, Widen};
  OARLOCK_RETURN_IF_ERROR(Legalize(rewriter, kernels, {}).status());
  rewriter.Finish();
  Builder builder(graph);
  // Paddle 3 declares an array before it knows what goes in.
  Walk(graph.top(), [&](const Op& op) {
    for (Value& result : op.results()) {
      if (result.type().kind() == TypeKind::kArray)
        builder.SetType(result, Type::Unranked(TypeKind::kArray));
    }
  });
  OARLOCK_RETURN_IF_ERROR(InferTypes(graph).status());

  std::vector<Type> written(graph.variable_id_bound());
  Walk(graph.top(), [&](Op& op) {
    if (op.Is(kYield) || op.Is(kUndef)) return;
    CompleteAttrs(builder, op);
    for (const Value& result : op.results())
      written[result.home()->id()] = oarlock::Join(written[result.home()->id()], result.type());
  });
  for (Block* block : graph.blocks()) {
    builder.SetExtra(*block, "");
    for (Variable* variable : block->variables())
      CompleteDeclaration(builder, *variable, written[variable->id()]);
  }
  CountArrayAxesFromStart(graph);
  return absl::OkStatus();
}

}  // namespace oarlock::pir
