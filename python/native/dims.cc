// The expressions behind oarlock.Dim, each of which Python holds as its element.
#include "ir/dims.h"

#include "python/native/convert.h"
#include "python/native/store.h"

namespace oarlock::python {
namespace {

int64_t Parse(nb::handle given) {
  const std::string text = Text(given);
  std::string_view rest = text;
  const std::optional<DimExpr> expr = ConsumeDimExpr(rest);
  if (!expr || !rest.empty()) Raise(Invalid("'", text, "' is no dimension such as past+length"));
  return expr->element();
}

int64_t Evaluate(int64_t expr, const nb::dict& sizes) {
  const auto size_of = [&](DimExpr name) {
    const nb::str key = Str(name.name().str());
    return sizes.contains(key) ? OfElement(nb::cast<int64_t>(sizes[key])) : name;
  };
  return Substitute(OfElement(expr), size_of).element();
}

}  // namespace

void BindDims(nb::module_& module, nb::class_<Store>& store) {
  store.def("value_dims", [](Store& self, Handle value) {
    const Type type = self.TypeOf(value);
    const auto element = [](Dim dim) { return OfDim(dim).element(); };
    return type.ranked() ? nb::object(List(type.dims(), element)) : nb::none();
  });
  module.attr("UNKNOWN_DIM") = DimExpr::Unknown().element();
  module.def("dim_parse", Parse)
      .def("dim_evaluate", Evaluate)
      .def("dim_is_number", [](int64_t a) { return OfElement(a).is_number(); })
      .def("dim_text", [](int64_t a) { return Str(OfElement(a).ToString()); })
      .def("dim_names",
           [](int64_t a) {
             return List(NamesIn(OfElement(a)),
                         [](DimExpr name) { return Str(name.name().str()); });
           })
      .def("dim_follows_from_names", [](int64_t a) { return FollowsFromNames(OfElement(a)); })
      .def("dim_add", [](int64_t a, int64_t b) { return (OfElement(a) + OfElement(b)).element(); })
      .def("dim_mul", [](int64_t a, int64_t b) { return (OfElement(a) * OfElement(b)).element(); })
      .def("dim_div", [](int64_t a, int64_t b) { return (OfElement(a) / OfElement(b)).element(); })
      .def("dim_at_least",
           [](int64_t a, int64_t b) { return MustBeAtLeast(OfElement(a), OfElement(b)); })
      .def("dim_why_not_equal", [](int64_t a, int64_t b) { return Str(WhyNotEqual(a, b)); });
}

}  // namespace oarlock::python
