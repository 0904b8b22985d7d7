// JSON reports, and the JSON files that every later release has to read.
#pragma once

#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "llvm/Support/JSON.h"
#include "support/status.h"

namespace oarlock {

// One indented object, whose attributes `write` gives, and a line end.
std::string JsonObjectText(absl::FunctionRef<void(llvm::json::OStream&)> write);

// A file starts with the keys `format` and `version`.
struct JsonFormat {
  const char* name;
  int64_t version;
};
std::string JsonFileText(JsonFormat format, absl::FunctionRef<void(llvm::json::OStream&)> write);

// Errors name the path.
absl::StatusOr<llvm::json::Value> ReadJsonFile(const std::string& path);
// Gives an object. Refuses another format, and a newer version.
absl::StatusOr<llvm::json::Value> ReadJsonFile(const std::string& path, JsonFormat format);

}  // namespace oarlock
