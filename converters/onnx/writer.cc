#include "converters/onnx/writer.h"

#include <algorithm>

#include "ir/dims.h"
#include "llvm/ADT/STLExtras.h"
#include "support/utf8.h"

namespace oarlock::to_onnx {
namespace {

void SetAttribute(const Attr& attr, onnx::AttributeProto& proto) {
  using enum AttrKind;
  const AttrValue& value = attr.value;
  proto.set_name(attr.name.str());
  const auto is = [&](std::initializer_list<AttrKind> kinds) {
    return llvm::is_contained(kinds, value.kind);
  };
  if (is({kBool, kInt, kLong})) {
    proto.set_type(onnx::AttributeProto::INT);
    proto.set_i(value.ints[0]);
  } else if (is({kFloat, kDouble})) {
    proto.set_type(onnx::AttributeProto::FLOAT);
    proto.set_f(static_cast<float>(value.floats[0]));
  } else if (is({kString})) {
    proto.set_type(onnx::AttributeProto::STRING);
    proto.set_s(value.strings[0]);
  } else if (is({kStrings})) {
    proto.set_type(onnx::AttributeProto::STRINGS);
    proto.mutable_strings()->Assign(value.strings.begin(), value.strings.end());
  } else {
    proto.set_type(onnx::AttributeProto::INTS);
    proto.mutable_ints()->Assign(value.ints.begin(), value.ints.end());
  }
}

}  // namespace

Name Scope::Fresh(std::string_view wish) {
  const Name stem = Utf8(wish);
  Name name = stem;
  while (!taken.try_emplace(name, 1).second) name = absl::StrCat(stem, "#", ++taken[stem]);
  return name;
}

int ElementType(DType dtype) {
  using enum DType;
  using Proto = onnx::TensorProto;
  constexpr std::pair<DType, int> kTypes[] = {
      {kBool, Proto::BOOL}, {kU8, Proto::UINT8},  {kI8, Proto::INT8},     {kI16, Proto::INT16},
      {kI32, Proto::INT32}, {kI64, Proto::INT64}, {kF16, Proto::FLOAT16}, {kBF16, Proto::BFLOAT16},
      {kF32, Proto::FLOAT}, {kF64, Proto::DOUBLE}};
  const auto* found = std::ranges::find(kTypes, dtype, &std::pair<DType, int>::first);
  Require(dtype != kUnknown, "the element type is not the same in every run");
  Require(found != std::end(kTypes), "runtimes do not compute with ", dtype);
  return found->second;
}

DType Widened(DType dtype) {
  return SizeOf(dtype) >= 4 ? dtype : IsFloat(dtype) ? DType::kF32 : DType::kI32;
}

void DescribeTensor(const Tensor& tensor, onnx::TensorProto& proto) {
  proto.set_data_type(ElementType(tensor.dtype()));
  proto.mutable_dims()->Assign(tensor.dims().begin(), tensor.dims().end());
}

void DescribeValue(const Name& name, Type type, bool with_shape, onnx::ValueInfoProto& proto) {
  const bool array = type.kind() == TypeKind::kArray;
  Require(array || type.dense(), name, " is ", type, ", for which ONNX has no type");
  proto.set_name(name);
  onnx::TypeProto* own = proto.mutable_type();
  if (array) own = own->mutable_sequence_type()->mutable_elem_type();
  own->mutable_tensor_type()->set_elem_type(ElementType(type.dtype()));
  if (!with_shape || array) return;
  Require(type.ranked(), "the rank of ", name, " is not the same in every run");
  onnx::TensorShapeProto& shape = *own->mutable_tensor_type()->mutable_shape();
  for (const Dim dim : type.dims()) {
    auto& entry = *shape.add_dim();
    const std::string text = OfDim(dim).ToString();
    if (IsKnown(dim)) {
      entry.set_dim_value(dim);
    } else if (text.find('?') == std::string::npos) {
      entry.set_dim_param(Utf8(text));
    }
  }
}

void Prune(Nodes& nodes, std::set<Name>& needed) {
  for (onnx::NodeProto& node : llvm::reverse(nodes)) {
    if (std::ranges::none_of(node.output(),
                             [&](const Name& name) { return needed.contains(name); })) {
      node.clear_output();
      continue;
    }
    needed.insert(node.input().begin(), node.input().end());
    for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
      if (!attribute.has_g()) continue;
      for (const onnx::ValueInfoProto& output : attribute.g().output())
        needed.insert(output.name());
      Prune(*attribute.mutable_g()->mutable_node(), needed);
    }
  }
  const auto is_idle = [](const onnx::NodeProto& node) { return node.output().empty(); };
  nodes.erase(std::remove_if(nodes.begin(), nodes.end(), is_idle), nodes.end());
}

onnx::NodeProto& Writer::Add(std::string_view type, const Names& inputs, const AttrList& attrs,
                             int outputs) {
  onnx::NodeProto& node = *nodes_.Add();
  node.set_op_type(type);
  node.mutable_input()->Assign(inputs.begin(), inputs.end());
  for (const Attr& attr : attrs) SetAttribute(attr, *node.add_attribute());
  for (int i = 0; i < outputs; ++i) node.add_output(scope.Fresh(type));
  last_is_free_ = outputs == 1;
  return node;
}

Name Writer::Constant(const Tensor& tensor) {
  const std::string_view bytes(reinterpret_cast<const char*>(tensor.data()), tensor.byte_size());
  Name& name = constants_[absl::StrCat(tensor.TypeName(), bytes)];
  if (!name.empty()) return name;
  onnx::NodeProto& node = Add("Constant", {}, {}, 1);
  onnx::AttributeProto& value = *node.add_attribute();
  value.set_name("value");
  value.set_type(onnx::AttributeProto::TENSOR);
  DescribeTensor(tensor, *value.mutable_t());
  value.mutable_t()->set_raw_data(bytes);
  last_is_free_ = false;
  return name = node.output(0);
}

Name Writer::Number(double number, DType dtype) {
  return Constant(Tensor::FromDoubles(dtype, {}, {&number, 1}));
}

Name Writer::List(const Dims& numbers) {
  return Constant(Tensor::FromInts(DType::kI64, Dims{std::ssize(numbers)}, numbers));
}

Name Writer::Cast(const Name& x, DType from, DType to) {
  return from == to ? x : (*this)("Cast", {x}, {{"to", ElementType(to)}});
}

Name Writer::Unsqueeze(const Name& x, const Dims& axes) {
  return axes.empty() ? x : (*this)("Unsqueeze", {x, List(axes)});
}

Name Writer::Length(const Name& x, int64_t axis) {
  return (*this)("Gather", {(*this)("Shape", {x}), List({axis})});
}

Name Writer::Reduce(std::string_view type, const Name& x, const Dims& axes, bool keep) {
  if (axes.empty()) return x;
  if (scope.opset >= 18 || type == "ReduceSum")
    return (*this)(type, {x, List(axes)}, {{"keepdims", keep}});
  return (*this)(type, {x}, {{"keepdims", keep}, {"axes", axes}});
}

std::pair<Name, Name> Writer::Top(const Name& x, const Name& count, int64_t axis, bool largest) {
  const onnx::NodeProto& top = Add("TopK", {x, count}, {{"axis", axis}, {"largest", largest}}, 2);
  return {top.output(0), top.output(1)};
}

onnx::GraphProto& Writer::AddSubgraph(onnx::NodeProto& node, const char* attribute) {
  onnx::AttributeProto& proto = *node.add_attribute();
  proto.set_name(attribute);
  proto.set_type(onnx::AttributeProto::GRAPH);
  proto.mutable_g()->set_name(scope.Fresh(attribute));
  return *proto.mutable_g();
}

// An output must be made inside its graph.
void Writer::Yield(onnx::GraphProto& graph, const Names& results, std::span<const Type> types) {
  for (const auto& [result, type] : llvm::zip_equal(results, types)) {
    if (!type.dense()) RequireOpset(14);
    DescribeValue((*this)("Identity", {result}), type, false, *graph.add_output());
  }
}

Names Writer::If(const Name& test, std::span<const Type> types, const Side& then,
                 const Side& otherwise) {
  onnx::NodeProto& node = Add("If", {test}, {}, static_cast<int>(types.size()));
  for (const auto& [attribute, side] :
       {std::pair("then_branch", &then), {"else_branch", &otherwise}}) {
    onnx::GraphProto& graph = AddSubgraph(node, attribute);
    Writer inner(scope, *graph.mutable_node());
    inner.Yield(graph, (*side)(inner), types);
  }
  return {node.output().begin(), node.output().end()};
}

Name Writer::Of(const Value* value) {
  if (!value || !value->type()) return "";
  return scope.trial ? "operand" : scope.names.lookup(value);
}

void Writer::Bind(const Value& value, const Name& name) {
  Name& own = scope.names[&value] = name;
  if (!std::exchange(last_is_free_, false) || nodes_.rbegin()->output(0) != name) return;
  own = scope.promised.contains(&value) ? scope.promised[&value] : scope.Fresh(value.name());
  nodes_.rbegin()->set_output(0, own);
}

Name Node::InAs(DType dtype, std::string_view slot, int index) const {
  return w.Cast(In(slot, index), Input(slot, index).dtype(), dtype);
}

bool Node::Set(std::string_view slot, const Name& name, int index) const {
  if (const Value* result = op().Output(slot, index)) w.Bind(*result, name);
  return true;
}

bool Node::SetWide(const Name& name) const {
  const DType dtype = Output("Out").dtype();
  return Set("Out", w.Cast(name, Widened(dtype), dtype));
}

bool Node::IsRead(std::string_view slot) const {
  return std::ranges::any_of(op().Outputs(slot), &Value::HasUses);
}

bool WriteOp(const Op& op, Writer& writer) {
  Require(op.schema(), "it has no schema");
  writer.BeginOp();
  const Node node(op, writer);
  if (HasTrait(op, Trait::kPrimitive)) return WritePrimitive(node);
  return WriteStructure(node) || WriteNative(node) || WriteRecurrent(node) || WriteNms(node);
}

void WriteBlock(const Block& block, Writer& writer) {
  for (const Op& op : block.ops()) {
    if (op.Is(kYield) || op.Is(kUndef)) continue;
    Require(WriteOp(op, writer), op.type(), " was taken, but has no form");
  }
}

}  // namespace oarlock::to_onnx
