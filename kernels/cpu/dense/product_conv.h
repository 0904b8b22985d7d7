// Convolutions whose filter changes from run to run, as products that read each patch where it
// lies.
#pragma once

#include "kernels/cpu/dense/onednn.h"

namespace oarlock {

// Whether ProductConv takes this step, and is faster than oneDNN.
bool GainsFromProduct(const Window& window, ConvResult result);
Routine ProductConv(const Window& window, ConvResult result);

}  // namespace oarlock
