#include "ir/rewrite/listed_values.h"

#include <algorithm>
#include <optional>

namespace oarlock {
namespace {

struct TypedList {
  DType dtype;
  std::string_view name;
  AttrKind kind;
};

constexpr TypedList kTypedLists[] = {
    {DType::kBool, "bool_values", AttrKind::kInts},
    {DType::kF16, "fp16_values", AttrKind::kFloats},
    {DType::kF32, "fp32_values", AttrKind::kFloats},
    {DType::kF64, "fp64_values", AttrKind::kDoubles},
    {DType::kI32, "int32_values", AttrKind::kInts},
    {DType::kI64, "int64_values", AttrKind::kLongs},
};

std::optional<int> VersionOf(std::string_view type, const ProgramInfo& program) {
  if (!program.op_versions) return std::nullopt;
  for (const auto& [name, version] : *program.op_versions) {
    if (name == type) return version;
  }
  return std::nullopt;
}

// `values` counts first, as it does for the kernels.
AttrValue Elements(const AttrList& attrs) {
  AttrValue elements(AttrKind::kScalars);
  for (const Attr& attr : attrs) {
    if (!attr.name.str().ends_with("values")) continue;
    const AttrValue list = attr.value.As(AttrKind::kScalars);
    if (!list.scalars.empty() && (elements.scalars.empty() || attr.name == "values"))
      elements = list;
  }
  return elements;
}

void Set(AttrList& attrs, std::string_view name, const AttrValue& value) {
  if (!FindAttr(attrs, name)) attrs.push_back({name, value});
  for (Attr& attr : attrs) {
    if (attr.name == name) attr.value = value;
  }
}

}  // namespace

void FitListedValues(std::string_view type, const ProgramInfo& program, AttrList& attrs) {
  const bool assigns = type == "assign_value";
  if (!assigns && type != "set_value") return;
  const auto dtype = static_cast<DType>(AttrReader(attrs, nullptr).Int("dtype"));
  const auto* list = std::ranges::find(kTypedLists, dtype, &TypedList::dtype);
  const AttrValue elements = Elements(attrs);
  if (list == std::end(kTypedLists) || elements.scalars.empty()) return;

  const std::optional<int> version = VersionOf(type, program);
  // Paddle 2.6 knows only the typed lists of assign_value, and Paddle 3 overlooks that of f64.
  // Scalars are left out where possible, since releases before 2.5 cannot parse them.
  const bool typed = assigns || version < 4;
  const bool scalars =
      assigns ? version >= 1 || dtype == DType::kF64 : !version.has_value() || version >= 4;
  const AttrValue exact = elements.As(dtype == DType::kBool ? AttrKind::kBools : list->kind);
  if (typed) Set(attrs, list->name, exact.As(list->kind));
  if (scalars) Set(attrs, "values", exact.As(AttrKind::kScalars));
  std::erase_if(attrs, [&](const Attr& attr) { return !scalars && attr.name == "values"; });
}

}  // namespace oarlock
