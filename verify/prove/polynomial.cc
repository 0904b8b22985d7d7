#include "verify/prove/polynomial.h"

#include <cmath>

#include "verify/prove/sizes.h"

namespace oarlock::prove {

void Polynomial::Add(const Monomial& monomial, double coefficient, double tolerance) {
  constexpr size_t kMaxTerms = 2000;
  if (!std::isfinite(coefficient)) GiveUp("a constant is not finite");
  if (terms.size() > kMaxTerms) GiveUp("its normal form is too long");
  double& sum = terms[monomial] += coefficient;
  const bool whole = sum == std::trunc(sum) && coefficient == std::trunc(coefficient);
  if (sum == 0 || (!whole && std::abs(sum) <= tolerance * std::abs(coefficient)))
    terms.erase(monomial);
}

std::optional<double> Polynomial::number() const {
  if (terms.empty()) return 0;
  return terms.size() == 1 && terms.begin()->first.empty() ? std::optional(leading())
                                                           : std::nullopt;
}

Polynomial operator+(Polynomial a, const Polynomial& b) {
  for (const auto& [monomial, coefficient] : b.terms) a.Add(monomial, coefficient);
  return a;
}

Polynomial operator-(const Polynomial& a, const Polynomial& b) { return Difference(a, b, kExact); }

Polynomial operator*(double factor, const Polynomial& a) {
  Polynomial scaled;
  for (const auto& [monomial, coefficient] : a.terms) scaled.Add(monomial, factor * coefficient);
  return scaled;
}

Polynomial Difference(Polynomial a, const Polynomial& b, double tolerance) {
  for (const auto& [monomial, coefficient] : b.terms) a.Add(monomial, -coefficient, tolerance);
  return a;
}

}  // namespace oarlock::prove
