// The models in a folder, and the cases among them.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "converters/model.h"
#include "inspect/execution.h"

namespace oarlock::regress {

// Absolute paths by name, which is the path from the suite. A folder with a case.json is one model,
// and so is each other program file.
absl::StatusOr<std::map<std::string, std::string>> ListSuite(const std::string& suite);

// What case.json says; for a program file, only `program`.
struct Case {
  std::string folder;
  std::string program;
  LoadOptions weights;
  std::vector<std::string> fetch;
  int64_t steps = 1;
  Tolerance tolerance = {.absolute = 1e-5, .relative = 1e-4};

  absl::StatusOr<std::vector<NamedTensor>> Inputs() const;  // None if there is no file.
  // `graph` declares the persistables. Nothing if there is no expected.npz.
  absl::StatusOr<std::optional<Outcome>> Expected(const Graph& graph) const;
};
absl::StatusOr<Case> ReadCase(const std::string& path);

}  // namespace oarlock::regress
