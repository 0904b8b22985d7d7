// Makes the row of one model.
#pragma once

#include <string>

#include "inspect/process/child.h"
#include "inspect/regress/row.h"

namespace oarlock::regress {

struct Task {
  std::string path;
  std::string pipeline;  // If empty, the one that `run` applies.
  bool random_weights = false;
  bool check = false;
  double timeout = 0;
  bool allow_unchecked = false;
  bool prove = false;
};

// In a child. Before each stage it notes the row that a crash there should leave.
Row Measure(const Task& task, Parent& parent);

}  // namespace oarlock::regress
