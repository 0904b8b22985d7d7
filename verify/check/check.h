// `--check`, as docs/checking.md describes it: compares each replaced value with its replacement,
// and at the end the whole program with what it was.
//
//   Checker checker(graph, {});
//   PassManager manager(graph, checker.Watch(options));
//   status = checker.Finish(manager.Run(pipeline), manager.record());
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "passes/manager.h"
#include "verify/deviation.h"

namespace oarlock {

namespace check {
struct Context;
}  // namespace check
namespace prove {
class Prover;
}  // namespace prove

struct CheckOptions {
  uint64_t seed = 0;
  bool allow_unchecked = false;
  // For the whole program: the first beside random ones, and all of them after a lossy pass.
  std::vector<Batch> batches;
  bool stop = true;    // The pipeline ends after a pass with a wrong rewrite.
  bool prove = false;  // It also tries to prove what sampling lets pass.

  bool each_rewrite = true;  // Otherwise it compares only whole programs.

  // These are for bisect, which runs whole programs itself.
  bool whole_program = true;
  std::string pattern;    // If not empty, only its rewrites are compared.
  double negligible = 0;  // No error up to this counts.
  bool quick = false;     // Ordinary operands only, which tells what can be checked.
};

class Checker {
 public:
  Checker(const Graph& graph, CheckOptions options);
  ~Checker();

  // Adds its hooks to those that are there.
  ManagerOptions Watch(ManagerOptions options);
  // Takes what the manager returned. kAborted for a wrong rewrite, for changed results, and for a
  // replaced value that could not be compared.
  absl::Status Finish(const absl::Status& ran, const Record& record);

  // kAborted from the moment that it has found something wrong.
  const absl::Status& status() const { return status_; }
  // The number of the first wrong rewrite, or 0, and what it does to the value.
  uint32_t wrong_rewrite() const { return wrong_rewrite_; }
  const Deviation& deviation() const { return deviation_; }

  struct Unchecked {
    const Rewrite* rewrite;
    std::string reason;
    bool replaces = false;  // A value, with one that should be equal.
  };
  std::vector<Unchecked> UncheckedRewrites(const Record& record) const;
  // With `prove`: the others, which are either proved or, for a reason, only sampled.
  struct Evidence {
    std::vector<int64_t> proved;
    std::vector<Unchecked> sampled;
  };
  std::optional<Evidence> EvidenceFor(const Record& record) const;
  // On how many sets of inputs the whole program has kept its results.
  int64_t runs_compared() const { return runs_compared_; }
  int64_t implementations_compared() const { return implementations_compared_; }
  // What else a user should know, such as why the whole program was not compared.
  const std::vector<std::string>& notes() const { return notes_; }

 private:
  void BeginStretch();
  void EndStretch();
  absl::StatusOr<int64_t> CompareLossy(const Graph& original);
  void BeforePass(const PipelineStep& step);
  void CheckValue(Rewriter& rewriter, const Value& old_value, const Value& new_value);
  void Note(std::string note);

  const Graph& graph_;
  const CheckOptions options_;
  absl::Status status_;
  uint32_t wrong_rewrite_ = 0;
  Deviation deviation_;
  // Each is empty if all the values of a rewrite were compared, or proved.
  struct Gaps {
    std::string obstacle;
    std::string doubt;
  };
  std::map<uint32_t, Gaps> gaps_;          // By rewrite.
  std::unique_ptr<prove::Prover> prover_;  // Null without `prove`.
  int64_t runs_compared_ = 0;
  int64_t implementations_compared_ = 0;
  std::vector<std::string> notes_;

  // An edit is meant to change results, so each stretch of passes between edits is compared alone.
  // A lossy pass is a stretch by itself.
  struct Stretch {
    size_t begin;  // Its rewrites in the record.
    size_t end;
    std::optional<std::string> obstacle;  // Empty if the whole program was compared.
    std::optional<double> max_error;
    Symbol pass;  // The lossy one.
  };
  const Stretch* StretchOf(const Rewrite& rewrite) const;
  std::vector<Stretch> stretches_;
  size_t rewrites_ = 0;
  bool editing_ = false;
  bool trains_ = false;                      // Gradients count in this pass.
  std::unique_ptr<check::Context> context_;  // Null between stretches.
  std::unique_ptr<Graph> original_;
  bool changed_ = false;
  bool rounds_ = false;  // As in WholeProgramOptions.
};

// "rewrite 3", "rewrites 1, 2, 3, 4, 5 and 7 more".
std::string ListRewrites(std::span<const int64_t> numbers);

}  // namespace oarlock
