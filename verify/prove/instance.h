// The programs that a rule's pattern stands for. A form of the pattern fixes what a body may look
// at: the choices, the ranks and the attributes. Sizes stay open, or are given.
#pragma once

#include "ir/match/rule.h"
#include "verify/prove/proof.h"

namespace oarlock::prove {

inline constexpr int kMaxProvedRank = 6;

// Walks through the forms. One that fails early stands for all that begin as it does.
class Choices {
 public:
  size_t Take(size_t count);
  bool Advance();  // False after the last.
  void Rewind() { next_ = 0; }

 private:
  std::vector<std::pair<size_t, size_t>> path_;  // Each choice, and how many there were.
  size_t next_ = 0;
};

struct InstanceOptions {
  DType dtype;
  bool with_result = false;
  const Lengths* lengths = nullptr;  // If given, a length that it lacks is 2.
  bool weights = false;              // For constants of any value, which are otherwise inputs.
};

struct Instance {
  // Of one root.
  Claim ClaimOf(size_t root) const;
  // Makes a program that yields the roots, or else their replacements.
  void Finish();

  std::unique_ptr<Graph> graph;
  std::vector<Value*> old_values;
  std::vector<Value*> new_values;
  size_t old_op_count = 0;
  std::vector<Constraint> old_constraints;
  std::vector<Constraint> new_constraints;

  std::string variant;    // Tells forms apart that differ in more than ranks.
  std::string unbounded;  // What else the pattern admits, of which this is only a sample.
  bool matches = true;    // The pattern's own conditions hold.
  std::string declined;   // Why the result cannot be built.
};

// Fails if the pattern's ops do not take this form.
absl::StatusOr<Instance> MakeInstance(const Rule& rule, Choices& choices,
                                      const InstanceOptions& options);

}  // namespace oarlock::prove
