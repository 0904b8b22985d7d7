// A case is a folder with a program, its inputs, and the values that it should give;
// docs/regressions.md has the format.
#pragma once

#include <optional>
#include <string>

#include "converters/model.h"
#include "verify/execution.h"

namespace oarlock {

inline constexpr const char* kCaseFile = "case.json";

// What case.json says; for a program file, only `program`.
struct Case {
  std::string folder;
  std::string program;
  LoadOptions weights;
  std::vector<std::string> fetch;
  int64_t steps = 1;
  Tolerance tolerance = {.absolute = 1e-5, .relative = 1e-4};

  absl::StatusOr<std::vector<NamedTensor>> Inputs() const;  // None if there is no file.
  // `graph` declares the persistables. Nothing if the case expects no values, and an error if it
  // has a file for them that holds none.
  absl::StatusOr<std::optional<Outcome>> Expected(const Graph& graph) const;
  // A case may leave out the state, and sequence offsets.
  Deviation Compare(Outcome expected, const Outcome& got, const Graph& graph) const;
};
absl::StatusOr<Case> ReadCase(const std::string& path);

// The case that this file is the program of, if there is one.
std::optional<Case> CaseOf(const std::string& program_path);
// Its inputs, if it has any and `graph` takes them.
std::vector<NamedTensor> CaseInputs(const std::string& program_path, const Graph& graph);

// PIR ops do not run, so only a case can tell whether a conversion keeps the values. kAborted if it
// does not, and another error, with the reason, if they cannot be compared.
absl::Status CheckConvertedValues(const std::string& program_path);

}  // namespace oarlock
