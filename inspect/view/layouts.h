// Places the sheets of a page. Graphviz sees only the sizes of cards, never a name, so sheets of
// one shape, such as the layers of a model, share a layout.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "inspect/view/sheet.h"
#include "llvm/Support/JSON.h"
#include "support/status.h"

namespace oarlock::view {

class Layouts {
 public:
  // Writes the attributes of the sheet. `inner` gives the sheet that each card opens, or -1.
  void WriteSheet(llvm::json::OStream& json, const Sheet& sheet, std::span<const int> inner = {});
  // Runs Graphviz once for all sheets so far, and writes the elements of an array.
  absl::Status WriteLayouts(llvm::json::OStream& json) const;

 private:
  std::map<std::string, int> numbers_;  // By DOT text.
  std::string input_;
};

}  // namespace oarlock::view
