#include "ir/dims/upper_bound.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "ir/dims/node.h"

namespace oarlock {

using dims::Node;

std::optional<UpperBound> UpperBound::OfProduct(const Dims& dims) {
  UpperBound product(1);
  for (Dim dim : dims) {
    if (!product.Multiply(OfDim(dim))) return std::nullopt;
  }
  return product;
}

// Of what it is where that is positive, and of 0.
std::optional<UpperBound> UpperBound::Of(DimExpr expr) {
  if (expr.is_number()) return UpperBound(std::max(static_cast<double>(expr.element()), 0.0));
  if (!FollowsFromNames(expr)) return std::nullopt;
  const Node& node = dims::NodeOf(expr.element());
  UpperBound bound;
  const auto is_name = [](Dim operand) { return !OfElement(operand).name().empty(); };
  if (node.kind == Node::kName ||
      (node.kind > Node::kMin && std::ranges::all_of(node.operands, is_name))) {
    bound.terms_[{expr.element()}] = 1;
    return bound;
  }
  if (node.kind == Node::kQuotient || node.kind == Node::kMin) {
    const bool number_first = node.kind == Node::kMin && !IsSymbol(node.operands[0]);
    const std::optional<UpperBound> first = Of(OfElement(node.operands[number_first]));
    if (!first) return std::nullopt;
    const bool divides = node.kind == Node::kQuotient && node.operands[1] > 0;
    bound.Add(*first, divides ? 1 / static_cast<double>(node.operands[1]) : 1);
    return bound;
  }
  for (Dim operand : node.operands) {
    const std::optional<UpperBound> own = Of(OfElement(operand));
    if (!own) return std::nullopt;
    bound.Cover(*own);
  }
  for (const auto& [coefficient, factors] : node.terms) {
    const auto may_be_negative = [](Dim factor) { return !MustBeAtLeast(OfElement(factor), 0); };
    const std::optional<UpperBound> product = OfProduct(factors);
    if (!product || std::ranges::any_of(factors, may_be_negative)) return std::nullopt;
    if (coefficient > 0) bound.Add(*product, static_cast<double>(coefficient));
  }
  return bound;
}

bool UpperBound::Multiply(DimExpr factor) {
  constexpr size_t kMaxTerms = 1 << 10;
  const std::optional<UpperBound> other = Of(factor);
  if (!other || terms_.size() * other->terms_.size() > kMaxTerms) return false;
  std::map<Dims, double> product;
  for (const auto& [left, a] : terms_) {
    for (const auto& [right, b] : other->terms_) {
      Dims factors;
      std::ranges::merge(left, right, std::back_inserter(factors));
      if (a * b != 0) product[factors] += a * b;
    }
  }
  terms_ = std::move(product);
  return true;
}

void UpperBound::Add(const UpperBound& other, double times) {
  for (const auto& [factors, coefficient] : other.terms_) terms_[factors] += coefficient * times;
}

void UpperBound::Cover(const UpperBound& other) {
  for (const auto& [factors, coefficient] : other.terms_)
    terms_[factors] = std::max(terms_[factors], coefficient);
}

std::string UpperBound::ToString() const {
  // The highest degree first.
  std::map<std::pair<int64_t, std::string>, double> sorted;
  for (const auto& [factors, coefficient] : terms_) {
    DimExpr product = 1;
    for (Dim factor : factors) product = product * OfElement(factor);
    const double whole = std::ceil(coefficient - 1e-6);
    if (whole > 0) sorted[{-std::ssize(factors), product.ToString()}] = whole;
  }
  const auto append = [](std::string* text, const auto& term) {
    const auto& [degree, product] = term.first;
    absl::StrAppendFormat(text, "%.0f%s", term.second, degree == 0 ? "" : "*" + product);
  };
  return sorted.empty() ? "0" : absl::StrJoin(sorted, "+", append);
}

}  // namespace oarlock
