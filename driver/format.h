// The forms that reports take.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "llvm/Support/JSON.h"

namespace oarlock {

// With control characters escaped, since a model's names must not steer the terminal.
std::string Plain(std::string_view text);

// One object, whose attributes `write` gives.
std::string FormatJson(absl::FunctionRef<void(llvm::json::OStream&)> write);

// An array with an object for each item.
template <typename Range, typename Write>
void WriteObjects(llvm::json::OStream& json, llvm::StringRef key, const Range& items, Write write) {
  json.attributeArray(key, [&] {
    for (const auto& item : items) json.object([&] { write(item); });
  });
}

// Aligns the columns. `alignment` has an 'l' or an 'r' for each; further ones go left.
std::string FormatTable(const std::vector<std::vector<std::string>>& rows,
                        std::string_view indent = "", std::string_view alignment = "");

}  // namespace oarlock
