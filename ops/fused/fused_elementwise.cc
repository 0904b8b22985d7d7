#include "ops/fused/fused_elementwise.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "ops/paddle/elementwise.h"

namespace oarlock::elementwise {
namespace {

void AppendArgument(std::string* text, const FusedArgument& argument) {
  if (!argument.slot.empty()) {
    absl::StrAppend(text, argument.slot);
    if (argument.axis != -1) absl::StrAppend(text, "@", argument.axis);
  } else if (argument.step >= 0) {
    absl::StrAppend(text, "%", argument.step);
  } else {
    std::array<char, 32> digits;
    text->append(digits.data(), std::to_chars(digits.begin(), digits.end(), argument.constant).ptr);
  }
}

std::optional<FusedArgument> ParseArgument(const OpView& op, std::string_view text, int steps) {
  FusedArgument argument;
  bool valid = false;
  if (absl::ConsumePrefix(&text, "%")) {
    valid = absl::SimpleAtoi(text, &argument.step) && argument.step >= 0 && argument.step < steps;
  } else if (!text.empty() && kFusedSlots.find(text[0]) != std::string_view::npos) {
    argument.slot = kFusedSlots.substr(kFusedSlots.find(text[0]), 1);
    text.remove_prefix(1);
    valid = op.Has(argument.slot) && (text.empty() || (absl::ConsumePrefix(&text, "@") &&
                                                       absl::SimpleAtoi(text, &argument.axis)));
  } else {
    valid = absl::SimpleAtof(text, &argument.constant);
  }
  return valid ? std::optional(argument) : std::nullopt;
}

absl::Status InferFused(ShapeContext& op) {
  OARLOCK_ASSIGN_OR_RETURN(const std::vector<FusedStep> steps, StepsOf(op));
  int rank = 0;
  for (size_t i = 0; i < kFusedSlots.size(); ++i)
    rank = std::max(rank, op.Input(kFusedSlots.substr(i, 1)).rank());
  Dims dims(rank, 1);
  for (const FusedStep& step : steps) {
    for (const FusedArgument& argument : step.arguments) {
      if (argument.slot.empty()) continue;
      OARLOCK_ASSIGN_OR_RETURN(const Dims own,
                               AlignDims(op.Input(argument.slot).dims(), argument.axis, rank));
      OARLOCK_ASSIGN_OR_RETURN(dims, Broadcast(dims, own));
    }
  }
  op.Set("Out", Type(DType::kF32, dims));
  return absl::OkStatus();
}

}  // namespace

std::string FormatStep(const FusedStep& step) {
  return absl::StrCat(step.formula, "(", absl::StrJoin(step.arguments, ", ", AppendArgument), ")");
}

absl::StatusOr<std::vector<FusedStep>> StepsOf(const OpView& op) {
  std::vector<FusedStep> steps;
  for (const std::string& text : op.Strings("steps")) {
    const size_t open = text.find('(');
    OARLOCK_REQUIRE(open != std::string::npos && text.ends_with(')'), "the step '", text,
                    "' is not of the form formula(arguments)");
    FusedStep step{text.substr(0, open)};
    const std::string_view list = std::string_view(text).substr(open + 1, text.size() - open - 2);
    for (std::string_view word : absl::StrSplit(list, ',')) {
      word = absl::StripAsciiWhitespace(word);
      const auto argument = ParseArgument(op, word, static_cast<int>(steps.size()));
      OARLOCK_REQUIRE(argument, "in the step '", text, "', '", word,
                      "' is no operand, earlier step or number");
      step.arguments.push_back(*argument);
    }
    steps.push_back(std::move(step));
  }
  OARLOCK_REQUIRE(!steps.empty(), "there are no steps");
  return steps;
}

OARLOCK_SCHEMAS {
  Schema& schema = Define("fused_elementwise")
                       .Out("Out")
                       .RequiredAttr("steps", AttrKind::kStrings)
                       .Infer(InferFused)
                       .Is(Trait::kOarlockOnly);
  for (size_t i = 0; i < kFusedSlots.size(); ++i) {
    const std::string_view slot = kFusedSlots.substr(i, 1);
    schema.In(absl::StrCat(slot, i == 0 ? "" : "?")).InPlace(slot, "Out");
  }
}

}  // namespace oarlock::elementwise
