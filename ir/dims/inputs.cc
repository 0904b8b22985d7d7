#include "ir/dims/inputs.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "ir/builder.h"
#include "ir/dims.h"
#include "ir/program.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringSet.h"

namespace oarlock {
namespace {

bool IsNameByte(char c) { return absl::ascii_isalnum(c) || c == '_'; }

// The input's name, as far as an expression can hold it.
std::string StemFor(std::string_view input, llvm::StringSet<>& taken) {
  std::string stem(input);
  std::ranges::replace_if(stem, std::not_fn(IsNameByte), '_');
  if (!IsUserDimName(stem)) stem.insert(0, "_");
  return taken.insert(stem).second ? stem : StemFor(absl::StrCat(stem, "_", taken.size()), taken);
}

std::string WithShape(const Value& input, const Dims* shape) {
  return absl::StrCat(input.name(), " ", ToString(*shape));
}

}  // namespace

bool IsUserDimName(std::string_view name) {
  return !name.empty() && !absl::ascii_isdigit(name[0]) && std::ranges::all_of(name, IsNameByte);
}

std::optional<Attr> DimNamesAttr(const Dims& dims) {
  std::vector<std::string_view> names;
  for (Dim dim : dims) {
    const std::string_view name = OfDim(dim).name().str();
    names.push_back(IsUserDimName(name) ? name : "");
  }
  if (std::ranges::all_of(names, &std::string_view::empty)) return std::nullopt;
  return Attr{kDimNamesAttr, absl::StrJoin(names, ",")};
}

void SetDimNames(Variable& variable, const Dims& dims) {
  const std::optional<Attr> names = DimNamesAttr(dims);
  if (!names && variable.details().attrs.empty()) return;
  AttrList& attrs = Builder(variable.block().graph()).details(variable).attrs;
  std::erase_if(attrs, [](const Attr& attr) { return attr.name == kDimNamesAttr; });
  if (names) attrs.push_back(*names);
}

std::vector<Type> NamedTypes(std::span<Value* const> inputs) {
  std::vector<Type> types;
  llvm::StringSet<> stems;
  for (const Value* input : inputs) {
    const Type type = types.emplace_back(input->type());
    if (!type.dense() || std::ranges::all_of(type.dims(), IsKnown)) continue;
    std::vector<std::string_view> chosen;
    const AttrValue* attr = FindAttr(input->home()->details().attrs, kDimNamesAttr);
    if (attr && attr->strings.size() == 1) chosen = absl::StrSplit(attr->strings[0], ',');
    const std::string stem = StemFor(input->name(), stems);
    Dims dims = type.dims();
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      if (IsKnown(dims[axis])) continue;
      const bool named = chosen.size() == dims.size() && IsUserDimName(chosen[axis]);
      dims[axis] =
          DimExpr::Named(named ? Symbol(chosen[axis]) : absl::StrCat(stem, ".", axis)).dim();
    }
    types.back() = type.WithDims(dims);
  }
  return types;
}

absl::StatusOr<InputSizes> InputSizes::Of(std::span<Value* const> inputs,
                                          std::span<const Type> named,
                                          std::span<const Dims* const> given) {
  InputSizes sizes;
  for (const auto [input, open, shape] : llvm::zip(inputs, named, given)) {
    if (open.dims().size() != shape->size()) continue;
    for (const auto [name, size] : llvm::zip(open.dims(), *shape)) {
      if (IsKnown(name) || !IsKnown(size)) continue;
      const Source& first =
          sizes.sources_.try_emplace(SymbolId(name), size, input, shape).first->second;
      OARLOCK_REQUIRE(first.size == size, OfDim(name), " is ", first.size, " in the input ",
                      WithShape(*first.input, first.given), ", but ", size, " in ",
                      WithShape(*input, shape));
    }
  }
  return sizes;
}

DimExpr InputSizes::Evaluate(DimExpr expr) const {
  return Substitute(expr, [&](DimExpr name) {
    const auto found = sources_.find(SymbolId(name.element()));
    return found == sources_.end() ? DimExpr::Unknown() : OfElement(found->second.size);
  });
}

absl::Status InputSizes::Check(std::span<const Constraint> constraints) const {
  for (const Constraint& constraint : constraints) {
    const Constraint numbers = {constraint.kind, Evaluate(constraint.a), Evaluate(constraint.b)};
    if (!numbers.a.is_number() || !numbers.b.is_number() || numbers.Holds()) continue;
    std::vector<std::string> inputs;
    std::vector<std::string> sizes;
    for (DimExpr side : {constraint.a, constraint.b}) {
      for (DimExpr name : NamesIn(side)) {
        const Source source = sources_.lookup(SymbolId(name.element()));
        const std::string input = WithShape(*source.input, source.given);
        const std::string size = absl::StrCat(name, " is ", source.size);
        if (!llvm::is_contained(inputs, input)) inputs.push_back(input);
        if (!llvm::is_contained(sizes, size)) sizes.push_back(size);
      }
    }
    return Invalid(inputs.size() > 1 ? "the inputs " : "the input ", absl::StrJoin(inputs, " and "),
                   inputs.size() > 1 ? " do" : " does", " not fit ", Describe(*constraint.op),
                   ", which requires that ", constraint.ToString(), ": ",
                   absl::StrJoin(sizes, " and "));
  }
  return absl::OkStatus();
}

}  // namespace oarlock
