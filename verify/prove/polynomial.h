// The normal form of a real number: a sum of products of atoms, which may have negative powers.
#pragma once

#include <map>
#include <optional>

namespace oarlock::prove {

using AtomId = int;
using Monomial = std::map<AtomId, int>;  // The power of each; none is 0.

// Two numbers that differ by at most this share may be one, rounded to f32 a few times.
inline constexpr double kRounding = 0x1p-21;
inline constexpr double kExact = 0x1p-48;  // The same for the arithmetic on coefficients.

struct Polynomial {
  Polynomial() = default;
  Polynomial(double number) { Add({}, number); }  // NOLINT(google-explicit-constructor)
  Polynomial(const Monomial& monomial, double coefficient) { Add(monomial, coefficient); }

  // A coefficient that cancels to within `tolerance` goes.
  void Add(const Monomial& monomial, double coefficient, double tolerance = kExact);
  std::optional<double> number() const;
  // The coefficient that decides its sign and scale in a normal form. It must have a term.
  double leading() const { return terms.rbegin()->second; }

  std::map<Monomial, double> terms;
};

Polynomial operator+(Polynomial a, const Polynomial& b);
Polynomial operator-(const Polynomial& a, const Polynomial& b);
Polynomial operator*(double factor, const Polynomial& a);
Polynomial Difference(Polynomial a, const Polynomial& b, double tolerance);

}  // namespace oarlock::prove
