// Compares two programs by structure; docs/inspecting.md says what counts as a difference.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "ir/graph.h"
#include "support/status.h"

namespace oarlock {

// An op or a variable that is in one program only, or is not the same in both.
struct Difference {
  enum Kind : uint8_t { kAdded, kRemoved, kChanged };
  enum Subject : uint8_t { kOp, kVariable };

  struct Side {
    std::string name;  // The type of an op, or the name of a variable.
    int block = 0;
    int position = -1;  // Of an op in its block.
    std::string text;   // As `print` shows it.
  };
  struct Change {
    // "op_type", "attribute", "operand", "result", "type", "flag", "weight", "name", "order",
    // "region", "output", "body", or "reader" for an op that reads another value since this came or
    // went.
    std::string what;
    std::string name;  // Which attribute, slot, flag or reader. May be empty.
    std::string a;
    std::string b;
    std::string detail;  // May be empty.
  };

  Kind kind = kChanged;
  Subject subject = kOp;
  std::optional<Side> a;  // Nothing if it was added.
  std::optional<Side> b;  // Nothing if it was removed.
  std::vector<Change> changes;
};

struct ProgramDiff {
  bool equal() const { return differences.empty(); }

  std::vector<Difference> differences;  // Ops in the order of the programs, then variables.
  int64_t same_ops = 0;
  std::vector<std::string> notes;  // Such as what was not compared.
};

struct DiffOptions {
  bool weights = true;
};

// Either may be a PIR program.
absl::StatusOr<ProgramDiff> Diff(const Graph& a, const Graph& b, const DiffOptions& options = {});

// What `oarlock diff` prints, without and with --json.
std::string DiffText(const ProgramDiff& diff, bool color = false);
std::string DiffJson(const ProgramDiff& diff);

}  // namespace oarlock
