// What `plan --device cuda` says about the two sides.
#pragma once

#include <map>
#include <string>

#include "cli/output.h"
#include "kernels/backend.h"
#include "runtime/compile.h"

namespace oarlock {

class DeviceReport {
 public:
  DeviceReport(const Compiled& compiled, const Backend& backend);

  std::string_view name() const { return name_; }
  void Print() const;
  void Write(llvm::json::OStream& json) const;

 private:
  std::string_view name_;
  int64_t arena_bytes_;
  int64_t state_bytes_ = 0;
  int64_t ops_ = 0;
  int64_t transfers_ = 0;
  std::map<std::string, int64_t> host_work_;
};

}  // namespace oarlock
