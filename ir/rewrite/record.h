// What the passes of a pipeline did to a graph, and what they declined to do. Reports, origins and
// bisection are read from here.
#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <string>
#include <vector>

#include "ir/graph.h"

namespace oarlock {

// Where an op stood in the program as it was given. A new op stands where the root of its rewrite
// did.
struct Site {
  int32_t block = 0;
  int32_t position = 0;

  std::string ToString() const;  // "op 4", "op 4 of block 1"
  friend auto operator<=>(Site, Site) = default;
};

struct Rewrite {
  uint32_t number = 0;  // From 1. It is the Op::origin of the ops that it added.
  Symbol pass;
  Symbol pattern;
  Site site;
  // An erased op keeps its type, attributes and results, but not its operands.
  std::vector<const Op*> removed;
  std::vector<const Op*> added;
  std::vector<const Variable*> weights;  // That it made.
  // With RecordOptions::keep_text, a line per op.
  std::string before;
  std::string after;
  bool whole = false;  // It is a transaction, whose single edits need not keep any value.
};

// A rewrite that did not happen: a near miss of its pattern, or a match that was declined.
struct Remark {
  Symbol pass;
  Symbol pattern;
  Site site;
  const Op* root = nullptr;
  std::string reason;

  std::string ToString() const;  // "hard_swish at op 41: 3 of 4 ops matched; ..."
};

struct RecordOptions {
  uint32_t limit = std::numeric_limits<uint32_t>::max();  // No rewrite gets a higher number.
  bool keep_text = false;
  bool keep_remarks = false;
};

// It points into its graph, and so must not outlive it.
class Record {
 public:
  explicit Record(const Graph& graph, const RecordOptions& options = {});

  const RecordOptions& options() const { return options_; }
  const std::vector<Rewrite>& rewrites() const { return rewrites_; }
  bool AtLimit() const { return rewrites_.size() >= options_.limit; }
  // The last per op and pattern, by site.
  std::vector<Remark> Remarks() const;
  Site SiteOf(const Op& op) const { return op.id() < sites_.size() ? sites_[op.id()] : Site(); }

 private:
  friend class Rewriter;
  void SetSite(const Op& op, Site site);

  RecordOptions options_;
  std::vector<Rewrite> rewrites_;
  std::map<std::pair<uint32_t, std::string_view>, Remark> remarks_;  // By op id and pattern.
  std::vector<Site> sites_;                                          // By op id.
};

}  // namespace oarlock
