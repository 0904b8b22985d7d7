// What commands print. Reports go to standard output, and notes to standard error.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"

namespace llvm::json {
class OStream;
}  // namespace llvm::json

namespace oarlock {

void PrintText(std::string_view text);

template <typename... Parts>
void Print(const Parts&... parts) {
  PrintText(absl::StrCat(parts...));
}

// Prints one JSON object, whose attributes `write` gives.
void PrintJson(absl::FunctionRef<void(llvm::json::OStream&)> write);

// Aligns the columns. `alignment` has an 'l' or an 'r' for each; further ones go left.
void PrintTable(const std::vector<std::vector<std::string>>& rows, std::string_view indent = "",
                std::string_view alignment = "");
std::string FormatTable(const std::vector<std::vector<std::string>>& rows, std::string_view indent,
                        std::string_view alignment);

// "oarlock: note: ...", or a message of another kind.
void Note(std::string_view message, std::string_view kind = "note: ");

}  // namespace oarlock
