// What commands print. Reports go to standard output, and notes to standard error.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "driver/format.h"

namespace oarlock {

void PrintText(std::string_view text);

template <typename... Parts>
void Print(const Parts&... parts) {
  PrintText(absl::StrCat(parts...));
}

inline void PrintJson(absl::FunctionRef<void(llvm::json::OStream&)> write) {
  PrintText(FormatJson(write));
}

inline void PrintTable(const std::vector<std::vector<std::string>>& rows,
                       std::string_view indent = "", std::string_view alignment = "") {
  PrintText(FormatTable(rows, indent, alignment));
}

// "oarlock: note: ...", or a message of another kind.
void Note(std::string_view message, std::string_view kind = "note: ");

}  // namespace oarlock
