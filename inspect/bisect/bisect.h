// From a wrong result, a failed check, a crash or a hang to the one rewrite or in-place decision at
// fault; docs/regressions.md has the method. Passes and kernels run only in child processes, so a
// host such as Python must set the hooks of inspect/process/child.h.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "ir/graph.h"
#include "support/status.h"
#include "support/tensor.h"
#include "verify/deviation.h"

namespace oarlock {

struct PluginFile {
  std::string path;                   // Only a name, if it exists nowhere.
  std::optional<std::string> source;  // By default, what is at `path`.
};

struct BisectOptions {
  std::string pipeline;             // If empty, the one that `run` applies.
  std::vector<NamedTensor> inputs;  // Those that are missing are seeded and random.
  int64_t steps = 1;
  uint64_t seed = 0;
  double timeout = 10;  // The seconds after which a pass counts as hung.
  std::string output;   // The folder for the reproducer. If empty, nothing is shrunk or written.
  std::string program_path;  // If that is the program of a case, its inputs are the default.
  std::vector<std::string> program = {"oarlock"};  // How the reproducer's command starts.
  std::vector<PluginFile> plugins;                 // The reproducer gets copies.
};

struct Fault {
  // "wrong_result", "invalid_program", "changed_flag", "error", "crash", "hang" or "plan".
  std::string kind;
  std::string message;
  std::string pass;     // Empty for "plan".
  std::string pattern;  // Empty if the pass failed outside any. For "plan", the op's type.
  int64_t number = 0;   // Of the rewrite or the in-place decision, from 1; 0 if there is none.
  // Where it stands in the program as given, or for "plan" as optimised. -1 if that is unknown.
  int block = 0;
  int op = -1;
  // A line for each op. One that never finished, and a decision, have only `before`.
  std::vector<std::string> before;
  std::vector<std::string> after;
  std::optional<Deviation> there;
  std::optional<Deviation> at_output;
};

// A rewrite that neither a run nor the check could tell to be right or wrong.
struct Unjudged {
  int64_t number = 0;
  std::string pass;
  std::string pattern;
  int block = 0;
  int op = 0;
  std::string reason;
  bool replaces = false;  // A value.
};

struct Reproducer {
  std::string folder;
  int64_t ops = 0;
  std::string command;  // For a POSIX shell, in any folder.
};

struct BisectResult {
  std::string pipeline;
  int64_t rewrites = 0;  // That the pipeline made, or had made when it failed.
  int64_t trials = 0;
  std::vector<std::string> notes;  // What could not be examined, and why.
  bool amplified = false;  // The results move, but only by what the program makes of rounding.
  std::optional<Fault> fault;
  std::optional<Reproducer> reproducer;
  std::vector<Unjudged> unjudged;  // Those before the fault, or all if there is none.

  std::string ToText() const;
  std::string ToJson() const;
};

// `graph` must be in ProgramDesc ops. To find a fault is no error.
absl::StatusOr<BisectResult> Bisect(const Graph& graph, const BisectOptions& options);

}  // namespace oarlock
