// The letters of one op's hint, and the sizes that they stand for. hints.h has the notation.
#pragma once

#include <array>
#include <optional>
#include <string_view>
#include <vector>

#include "ir/type.h"
#include "verify/generator/dice.h"

namespace oarlock {

class Sizes {
 public:
  // Many sizes are `common`, since a mix-up of axes passes unseen by types only if they are equal.
  Sizes(Dice& dice, Dim common) : dice_(&dice), common_(common) {}

  // Unless it has a value already.
  void Set(char letter, Dim size);

  // Of "1,2*K+1". These give the letters that they meet a value.
  std::vector<double> Numbers(std::string_view list);
  Dims Shape(std::string_view pattern);  // Of "N,..,2*C".

  // Reads letters off `dims`. Changes nothing if they do not fit.
  bool Match(std::string_view pattern, const Dims& dims);

 private:
  Dim Draw();
  double Evaluate(std::string_view expression);
  bool Solve(std::string_view expression, Dim size);

  Dice* dice_;
  Dim common_;
  std::array<std::optional<Dim>, 26> letters_;
  std::optional<Dims> rest_;  // What `..` stands for.
};

}  // namespace oarlock
