// The file that a suite is compared with.
#pragma once

#include <map>
#include <string>

#include "absl/functional/function_ref.h"
#include "desc/file_group.h"
#include "inspect/regress/row.h"

namespace oarlock::regress {

struct Baseline {
  std::string pipeline;
  bool random_weights = false;
  bool check = false;
  bool allow_unchecked = false;
  std::map<std::string, Row> rows;
};

// Nothing if there is no such file, or an empty one.
absl::StatusOr<std::optional<Baseline>> ReadBaseline(const std::string& path);

// Reads, edits and writes under a lock, so that shards which end together keep each other's rows.
// It commits `files` together with the baseline.
absl::Status UpdateBaseline(const std::string& path, FileGroup& files,
                            absl::FunctionRef<void(Baseline&)> edit);

}  // namespace oarlock::regress
