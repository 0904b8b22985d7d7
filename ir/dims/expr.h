// Integer expressions of the sizes that a program leaves open:
//
//   const DimExpr windows = (OfDim(x.dim(2)) - 3) / 2 + 1;   // (x.2+1)/2-1
//
// They are interned in a normal form, so equal expressions are mostly one Dim, and one Dim is
// always one number. One that would pass kMaxExprSize is unknown, and so is all that follows.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/symbol.h"
#include "ir/type.h"
#include "llvm/ADT/STLFunctionalExtras.h"

namespace oarlock {

// In names, numbers and operations.
inline constexpr int kMaxExprSize = 64;

class DimExpr {
 public:
  DimExpr(int number) : element_(number) {}  // NOLINT(google-explicit-constructor)
  // In a Dim -1 is unknown, and in an element it is a number. Say which with OfDim or OfElement.
  DimExpr(int64_t) = delete;
  static DimExpr Unknown();
  // A length that the caller of the program chooses.
  static DimExpr Named(Symbol name);

  bool is_number() const { return !IsSymbol(element_); }
  bool is_unknown() const { return element_ == SymbolDim(0); }
  Symbol name() const;  // Empty unless it is just a name.
  int64_t element() const { return element_; }
  Dim dim() const { return is_unknown() ? kDynamic : element_; }

  // For all sizes. What is unknown equals nothing.
  friend bool operator==(DimExpr a, DimExpr b) {
    return a.element_ == b.element_ && !a.is_unknown();
  }

  // Numbers stop at the ends of their range, where every check of a size refuses them.
  friend DimExpr operator+(DimExpr a, DimExpr b);
  friend DimExpr operator-(DimExpr a, DimExpr b);
  friend DimExpr operator*(DimExpr a, DimExpr b);
  friend DimExpr operator/(DimExpr a, DimExpr b);  // Rounds down. Says nothing of a divisor of 0.
  friend DimExpr Min(DimExpr a, DimExpr b);
  friend DimExpr Max(DimExpr a, DimExpr b);
  // Of two lengths that are equal, unless one is 1: the other one.
  friend DimExpr Broadcast(DimExpr a, DimExpr b);
  // `a`, or `b` if that is 0, as in the shape of a reshape.
  friend DimExpr Or(DimExpr a, DimExpr b);
  friend DimExpr OfElement(int64_t element);

  template <typename Sink>
  friend void AbslStringify(Sink& sink, DimExpr expr) {
    sink.Append(expr.ToString());
  }
  std::string ToString() const;  // "past+length", "(h+1)/2", "?3", "?"

 private:
  int64_t element_;
};

inline DimExpr OfElement(int64_t element) {
  DimExpr expr = 0;
  expr.element_ = element;
  return expr;
}
inline DimExpr DimExpr::Unknown() { return OfElement(SymbolDim(0)); }
inline DimExpr OfDim(Dim dim) { return OfElement(dim < 0 && !IsSymbol(dim) ? SymbolDim(0) : dim); }

// Whether it can be shown for all sizes.
bool MustBeAtLeast(DimExpr a, DimExpr b);

// Puts what `value_of` gives in the place of each name.
DimExpr Substitute(DimExpr expr, llvm::function_ref<DimExpr(DimExpr name)> value_of);
// Each once, in alphabetical order.
std::vector<DimExpr> NamesIn(DimExpr expr);
// Whether the names alone decide it.
bool FollowsFromNames(DimExpr expr);

// Builder::NewSymbol numbers the lengths that depend on data. This is the same for an element of a
// tensor, which may be negative.
DimExpr SignedUnknown(Dim symbol);
// The highest such number in it, or 0.
uint32_t LastUnknown(DimExpr expr);

// Reads what ToString wrote from the front of `text`, and drops it there. An unknown loses its
// number. Nothing if it is malformed.
std::optional<DimExpr> ConsumeDimExpr(std::string_view& text);

}  // namespace oarlock
