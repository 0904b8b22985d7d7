// Going from Python to C++ and back: the GIL, exceptions, Ctrl-C and forks. No exception of
// Python's crosses Oarlock's own frames: one from a callback waits until the call has returned.
#pragma once

#include <nanobind/nanobind.h>

#include <memory>

#include "absl/functional/function_ref.h"
#include "support/source_line.h"
#include "support/status.h"

namespace oarlock::python {

namespace nb = nanobind;

// Raises the exception of oarlock._errors that goes with the code.
[[noreturn]] void Raise(const absl::Status& status);

inline void Check(const absl::Status& status) {
  if (!status.ok()) Raise(status);
}

template <typename T>
T Unwrap(absl::StatusOr<T> result) {
  Check(result.status());
  return *std::move(result);
}

// Raises what a callback or a signal handler raised meanwhile, or else the status. After Ctrl-C,
// work has `grace` seconds to finish before CheckInterrupt fails.
void WithoutGil(absl::FunctionRef<absl::Status()> work, double grace = 0);

// Within WithoutGil: whether Ctrl-C has come, even if the grace has not run out.
bool Signalled();

// For callbacks. The status of an exception has its type, text and line.
absl::Status WithGil(absl::FunctionRef<void()> work);

// The line of the user's code that has called.
SourceLine Caller();

// A reference that may be dropped without the GIL.
std::shared_ptr<const nb::object> Share(nb::object object);

// Once, as the module is imported.
void PrepareCalls();

}  // namespace oarlock::python
