// Lengths and positions in a body. A size is a number if it is known, and otherwise a value of type
// i64[] that the program computes, so one body serves static and open shapes alike.
#pragma once

#include <concepts>
#include <string_view>
#include <vector>

#include "ir/body.h"

namespace oarlock {

class Size {
 public:
  Size(std::integral auto number) : number_(number) {}  // NOLINT(google-explicit-constructor)
  // From a tensor of one element.
  explicit Size(Term term);

  bool known() const { return !term_; }
  int64_t number() const;  // Raises Undecided unless it is known.
  Term term() const { return term_; }
  Dim dim() const;  // The number, or its symbol.
  DimExpr expr() const { return OfElement(dim()); }

  // They would have no answer for an open size. See IfEqual, IfLess and MustEqual.
  friend void operator==(const Size&, const Size&) = delete;
  friend void operator<(const Size&, const Size&) = delete;
  friend void operator<=(const Size&, const Size&) = delete;
  friend void operator>(const Size&, const Size&) = delete;
  friend void operator>=(const Size&, const Size&) = delete;

 private:
  int64_t number_ = 0;
  Term term_;
};

using Shape = std::vector<Size>;

Size operator+(const Size& a, const Size& b);
Size operator-(const Size& a, const Size& b);
Size operator*(const Size& a, const Size& b);
Size operator/(const Size& a, const Size& b);  // Rounds towards zero.
Size Max(const Size& a, const Size& b);
Size Min(const Size& a, const Size& b);
Size IfEqual(const Size& a, const Size& b, const Size& then, const Size& otherwise);
Size IfLess(const Size& a, const Size& b, const Size& then, const Size& otherwise);
bool MustEqual(const Size& a, const Size& b);

Size Length(Term x, int64_t axis);
Shape ShapeOf(Term x);
Shape ShapeOf(Term x, int begin, int end);  // Of the axes from `begin` up to `end`.
Shape AsShape(const Dims& numbers);
Shape Joined(const std::vector<Shape>& parts);
Size Count(const Shape& shape);  // Of its elements.
Dims DimsOf(const Shape& shape);

// The elements of an integer tensor of a known size.
Shape SizesIn(Term x);
// An attribute that operands may override, with the arguments of OpView::IntsFrom.
Shape SizesFrom(const OpTerms& op, std::string_view attr, std::string_view tensor = "",
                std::string_view list = "");
// The same where they must be known, as axes must; raises Undecided if they are not.
Dims KnownInts(const OpView& op, std::string_view attr, std::string_view tensor = "",
               std::string_view list = "");

// A primitive lists sizes in an attribute, where each -1 stands for the next operand of a slot.
void SetSizes(OpSpec& spec, std::string_view attr, std::string_view slot, const Shape& sizes);
Dims ListedDims(const OpView& op, std::string_view attr, std::string_view slot);
Shape ListedSizes(const OpTerms& op, std::string_view attr, std::string_view slot);

}  // namespace oarlock
