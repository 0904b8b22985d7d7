// An array that Python holds is read without our knowledge, so no check can stand between it and a
// file that is written over. A lease can: the kernel holds a writer back until we have a copy.
#pragma once

#include "support/tensor.h"

namespace oarlock::python {

// The same elements, which stay whatever becomes of the file that they are mapped from. They are
// copied at once only if the kernel gives no lease on it.
Tensor Lasting(const Tensor& tensor);

}  // namespace oarlock::python
