// One experiment, in a child process: make the first so many rewrites, and perhaps run the result.
// The caller never runs a pass itself, so each trial starts from the same state of every pass.
#pragma once

#include <limits>
#include <map>

#include "inspect/bisect/bisect.h"
#include "inspect/bisect/definitions.h"
#include "verify/execution.h"

namespace oarlock::bisect {

inline constexpr int64_t kAll = std::numeric_limits<uint32_t>::max();

// What all the trials of one search share.
struct Subject {
  const Graph* graph = nullptr;
  Pipeline pipeline;
  std::vector<NamedTensor> inputs;
  bool has_data = false;  // Those were given, and not made up.
  bool fix_shapes = false;
  int64_t steps = 1;
  uint64_t seed = 0;
  double timeout = 0;            // For a pass.
  double first_run_timeout = 0;  // Later runs are measured by the first.
  bool passes_only = false;      // Nothing is run or evaluated.
};

struct Request {
  int64_t rewrites = kAll;
  bool describe = false;  // Gives `last` and `definitions`.
  // Evaluates the rewrites of this pattern, or if it is empty all, as `opt --check` does.
  std::optional<std::string> check;
  bool quick = false;  // As in CheckOptions.
  bool keep = false;   // Gives `program` and `weights`.
  bool run = false;
  std::vector<std::string> observe;  // Keys. With any, it runs one step.
  std::optional<int64_t> decisions;  // Runs planned, with the first so many. Otherwise fresh.
  double run_timeout = 0;
};

// A rewrite, an attempt at one, or an in-place decision.
struct Suspect {
  Fault fault;                     // Without its kind and errors.
  std::string step;                // Its pass with the options.
  std::vector<std::string> names;  // Of the results of the ops that it is about.
  bool has_root = true;            // False for edits outside Rewriter::Apply.
};

// How far a trial has come. This much survives a crash.
struct Position {
  bool running = false;         // The passes are done.
  bool attempting = false;      // At `suspect`, which is otherwise the last attempt of this pass.
  bool failed_between = false;  // The pass has raised, and not during an attempt.
  int64_t rewrites = 0;
  int64_t rewrites_before_pass = 0;
  int64_t decisions = 0;  // That the analysis made. `suspect` is the last that was kept.
  std::string key;        // Of that decision's result.
  Suspect suspect;
};

struct Trial {
  bool ok() const { return failure.empty() && obstacle.empty(); }

  Position position;
  std::string failure;   // A Fault::kind, or empty.
  std::string obstacle;  // Why it cannot run, through nobody's fault.
  std::string message;   // Of the failure.
  bool refused = false;  // The failure is a pass's answer to bad input.
  double seconds = 0;

  std::string notice;   // Why no pass ran.
  uint64_t digest = 0;  // Of the patterns and sites of all rewrites.
  // For each pass that is meant to change the program: the rewrites before it, and after.
  std::vector<std::pair<int64_t, int64_t>> edits;
  std::map<int64_t, double> max_errors;  // Of those that are lossy passes, by the second number.
  Suspect last;
  std::vector<Definition> definitions;
  int64_t wrong_rewrite = 0;
  Deviation wrong_value;
  std::vector<Unjudged> unchecked;
  std::string program;
  std::vector<NamedTensor> weights;
  Outcome outcome;
  std::vector<NamedTensor> observed;  // By key.
};

// An error means that there was no trial.
absl::StatusOr<Trial> RunTrial(const Subject& subject, const Request& request);

}  // namespace oarlock::bisect
