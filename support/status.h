// Errors. A status code decides the exit status: kAborted is a check that found something (1),
// kInternal is a fault of our own (3), and every other code is bad input or a refusal (2).
//
// Public.
#pragma once

#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

namespace oarlock {

template <typename... Parts>
[[gnu::cold, gnu::noinline]] absl::Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

template <typename... Parts>
[[gnu::cold, gnu::noinline]] absl::Status Unsupported(const Parts&... parts) {
  return absl::UnimplementedError(absl::StrCat(parts...));
}

template <typename... Parts>
[[gnu::cold, gnu::noinline]] absl::Status Internal(const Parts&... parts) {
  return absl::InternalError(absl::StrCat(parts...));
}

// Puts "context: " before the message of an error, and keeps its code.
absl::Status InContext(const absl::Status& status, std::string_view context);

// Ends the process with exit status 3.
[[noreturn]] void CheckFailed(const char* file, int line, const char* condition);

}  // namespace oarlock

// For our own invariants; bad input gets a status.
#define OARLOCK_CHECK(condition)                                                              \
  (__builtin_expect(!(condition), 0) ? ::oarlock::CheckFailed(__FILE__, __LINE__, #condition) \
                                     : void())

// Returns Invalid(...) unless the condition holds.
#define OARLOCK_REQUIRE(condition, ...)                       \
  do {                                                        \
    if (!(condition)) return ::oarlock::Invalid(__VA_ARGS__); \
  } while (false)

#define OARLOCK_RETURN_IF_ERROR(...)                                            \
  do {                                                                          \
    if (absl::Status failure_ = (__VA_ARGS__); !failure_.ok()) return failure_; \
  } while (false)

#define OARLOCK_ASSIGN_OR_RETURN(target, ...) \
  OARLOCK_ASSIGN_OR_RETURN_(OARLOCK_CONCAT(or_error_, __LINE__), target, __VA_ARGS__)
#define OARLOCK_ASSIGN_OR_RETURN_(holder, target, ...) \
  auto holder = (__VA_ARGS__);                         \
  if (!holder.ok()) return std::move(holder).status(); \
  target = *std::move(holder)

#define OARLOCK_CONCAT(a, b) OARLOCK_CONCAT_(a, b)
#define OARLOCK_CONCAT_(a, b) a##b
