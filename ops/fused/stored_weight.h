// Weights that are stored in fewer bits than their ops compute with.
#pragma once

#include <optional>

#include "ir/graph.h"

namespace oarlock {

struct StoredWeight {
  Value* elements;
  Value* scales = nullptr;  // With i8 elements, as dequantize_linear takes them.
  int axis = -1;            // Along which the scales differ, if they do.
};

// If the value is a constant weight of a half type, cast to f32, or one of i8, dequantised.
std::optional<StoredWeight> StoredWeightOf(const Value& value);

// If this is the weight of a convolution or a matrix product, its axis of output channels. For a
// table that is looked up, that of its rows. Otherwise -1.
int WeightAxis(const Use& use);

// Whether the reader has a kernel that takes this operand as it is stored.
bool TakesStored(const Use& use, const StoredWeight& weight);

}  // namespace oarlock
