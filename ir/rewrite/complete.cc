#include "ir/rewrite/complete.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "ir/rewrite/listed_values.h"
#include "ir/schema.h"
#include "ir/user_ops.h"

namespace oarlock {
namespace {

std::span<Value* const> Operands(const OpSpec& spec, std::string_view slot) {
  for (const OpSpec::Input& input : spec.inputs) {
    if (input.name == slot) return {input.values.data(), input.values.size()};
  }
  return {};
}

DType ElementType(const OpSpec& spec, std::string_view slot) {
  const std::span<Value* const> operands = Operands(spec, slot);
  return operands.empty() || !operands[0] ? DType::kUnknown : operands[0]->type().dtype();
}

void RepeatElementType(OpSpec& spec, std::string_view attr, std::string_view slot) {
  const DType dtype = ElementType(spec, slot);
  if (dtype != DType::kUnknown) {
    spec.Attr(attr, static_cast<int>(dtype));
  } else if (!FindAttr(spec.attrs, attr)) {
    spec.Attr(attr, -1);
  }
}

// Paddle's shape rule reads a flag for each axis, and trusts the bounds unless the flag is -1.
void DeriveInferFlags(OpSpec& spec, const Schema& schema, const AttrReader& attrs) {
  const size_t axes = attrs.Ints("axes").size();
  const size_t flags = attrs.Ints("infer_flags").size();
  const bool computed = std::ranges::any_of(schema.inputs, [&](const SlotSchema& slot) {
    return slot.setup_data && !Operands(spec, slot.name.str()).empty();
  });
  if (flags == axes || (flags == 0 && !computed && spec.type == "slice")) return;
  spec.Attr("infer_flags", Dims(axes, computed ? -1 : 1));
  for (std::string_view bound : {"starts", "ends", "strides"}) {
    if (attrs.Find(bound) && attrs.Ints(bound).empty())
      spec.Attr(bound, Dims(axes, computed ? -1 : 1));
  }
}

// Paddle's kernels for these take an axis that counts from the end for another, or for none.
void CountAxesFromTheFront(OpSpec& spec, const Schema& schema, const AttrReader& attrs) {
  constexpr std::pair<std::string_view, std::string_view> kAxes[] = {
      {"slice", "axes"},     {"strided_slice", "axes"},   {"set_value", "axes"},
      {"split", "axis"},     {"unbind", "axis"},          {"gather", "axis"},
      {"index_add", "axis"}, {"take_along_axis", "Axis"}, {"put_along_axis", "Axis"}};
  for (const auto& [type, name] : kAxes) {
    if (spec.type != type || !attrs.Find(name)) continue;
    const std::span<Value* const> input = Operands(spec, schema.inputs[0].name.str());
    const int rank = input.empty() || !input[0] ? 0 : input[0]->type().rank();
    AttrValue axes = *attrs.Find(name);
    for (int64_t& axis : axes.ints) axis += axis < 0 && axis >= -rank ? rank : 0;
    if (axes != *attrs.Find(name)) spec.Attr(name, axes);
  }
}

// Paddle wants a float for each bound that is no tensor.
void DeriveClipBounds(OpSpec& spec) {
  const DType dtype = ElementType(spec, "X");
  // For integers, the largest f32 that converts.
  const float widest = IsInteger(dtype)
                           ? std::nextafter(std::ldexp(1.0F, 8 * SizeOf(dtype) - 1), 0.0F)
                           : std::numeric_limits<float>::infinity();
  for (const auto& [attr, slot, none] :
       {std::tuple("min", "Min", -widest), std::tuple("max", "Max", widest)}) {
    const AttrValue* given = FindAttr(spec.attrs, attr);
    if (!given && Operands(spec, slot).empty()) spec.Attr(attr, none);
    if (given && !given->ToFloats().empty()) spec.Attr(attr, given->As(AttrKind::kFloat));
  }
}

// In test mode these compute the same as in training, but keep nothing for their gradients.
bool SkipsByProducts(const Op& op) {
  constexpr std::string_view kTypes[] = {"gru", "lrn", "lstm", "rnn", "sequence_pool"};
  return std::ranges::count(kTypes, op.type().str()) > 0 &&
         AttrReader(op.stored_attrs(), nullptr).Bool("is_test");
}

}  // namespace

void DeriveAttrs(OpSpec& spec, const Graph& graph) {
  const Schema* schema = spec.schema();
  if (!schema || schema->user || schema->role == Role::kGradient) return;
  const AttrReader attrs(spec.attrs, &schema->defaults);
  if (spec.type == "cast" || (attrs.Find("in_dtype") && attrs.Int("out_dtype") >= 0))
    RepeatElementType(spec, "in_dtype", "X");
  if (spec.type == "set_value") RepeatElementType(spec, "dtype", "Input");
  if (spec.type == "clip") DeriveClipBounds(spec);
  if (attrs.Find("infer_flags")) DeriveInferFlags(spec, *schema, attrs);
  CountAxesFromTheFront(spec, *schema, attrs);
  FitListedValues(spec.type.str(), graph.info(), spec.attrs);
}

absl::Status ChangeAttrs(const Op& op, const AttrList& attrs, OpSpec& spec) {
  for (const auto& [name, value] : attrs) {
    const AttrValue* old = op.attrs().Find(name.str());
    const bool variable = old && (old->kind == AttrKind::kVar || old->kind == AttrKind::kVars);
    OARLOCK_REQUIRE(!old || (!variable && value.ConvertsTo(old->kind)), op.type(), ".", name,
                    " is of the kind ", NameOf(old->kind));
    spec.Attr(name, old && !op.schema() ? value.As(old->kind) : value);
  }
  return absl::OkStatus();
}

void AddResults(OpSpec& spec, const Schema& schema, bool by_products_only) {
  // A list of results goes with the first list of operands, as einsum's XShape with its Operands.
  const auto list = std::ranges::find(schema.inputs, true, &SlotSchema::list);
  const size_t members = list == schema.inputs.end() ? 0 : Operands(spec, list->name.str()).size();
  for (const SlotSchema& slot : schema.outputs) {
    // Paddle's batch_norm writes this one whenever it measures the batch.
    const AttrReader attrs(spec.attrs, nullptr);
    const bool reserved = slot.name == "ReserveSpace" && !by_products_only &&
                          (!attrs.Bool("is_test") || attrs.Bool("trainable_statistics"));
    const size_t count = slot.list ? members : !slot.optional || reserved;
    if (count == 0 || slot.names_only || (by_products_only && !slot.auxiliary)) continue;
    const auto given = std::ranges::find(spec.outputs, slot.name, &OpSpec::Output::name);
    if (given == spec.outputs.end() || (by_products_only && given->results.empty()))
      spec.Out(slot.name, std::vector<OpSpec::Result>(count));
  }
}

void AddWhatTheGradientNeeds(OpSpec& spec, const Schema& schema) {
  if (spec.type == "cast" && !FindAttr(spec.attrs, "use_mkldnn")) spec.Attr("use_mkldnn", false);
  // For these it looks up the optional slots too, so they must be there, if empty.
  constexpr std::string_view kListEverySlot[] = {"batch_norm", "bilinear_tensor_product",
                                                 "data_norm",  "expand",
                                                 "group_norm", "gru",
                                                 "gru_unit",   "instance_norm",
                                                 "layer_norm", "repeat_interleave",
                                                 "rnn",        "set_value",
                                                 "tile"};
  if (std::ranges::count(kListEverySlot, spec.type.str()) == 0) return;
  for (const SlotSchema& slot : schema.inputs) {
    if (slot.name != "MomentumTensor" && Operands(spec, slot.name.str()).empty())
      spec.In(slot.name, nullptr);
  }
}

bool MakeDifferentiable(const Op& op, OpSpec& spec) {
  if (!op.schema()->differentiable) return false;
  AddResults(spec, *op.schema(), /*by_products_only=*/true);
  AddWhatTheGradientNeeds(spec, *op.schema());
  if (SkipsByProducts(op)) {
    spec.Attr("is_test", false);
    if (op.Is("rnn")) spec.Attr("dropout_prob", 0.0);
    return true;
  }
  size_t results = 0;
  for (const OpSpec::Output& slot : spec.outputs) results += slot.results.size();
  return results > op.results().size() || spec.inputs.size() > op.signature().inputs.size();
}

bool PaddleNeedsGradient(std::string_view type, std::string_view slot) {
  const bool affine = slot == "Scale@GRAD" || slot == "Bias@GRAD";
  if (type == "layer_norm_grad") return slot == "Scale@GRAD";
  if (type == "batch_norm_grad" || type == "affine_channel_grad") return affine;
  if (type == "group_norm_grad" || type == "grid_sampler_grad") return slot == "X@GRAD";
  if (type == "gru_grad") return slot == "H0@GRAD";
  return type == "rnn_grad" || type.starts_with("deformable_conv") ||
         type == "instance_norm_grad" || type == "data_norm_grad" || type == "index_add_grad";
}

void AddResultIfUnknown(OpSpec& spec, const Graph& graph) {
  if (spec.outputs.empty() && !ResolveType(spec, graph)) spec.Out("Out");
}

}  // namespace oarlock
