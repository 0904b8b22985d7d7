#include "support/status.h"

#include <cstdio>
#include <cstdlib>

namespace oarlock {

absl::Status InContext(const absl::Status& status, std::string_view context) {
  if (status.ok()) return status;
  return {status.code(), absl::StrCat(context, ": ", status.message())};
}

void CheckFailed(const char* file, int line, const char* condition) {
  std::fprintf(stderr, "oarlock: internal error at %s:%d: %s\n", file, line, condition);
  std::_Exit(3);
}

}  // namespace oarlock
