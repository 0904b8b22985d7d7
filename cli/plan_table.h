// `oarlock plan problem.csv`: the placement of buffers that a table lists.
#pragma once

#include <cstdint>
#include <string>

#include "cli/command.h"

namespace oarlock {

class TablePlanner {
 public:
  static bool IsTable(const std::string& path);

  void Declare(CommandLine& line);
  // Refuses this form's options when what is planned is a model.
  absl::Status CheckUnused() const;
  absl::Status Run(const std::string& path, bool json) const;

 private:
  std::string capacity_;
  std::string output_;
  int64_t million_steps_ = 10'000;
};

}  // namespace oarlock
