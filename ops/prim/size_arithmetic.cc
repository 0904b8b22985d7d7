#include "ops/prim/size_arithmetic.h"

#include <algorithm>
#include <utility>

namespace oarlock {
namespace {

// Rounding towards zero is rounding down only if nothing is negative.
DimExpr Truncated(DimExpr x, DimExpr y) {
  return MustBeAtLeast(x, 0) && MustBeAtLeast(y, 0) ? x / y : DimExpr::Unknown();
}

constexpr std::pair<std::string_view, DimExpr (*)(DimExpr, DimExpr)> kFunctions[] = {
    {"add", [](DimExpr x, DimExpr y) { return x + y; }},
    {"sub", [](DimExpr x, DimExpr y) { return x - y; }},
    {"mul", [](DimExpr x, DimExpr y) { return x * y; }},
    {"div", Truncated},
    {"rem", [](DimExpr x, DimExpr y) { return x - Truncated(x, y) * y; }},
    {"floordiv", [](DimExpr x, DimExpr y) { return x / y; }},
    {"mod", [](DimExpr x, DimExpr y) { return x - x / y * y; }},
    {"min", [](DimExpr x, DimExpr y) { return Min(x, y); }},
    {"max", [](DimExpr x, DimExpr y) { return Max(x, y); }},
};

// A number that may have wrapped round, like a result of which nothing is known, is left to the
// op's kernel.
void SetIfUseful(ShapeContext& op, Dims contents) {
  const auto survives = [](Dim value) { return IsSymbol(value) || std::in_range<int32_t>(value); };
  if (std::ranges::all_of(contents, survives) &&
      std::ranges::count(contents, SymbolDim(0)) < std::ssize(contents))
    op.SetContents(std::move(contents));
}

}  // namespace

bool MayBeShape(Type type) {
  return (type.dtype() == DType::kI32 || type.dtype() == DType::kI64) && type.IsStatic() &&
         type.size() <= kMaxRank;
}

void FollowSizes(ShapeContext& op, llvm::function_ref<DimExpr(DimExpr)> function) {
  if (!MayBeShape(op.Input("X"))) return;
  Dims contents = *op.Contents("X");
  for (Dim& element : contents) element = function(OfElement(element)).element();
  SetIfUseful(op, std::move(contents));
}

void FollowSizes(ShapeContext& op, std::string_view name) {
  if (!MayBeShape(op.Input("X")) || !MayBeShape(op.Input("Y"))) return;
  const auto* function = std::ranges::find(kFunctions, name, [](auto& f) { return f.first; });
  const Dims x = *op.Contents("X");
  const Dims y = *op.Contents("Y");
  const bool paired = op.Input("X").dims() == op.Input("Y").dims();
  if (function == std::end(kFunctions) || x.empty() || y.empty() ||
      (!paired && x.size() > 1 && y.size() > 1))
    return;
  Dims contents(std::max(x.size(), y.size()));
  for (size_t i = 0; i < contents.size(); ++i)
    contents[i] =
        function->second(OfElement(x[i % x.size()]), OfElement(y[i % y.size()])).element();
  SetIfUseful(op, std::move(contents));
}

}  // namespace oarlock
