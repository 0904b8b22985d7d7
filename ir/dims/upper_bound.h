#pragma once

#include <map>
#include <optional>
#include <string>

#include "ir/dims/expr.h"

namespace oarlock {

// A polynomial that is at least as large as some quantity, at all sizes. Unlike an expression it
// has no divisions, so the bounds of many quantities have one short bound in common.
class UpperBound {
 public:
  explicit UpperBound(double number = 0) { terms_[{}] = number; }
  // Of the number of elements. Nothing if that depends on data.
  static std::optional<UpperBound> OfProduct(const Dims& dims);

  void Add(const UpperBound& other, double times);
  void Cover(const UpperBound& other);  // Makes it a bound of that too.

  std::string ToString() const;  // "48*batch*length+4096"

 private:
  static std::optional<UpperBound> Of(DimExpr expr);
  bool Multiply(DimExpr factor);

  std::map<Dims, double> terms_;  // By their sorted factors.
};

}  // namespace oarlock
