// Errors that unwind, for code that is written as formulas: a body cannot test a status after each
// `+`. Whoever calls such code turns the error into a status again, with Catching.
#pragma once

#include <type_traits>

#include "support/status.h"

namespace oarlock {

struct Raised {
  absl::Status status;
};

[[noreturn, gnu::cold, gnu::noinline]] inline void Raise(absl::Status status) {
  throw Raised{std::move(status)};
}

// Raises Invalid(parts...) unless the condition holds.
template <typename... Parts>
void Require(bool condition, const Parts&... parts) {
  if (!condition) Raise(Invalid(parts...));
}

inline void OrRaise(absl::Status status) {
  if (!status.ok()) Raise(std::move(status));
}

template <typename T>
T OrRaise(absl::StatusOr<T> result) {
  if (!result.ok()) Raise(std::move(result).status());
  return *std::move(result);
}

// What `function` returns or raises. It returns nothing, a Status or a StatusOr.
template <typename Function, typename Result = std::invoke_result_t<Function>>
std::conditional_t<std::is_void_v<Result>, absl::Status, Result> Catching(Function function) {
  try {
    if constexpr (std::is_void_v<Result>) {
      function();
      return absl::OkStatus();
    } else {
      return function();
    }
  } catch (Raised& raised) {
    return std::move(raised.status);
  }
}

}  // namespace oarlock
