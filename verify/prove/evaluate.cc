#include "verify/prove/evaluate.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <memory>

#include "llvm/ADT/STLExtras.h"

namespace oarlock::prove {
namespace {

constexpr double kMaxPositions = 1 << 26;
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

// Turns constant atoms into functions of the positions in `at`.
class Compiler {
 public:
  using Function = std::function<double()>;

  explicit Compiler(Algebra& algebra) : algebra_(algebra) {}

  Function Of(const Monomial& monomial, double coefficient) {
    std::vector<std::pair<Function, int>> factors;
    for (const auto [id, power] : monomial) factors.emplace_back(Of(algebra_[id]), power);
    return [=] {
      double product = coefficient;
      for (const auto& [factor, power] : factors)
        product *= power == 1 ? factor() : power == -1 ? 1 / factor() : std::pow(factor(), power);
      return product;
    };
  }

  // Moves on to the next position; false after the last.
  bool Advance() {
    for (auto& [id, position] : at_) {
      if (++position.first < position.second) return true;
      position.first = 0;
    }
    return false;
  }
  double positions() const {
    double count = 1;
    for (const auto& [id, position] : at_) count *= static_cast<double>(position.second);
    return count;
  }

 private:
  static Function Unknown() {
    return [] { return kNan; };
  }

  Function Of(const Polynomial& x) {
    std::vector<Function> terms;
    for (const auto& [monomial, coefficient] : x.terms) terms.push_back(Of(monomial, coefficient));
    return [=] {
      double sum = 0;
      for (const Function& term : terms) sum += term();
      return sum;
    };
  }

  Function Of(const Index& index) {
    if (const auto number = NumberIn(index)) return [=] { return static_cast<double>(*number); };
    if (index.is_const()) {
      const Counter* counter = algebra_.FindCounter(index.id());
      const auto length = counter ? NumberIn(counter->length) : std::nullopt;
      if (!length) return Unknown();
      const int64_t* position = &at_.try_emplace(index.id(), 0, *length).first->second.first;
      return [position] { return static_cast<double>(*position); };
    }
    const Z3_decl_kind kind = index.decl().decl_kind();
    if (!llvm::is_contained({Z3_OP_ADD, Z3_OP_MUL, Z3_OP_IDIV, Z3_OP_MOD}, kind)) return Unknown();
    Function total = Of(index.arg(0));
    for (unsigned i = 1; i < index.num_args(); ++i) {
      total = [kind, left = total, right = Of(index.arg(i))] {
        const double a = left();
        const double b = right();
        if (kind == Z3_OP_ADD || kind == Z3_OP_MUL) return kind == Z3_OP_ADD ? a + b : a * b;
        if (b <= 0) return kNan;
        return kind == Z3_OP_IDIV ? std::floor(a / b) : a - b * std::floor(a / b);
      };
    }
    return total;
  }

  Function Of(const Atom& atom) {
    if (atom.kind == Atom::kIndex) return Of(atom.indices[0]);
    if (atom.kind == Atom::kElement) return ElementOf(atom);
    if (atom.kind == Atom::kFold || atom.arguments.size() != 1) return Unknown();
    return [&atom, argument = Of(atom.arguments[0])] {
      const double x = argument();
      if (atom.kind == Atom::kWhole || std::isnan(x)) return x;
      return atom.kind == Atom::kNegative ? x < 0 : Evaluated(atom.name, x);
    };
  }

  Function ElementOf(const Atom& atom) {
    const Tensor& tensor = algebra_.leaves[atom.leaf].constant;
    std::vector<Function> indices;
    for (const Index& index : atom.indices) indices.push_back(Of(index));
    return [indices, dims = tensor.dims(),
            elements = std::make_shared<std::vector<double>>(tensor.ToDoubles())] {
      int64_t offset = 0;
      for (size_t axis = 0; axis < dims.size(); ++axis) {
        const double index = indices[axis]();
        if (!(index >= 0 && index < static_cast<double>(dims[axis]))) return kNan;
        offset = offset * dims[axis] + static_cast<int64_t>(index);
      }
      return (*elements)[offset];
    };
  }

  Algebra& algebra_;
  std::map<unsigned, std::pair<int64_t, int64_t>> at_;  // By counter: its position and length.
};

bool IsZeroEverywhere(Algebra& algebra, const Polynomial& x) {
  Compiler compiler(algebra);
  std::vector<Compiler::Function> terms;
  for (const auto& [monomial, coefficient] : x.terms)
    terms.push_back(compiler.Of(monomial, coefficient));
  if (compiler.positions() > kMaxPositions) return false;
  do {
    double sum = 0;
    double size = 0;
    for (const Compiler::Function& term : terms) {
      const double value = term();
      sum += value;
      size += std::abs(value);
    }
    // An f32 below its normal range has few digits.
    if (!(std::abs(sum) <= kRounding / 2 * size + std::numeric_limits<float>::min()) ||
        std::isinf(size))
      return false;
  } while (compiler.Advance());
  return true;
}

}  // namespace

double Evaluated(std::string_view function, double x) {
  using Real = double (*)(double);
  static const std::map<std::string_view, Real> kFunctions = {
      {"exp", std::exp},     {"log", std::log},     {"sqrt", std::sqrt}, {"sin", std::sin},
      {"cos", std::cos},     {"asin", std::asin},   {"acos", std::acos}, {"atan", std::atan},
      {"asinh", std::asinh}, {"atanh", std::atanh}, {"erf", std::erf},   {"floor", std::floor},
      {"round", std::rint}};
  const auto found = kFunctions.find(function);
  return found == kFunctions.end() ? kNan : found->second(x);
}

// Sums with the same lengths are compared term by term, with one set of counters.
bool CancelsByConstants(Algebra& algebra, const Polynomial& difference) {
  if (std::ranges::none_of(algebra.leaves, [](const Leaf& leaf) { return bool{leaf.constant}; }))
    return false;
  const Assuming ranges(algebra.sizes);
  std::map<std::vector<unsigned>, Indices> counters;
  std::map<std::pair<std::vector<unsigned>, Monomial>, Polynomial> groups;
  for (const auto& [monomial, coefficient] : difference.terms) {
    Polynomial term(monomial, coefficient);
    std::vector<unsigned> lengths;
    for (const auto [id, power] : monomial) {
      const Atom& sum = algebra[id];
      if (sum.kind != Atom::kFold || sum.fold != FoldKind::kSum || power != 1) continue;
      Indices own;
      for (const Counter& counter : sum.counters) {
        own.push_back(counter.index);
        lengths.push_back(counter.length.id());
      }
      Indices& shared = counters[lengths];
      while (shared.size() < own.size())
        shared.push_back(algebra.Count(sum.counters[shared.size()].length).index);
      Monomial others = monomial;
      others.erase(id);
      term =
          algebra.Times({others, coefficient}, algebra.Substitute(sum.arguments[0], own, shared));
      break;
    }
    for (const auto& [factors, number] : term.terms) {
      Monomial parts[2];
      for (const auto& factor : factors) {
        const Atom& atom = algebra[factor.first];
        parts[atom.variable || atom.kind == Atom::kGuard].insert(factor);
      }
      groups[{lengths, parts[1]}].Add(parts[0], number);
    }
  }
  return std::ranges::all_of(
      groups, [&](const auto& group) { return IsZeroEverywhere(algebra, group.second); });
}

}  // namespace oarlock::prove
