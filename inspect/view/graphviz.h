// Graphviz, which does all layout.
#pragma once

#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "inspect/view/sheet.h"
#include "support/status.h"

namespace oarlock::view {

// Gives the attributes of each element, without brackets.
struct DotStyle {
  std::string_view header;
  absl::FunctionRef<std::string(const Card&)> card;
  absl::FunctionRef<std::string(const Arrow&)> arrow;
  absl::FunctionRef<std::string(const Frame&)> frame;
};

// Card i is the node `ni`. An arrow that goes upwards is written from its head to its tail.
std::string WriteDot(const Sheet& sheet, const DotStyle& style);

// Runs `dot -T<format>` on one graph or several.
absl::StatusOr<std::string> RunDot(std::string_view input, std::string_view format);

}  // namespace oarlock::view
