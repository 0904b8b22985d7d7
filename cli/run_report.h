// What `oarlock run` prints.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "runtime/session.h"

namespace oarlock {

struct RunReport {
  void Print() const;
  void PrintAsJson() const;

  std::vector<NamedTensor> outputs;
  std::vector<double> milliseconds;  // Of each repeat, sorted.
  double min_cpu_ms = 0;             // Of all threads together.
  std::vector<OpTime> profile;
};

// "loss = 4.25" for each output with one element.
std::string DescribeScalars(std::span<const NamedTensor> outputs);

}  // namespace oarlock
