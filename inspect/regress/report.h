// The forms in which a suite's results are told.
#pragma once

#include "inspect/regress/compare.h"

namespace oarlock::regress {

struct Summary {
  int64_t Count(Result result) const;
  int64_t regressions() const { return updated ? 0 : Count(kMissing) + Count(kRegression); }

  std::string pipeline;
  bool updated = false;
  std::vector<Judged> models;
  std::vector<std::string> notes;
};

std::string TableOf(const Summary& summary);
std::string JsonOf(const Summary& summary);
std::string JunitOf(const Summary& summary);

}  // namespace oarlock::regress
