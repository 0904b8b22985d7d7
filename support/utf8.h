#pragma once

#include <string>
#include <string_view>

#include "llvm/Support/JSON.h"

namespace oarlock {

// Names and patches need not be UTF-8, but JSON must.
inline std::string Utf8(std::string_view text) {
  return llvm::json::isUTF8(text) ? std::string(text) : llvm::json::fixUTF8(text);
}

}  // namespace oarlock
