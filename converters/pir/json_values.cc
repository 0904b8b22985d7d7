#include "converters/pir/json_values.h"

#include <algorithm>
#include <cmath>

#include "converters/pir/graph_form.h"

namespace oarlock::pir {
namespace {

constexpr std::string_view kDialects[] = {"builtin", "pd_op", "cf", "custom_op", "pd_dist"};

struct Element {
  DType dtype;
  std::string_view tag;
  std::string_view name;
};

constexpr Element kElements[] = {
    {DType::kBool, "0.t_bool", "bool"},
    {DType::kI8, "0.t_i8", "int8"},
    {DType::kU8, "0.t_ui8", "uint8"},
    {DType::kI16, "0.t_i16", "int16"},
    {DType::kI32, "0.t_i32", "int32"},
    {DType::kI64, "0.t_i64", "int64"},
    {DType::kF16, "0.t_f16", "float16"},
    {DType::kBF16, "0.t_bf16", "bfloat16"},
    {DType::kF32, "0.t_f32", "float32"},
    {DType::kF64, "0.t_f64", "float64"},
    {DType::kC64, "0.t_c64", "complex64"},
    {DType::kC128, "0.t_c128", "complex128"},
    {DType::kF8E4M3, "0.t_f8e4m3fn", "float8_e4m3fn"},
    {DType::kF8E5M2, "0.t_f8e5m2", "float8_e5m2"},
};

struct Container {
  TypeKind kind;
  std::string_view tag;
};

constexpr Container kContainers[] = {{TypeKind::kDense, "0.t_dtensor"},
                                     {TypeKind::kSelectedRows, "1.t_selected_rows"},
                                     {TypeKind::kArray, "1.t_dense_tensor_array"}};

struct Primitive {
  std::string_view tag;
  AttrKind one;
  AttrKind many;
};

constexpr Primitive kPrimitives[] = {
    {"0.a_bool", AttrKind::kBool, AttrKind::kBools},
    {"0.a_i32", AttrKind::kInt, AttrKind::kInts},
    {"0.a_i64", AttrKind::kLong, AttrKind::kLongs},
    {"0.a_f32", AttrKind::kFloat, AttrKind::kFloats},
    {"0.a_f64", AttrKind::kDouble, AttrKind::kDoubles},
    {"0.a_str", AttrKind::kString, AttrKind::kStrings},
};

template <typename Entry, size_t kSize, typename Key, typename Field>
const Entry* Find(const Entry (&table)[kSize], const Key& key, Field field) {
  const Entry* found = std::ranges::find(table, key, field);
  return found == std::end(table) ? nullptr : found;
}

const std::string& TagOf(const Json& json) { return json.at("#").get_ref<const std::string&>(); }

Json Tagged(std::string_view tag, Json data) { return {{"#", tag}, {"D", std::move(data)}}; }

void Append(const Primitive& primitive, const Json& json, AttrValue& value) {
  const Json data = json.value("D", Json());
  if (primitive.one == AttrKind::kFloat || primitive.one == AttrKind::kDouble) {
    const std::string special = json.value("VD", "");
    const double number = data.is_number()   ? data.get<double>()
                          : special == "NaN" ? NAN
                          : special == "INF" ? INFINITY
                                             : -INFINITY;
    value.floats.push_back(number);
  } else if (primitive.one == AttrKind::kString) {
    value.strings.push_back(data.get<std::string>());
  } else {
    value.ints.push_back(data.is_boolean() ? int64_t{data.get<bool>()} : data.get<int64_t>());
  }
}

Json EncodeItem(const Primitive& primitive, const AttrValue& value, size_t index) {
  if (!value.strings.empty()) return Tagged(primitive.tag, value.strings[index]);
  if (primitive.one == AttrKind::kBool) return Tagged(primitive.tag, value.ints[index] != 0);
  if (!value.ints.empty()) return Tagged(primitive.tag, value.ints[index]);
  const double number = value.floats[index];
  if (std::isfinite(number)) return Tagged(primitive.tag, number);
  return {{"#", primitive.tag}, {"VD", std::isnan(number) ? "NaN" : number > 0 ? "INF" : "-INF"}};
}

// What the attribute means, whether or not that would be written the same way.
std::optional<AttrValue> DecodeMeaning(const Json& json) {
  const std::string& tag = TagOf(json);
  if (const Primitive* primitive = Find(kPrimitives, tag, &Primitive::tag)) {
    AttrValue value(primitive->one);
    Append(*primitive, json, value);
    return value.As(value.kind);
  }
  const Json data = json.value("D", Json());
  if (tag == "1.a_dtype" || tag == "1.a_layout") return AttrValue(data.get<std::string>());
  if (tag == "1.a_intarray") return AttrValue(data.get<Dims>()).As(AttrKind::kLongs);
  if (tag == "1.a_place") return AttrValue(Dims{data.at(0), data.at(1)});
  if (tag == "1.a_scalar" && data.size() == 2) {
    const Json& number = data.at(1);
    if (number.is_boolean()) return AttrValue(number.get<bool>());
    if (number.is_number_integer()) return AttrValue(number.get<int64_t>());
    if (number.is_number()) return AttrValue(number.get<double>()).As(AttrKind::kDouble);
  }
  if (tag != "0.a_array" || !data.is_array()) return std::nullopt;
  if (data.empty()) return AttrValue(AttrKind::kInts);
  const Primitive* primitive = Find(kPrimitives, TagOf(data[0]), &Primitive::tag);
  if (!primitive) return std::nullopt;
  AttrValue list(primitive->many);
  for (const Json& item : data) {
    if (TagOf(item) != primitive->tag) return std::nullopt;
    Append(*primitive, item, list);
  }
  return list.As(list.kind);
}

}  // namespace

std::string DecodeOpName(const std::string& name) {
  if (name == "p") return std::string(kParameter);
  const size_t id = name.size() > 2 && name[1] == '.' ? name[0] - '0' : std::size(kDialects);
  return id < std::size(kDialects) ? absl::StrCat(kDialects[id], name.substr(1)) : name;
}

std::string EncodeOpName(std::string_view type) {
  if (type == kParameter) return "p";
  const std::string_view dialect = type.substr(0, type.find('.'));
  const auto* found = std::ranges::find(kDialects, dialect);
  if (found == std::end(kDialects)) return std::string(type);
  return absl::StrCat(found - kDialects, type.substr(dialect.size()));
}

Type DecodeType(const Json& json) {
  const std::string& tag = TagOf(json);
  if (tag == "NULL") return {};
  const Container* container = Find(kContainers, tag, &Container::tag);
  if (!container) return Type::Unranked(tag == "0.t_vec" ? kVector : TypeKind::kRaw);
  const Element* element = Find(kElements, TagOf(json.at("D").at(0)), &Element::tag);
  Dims dims = json.at("D").at(1).get<Dims>();
  if (!element || dims.size() > kMaxRank) return Type::Unranked(container->kind);
  for (Dim& dim : dims) dim = std::max(dim, kDynamic);
  return {container->kind, element->dtype, dims};
}

Json EncodeType(Type type) {
  const Container* container = Find(kContainers, type.kind(), &Container::kind);
  const Element* element = Find(kElements, type.dtype(), &Element::dtype);
  if (!container || !element) return {{"#", "NULL"}};
  Json data = Json::array({{{"#", element->tag}}, type.dims(), "NCHW"});
  if (type.kind() != TypeKind::kArray) data.insert(data.end(), {Json::array(), 0});
  return Tagged(container->tag, std::move(data));
}

AttrValue DecodeAttr(std::string_view name, const Json& json) {
  const std::optional<AttrValue> value = DecodeMeaning(json);
  const auto fits = [&](int64_t number) {
    return std::in_range<int32_t>(number) || value->kind == AttrKind::kLong ||
           value->kind == AttrKind::kLongs;
  };
  if (value && std::ranges::all_of(value->ints, fits) && EncodeAttr(name, *value) == json)
    return *value;
  AttrValue opaque(AttrKind::kOpaque);
  opaque.strings = {json.dump()};
  return opaque;
}

Json EncodeAttr(std::string_view name, const AttrValue& value) {
  if (value.kind == AttrKind::kOpaque) return Reparse(value.strings.at(0));
  // Under their usual names, PIR's own kinds of attribute read as plain values.
  if (name == "dtype" && value.kind == AttrKind::kString) {
    return Tagged("1.a_dtype", value.strings.at(0));
  }
  if (name == "shape" && value.kind == AttrKind::kLongs) return Tagged("1.a_intarray", value.ints);
  if (name == "place" && value.kind == AttrKind::kInts && value.ints.size() == 2) {
    return Tagged("1.a_place", {value.ints[0], value.ints[1], ""});
  }
  if (const Primitive* primitive = Find(kPrimitives, value.kind, &Primitive::one)) {
    return EncodeItem(*primitive, value, 0);
  }
  const Primitive* primitive = Find(kPrimitives, value.kind, &Primitive::many);
  if (!primitive) throw std::invalid_argument(absl::StrCat("PIR has no attribute like ", name));
  Json items = Json::array();
  const size_t size = value.ints.size() + value.floats.size() + value.strings.size();
  for (size_t i = 0; i < size; ++i) items.push_back(EncodeItem(*primitive, value, i));
  return Tagged("0.a_array", std::move(items));
}

Json Reparse(const std::string& text) {
  if (text.empty()) return {};
  absl::StatusOr<Json> json = ParseJson(text);
  if (!json.ok()) throw std::invalid_argument(std::string(json.status().message()));
  return *std::move(json);
}

Json UsualOtherKeys(std::string_view type) {
  if (type != kParameter) return Json::object();
  return {{"DA", Json::array()}, {"QA", Json::array()}};
}

std::optional<AttrValue> ReadAttr(const Op& op, std::string_view name) {
  const AttrValue* value = FindAttr(op.stored_attrs(), name);
  if (!value) return std::nullopt;
  if (value->kind != AttrKind::kOpaque) return *value;
  try {
    return DecodeMeaning(Reparse(value->strings.at(0))).value_or(*value);
  } catch (const std::exception&) {
    return *value;
  }
}

std::vector<Type> MemberTypes(const Variable& variable) {
  std::vector<Type> types;
  try {
    const Json type = Reparse(variable.details().extra);
    for (const Json& member : type.at("D")) types.push_back(DecodeType(member));
  } catch (const std::exception&) {
    types.clear();
  }
  return types;
}

DType ParsePirDType(std::string_view name) {
  const Element* element = Find(kElements, name, &Element::name);
  return element ? element->dtype : DType::kUnknown;
}

}  // namespace oarlock::pir
