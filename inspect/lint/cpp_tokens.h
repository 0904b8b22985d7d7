// The tokens of a fragment of C++ or CUDA.
#pragma once

#include <string>
#include <vector>

#include "inspect/lint/unified_diff.h"

namespace oarlock {

struct CppToken {
  std::string text;  // A literal is a lone quotation mark; a directive ends with a `;`.
  size_t line;       // Among the hunk's lines.

  bool IsWord() const;
};

// Comments are left out. A hunk may begin inside a comment or a raw string: that is known from an
// end without a beginning, or from a margin of stars.
std::vector<CppToken> TokenizeCpp(const Hunk& hunk);

}  // namespace oarlock
