// Expressions as text. The order of terms depends only on their spelling.
#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "ir/dims/node.h"

namespace oarlock {
namespace {

using dims::Node;
using dims::NodeOf;

struct Function {
  std::string_view name;
  Node::Kind kind;
  DimExpr (*apply)(DimExpr, DimExpr);
};

constexpr Function kFunctions[] = {
    {"min", Node::kMin, [](DimExpr a, DimExpr b) { return Min(a, b); }},
    {"max", Node::kMax, [](DimExpr a, DimExpr b) { return Max(a, b); }},
    {"broadcast", Node::kBroadcast, [](DimExpr a, DimExpr b) { return Broadcast(a, b); }},
    {"or", Node::kOr, [](DimExpr a, DimExpr b) { return Or(a, b); }},
};

// The short ones first, and numbers last.
void Sort(std::vector<std::string>& parts) {
  std::ranges::sort(parts, {}, [](const std::string& part) {
    const bool number = std::ranges::all_of(part, absl::ascii_isdigit);
    return std::tuple(number, part.size(), std::string_view(part));
  });
}

std::string Bracketed(Dim element, bool needed) {
  return needed ? absl::StrCat("(", OfElement(element), ")") : OfElement(element).ToString();
}

// Without its sign.
std::string TermText(const dims::Monomial& term, bool negated_first) {
  const int64_t number = std::abs(term.coefficient);
  const bool alone = number == 1 && term.factors.size() == 1 && !negated_first;
  std::vector<std::string> factors;
  for (Dim factor : term.factors)
    factors.push_back(Bracketed(factor, !alone && NodeOf(factor).kind == Node::kQuotient));
  Sort(factors);
  if (number != 1 || factors.empty()) factors.insert(factors.begin(), absl::StrCat(number));
  return absl::StrJoin(factors, "*");
}

std::string SumText(const dims::Polynomial& terms) {
  const bool all_negative =
      std::ranges::all_of(terms, [](const auto& term) { return term.coefficient < 0; });
  std::vector<std::string> added;
  std::vector<std::string> subtracted;
  for (const dims::Monomial& term : terms)
    (term.coefficient > 0 ? added : subtracted).push_back(TermText(term, all_negative));
  Sort(added);
  Sort(subtracted);
  subtracted.insert(subtracted.begin(), absl::StrJoin(added, "+"));
  return absl::StrJoin(subtracted, "-");
}

class Reader {
 public:
  explicit Reader(std::string_view& text) : text_(text) {}

  std::optional<DimExpr> Read() {
    const DimExpr expr = Sum();
    return ok_ ? std::optional(expr) : std::nullopt;
  }

 private:
  bool Eat(std::string_view mark) {
    text_.remove_prefix(std::min(text_.find_first_not_of(' '), text_.size()));
    return ok_ && !text_.starts_with("//") && absl::ConsumePrefix(&text_, mark);
  }

  std::string_view Word() {
    const auto ends = [](char c) { return !absl::ascii_isalnum(c) && c != '_' && c != '.'; };
    const std::string_view word(text_.begin(), std::ranges::find_if(text_, ends));
    text_.remove_prefix(word.size());
    return word;
  }

  DimExpr Sum() {
    ok_ &= ++depth_ <= kMaxExprSize;
    DimExpr sum = Eat("-") ? 0 - Product() : Product();
    for (bool minus = false; (minus = Eat("-")) || Eat("+");)
      sum = minus ? sum - Product() : sum + Product();
    --depth_;
    return sum;
  }

  DimExpr Product() {
    DimExpr product = Factor();
    for (bool over = false; (over = Eat("/")) || Eat("*");)
      product = over ? product / Factor() : product * Factor();
    return product;
  }

  DimExpr Factor() {
    if (Eat("?")) return Word(), DimExpr::Unknown();
    if (Eat("(")) return Closed(Sum());
    const std::string_view word = Word();
    if (word.empty() || absl::ascii_isdigit(word[0]) || word[0] == '.') {
      int64_t number = 0;
      ok_ &= absl::SimpleAtoi(word, &number);
      return OfElement(number);
    }
    const auto* function = std::ranges::find(kFunctions, word, &Function::name);
    if (function == std::end(kFunctions) || !Eat("(")) return DimExpr::Named(word);
    DimExpr result = Sum();
    while (Eat(",")) result = function->apply(result, Sum());
    return Closed(result);
  }

  DimExpr Closed(DimExpr inside) {
    ok_ = Eat(")");
    return inside;
  }

  std::string_view& text_;
  bool ok_ = true;
  int depth_ = 0;
};

}  // namespace

std::string DimExpr::ToString() const {
  if (is_number()) return absl::StrCat(element_);
  if (is_unknown()) return "?";
  const Node& node = NodeOf(element_);
  if (node.kind < Node::kName) return absl::StrCat("?", LastUnknown(*this));
  if (node.kind == Node::kName) return std::string(node.name.str());
  if (node.kind == Node::kSum) return SumText(node.terms);
  if (node.kind == Node::kQuotient) {
    const Node* sum = NodeOf(OfElement(node.operands[0]), Node::kSum);
    const Dim divisor = node.operands[1];
    const bool compound = IsSymbol(divisor) && (NodeOf(divisor).kind == Node::kSum ||
                                                NodeOf(divisor).kind == Node::kQuotient);
    const bool product = sum && sum->terms.size() == 1 && sum->terms[0].coefficient > 0;
    const bool negative = node.operands[0] < 0 && !IsSymbol(node.operands[0]);
    return absl::StrCat(Bracketed(node.operands[0], (sum && !product) || negative), "/",
                        Bracketed(divisor, compound));
  }
  std::vector<std::string> operands;
  for (Dim operand : node.operands) operands.push_back(OfElement(operand).ToString());
  if (node.kind != Node::kOr) Sort(operands);
  return absl::StrCat(std::ranges::find(kFunctions, node.kind, &Function::kind)->name, "(",
                      absl::StrJoin(operands, ","), ")");
}

std::optional<DimExpr> ConsumeDimExpr(std::string_view& text) { return Reader(text).Read(); }

}  // namespace oarlock
