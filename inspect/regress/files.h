// The checks that go through a file's format, in memory. Each fails with what it found.
#pragma once

#include "converters/model.h"

namespace oarlock::regress {

// By way of the text form, the program comes back as the bytes of its file. A file of text need
// only give the same program.
absl::Status CheckRoundTrip(const Model& model);

// `result` can be saved and read again, and then each variable that `source` has too has its flags.
absl::Status CheckSavedFlags(const Graph& source, const Graph& result);

}  // namespace oarlock::regress
