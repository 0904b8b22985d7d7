// Shapes that a program takes, for inputs whose sizes nobody has given.
#pragma once

#include <span>
#include <vector>

#include "ir/graph.h"

namespace oarlock {

// One for each of ProgramInputs.
struct ShapeGuess {
  Type declared;
  Dims dims;
  bool fixed = false;
};

// Moves the open dimensions of the guesses that are not fixed, until the program's constraints
// hold. It changes nothing if they do so already, or if a short search finds no such sizes.
void FitShapes(const Graph& graph, std::span<ShapeGuess> guesses);

}  // namespace oarlock
