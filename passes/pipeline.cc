#include "passes/pipeline.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "support/text.h"

namespace oarlock {
namespace {

// By Goal.
constexpr std::string_view kGoalNames[] = {"training", "unstated", "inference", "run"};

// Splits at each separator outside braces and quotes, and trims the pieces.
absl::StatusOr<std::vector<std::string_view>> Split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  int depth = 0;
  bool quoted = false;
  size_t start = 0;
  for (size_t i = 0; i <= text.size() && depth >= 0; ++i) {
    if (i == text.size() || (text[i] == separator && depth == 0 && !quoted)) {
      const std::string_view piece = absl::StripAsciiWhitespace(text.substr(start, i - start));
      if (!piece.empty()) pieces.push_back(piece);
      start = i + 1;
    } else if (text[i] == '"') {
      quoted = !quoted;
    } else if (!quoted) {
      depth += (text[i] == '{') - (text[i] == '}');
    }
  }
  OARLOCK_REQUIRE(depth == 0 && !quoted, "the braces or quotes do not match in ", text);
  return pieces;
}

std::string Unquote(std::string_view text) {
  const bool quoted = text.size() >= 2 && text.front() == '"' && text.back() == '"';
  return std::string(quoted ? text.substr(1, text.size() - 2) : text);
}

absl::StatusOr<AttrValue> ParseValue(const PassOption& option, std::string_view text) {
  using enum AttrKind;
  const AttrKind kind = option.fallback.kind;
  std::vector<std::string_view> items = {text};
  if (IsList(kind)) {
    OARLOCK_ASSIGN_OR_RETURN(items, Split(text, ','));
  }
  AttrValue value(kind);
  for (std::string_view item : items) {
    if (kind == kString || kind == kStrings) {
      value.strings.push_back(Unquote(item));
    } else if (kind == kBool || kind == kBools) {
      bool flag = true;
      OARLOCK_REQUIRE(item.empty() || absl::SimpleAtob(item, &flag), option.name,
                      " takes true or false, not ", item);
      value.ints.push_back(flag);
    } else if (kind == kInt || kind == kInts || kind == kLong || kind == kLongs) {
      OARLOCK_REQUIRE(absl::SimpleAtoi(item, &value.ints.emplace_back()), option.name,
                      " takes integers, not \"", item, "\"");
    } else {
      OARLOCK_REQUIRE(absl::SimpleAtod(item, &value.floats.emplace_back()), option.name,
                      " takes numbers, not \"", item, "\"");
    }
  }
  return value;
}

absl::Status ParseOption(std::string_view text, PipelineStep& step) {
  OARLOCK_ASSIGN_OR_RETURN(const std::vector<std::string_view> parts, Split(text, '='));
  OARLOCK_REQUIRE(parts.size() == 1 || parts.size() == 2,
                  "expected NAME=VALUE, with \";\" between options, not ", text);
  const std::string_view name = parts[0];
  const std::string_view value = parts.size() == 2 ? parts[1] : "";
  if (name == "for") {
    const auto* goal = std::ranges::find(kGoalNames, value);
    OARLOCK_REQUIRE(goal != std::end(kGoalNames), "for takes training, inference or run, not \"",
                    value, "\"");
    step.goal = static_cast<Goal>(goal - kGoalNames);
    return absl::OkStatus();
  }
  OARLOCK_REQUIRE(!FindAttr(step.options, Unquote(name)), name, " is given twice");
  std::vector<std::string_view> names;
  for (const PassOption& option : step.pass->options) {
    names.push_back(option.name.str());
    if (option.name != name) continue;
    OARLOCK_ASSIGN_OR_RETURN(AttrValue parsed, ParseValue(option, value));
    step.options.push_back({name, std::move(parsed)});
    return absl::OkStatus();
  }
  OARLOCK_REQUIRE(step.pass->pairs, "there is no option ", name, SuggestNearest(name, names));
  step.options.push_back({Unquote(name), Unquote(value)});
  return absl::OkStatus();
}

absl::Status UnknownPass(std::string_view name) {
  OARLOCK_REQUIRE(name.find_first_of(" ;(=") == name.npos, "cannot read \"", name,
                  "\"; put commas between passes and braces around options: dce,prune{outputs=y}");
  std::vector<std::string_view> names;
  for (const Pass* pass : AllPasses()) names.push_back(pass->name.str());
  for (const NamedPipeline& pipeline : NamedPipelines()) names.push_back(pipeline.name);
  const std::string suggestion = SuggestNearest(name, names);
  return Invalid("unknown pass ", name,
                 suggestion.empty() ? "; `oarlock passes` lists them" : suggestion);
}

// "-cse" takes every cse out of the steps before it.
absl::Status LeaveOut(std::string_view name, Pipeline& pipeline) {
  OARLOCK_REQUIRE(name.find('{') == name.npos, "-", name, ": a pass is left out by its name alone");
  OARLOCK_REQUIRE(std::ranges::count(NamedPipelines(), name, &NamedPipeline::name) == 0, "-", name,
                  ": only a pass can be left out, and this is a pipeline");
  if (!FindPass(name)) return UnknownPass(name);
  OARLOCK_REQUIRE(
      std::erase_if(pipeline, [&](const PipelineStep& step) { return step.pass->name == name; }) >
          0,
      "-", name, ": no step before it is ", name,
      "; name the pipeline first, as in inference,-cse");
  return absl::OkStatus();
}

// The outermost named pipeline gives the goal.
absl::Status AppendStep(std::string_view text, std::optional<Goal> goal, Pipeline& pipeline) {
  if (absl::ConsumePrefix(&text, "-")) return LeaveOut(absl::StripAsciiWhitespace(text), pipeline);
  const size_t brace = text.find('{');
  const std::string_view name = absl::StripAsciiWhitespace(text.substr(0, brace));
  const auto named = std::ranges::find(NamedPipelines(), name, &NamedPipeline::name);
  if (named != NamedPipelines().end()) {
    OARLOCK_REQUIRE(brace == text.npos, "the pipeline ", name, " takes no options");
    for (std::string_view step : named->steps)
      OARLOCK_RETURN_IF_ERROR(AppendStep(step, goal.value_or(named->goal), pipeline));
    return absl::OkStatus();
  }
  if (!FindPass(name)) return UnknownPass(name);
  std::vector<std::string_view> options;
  if (brace != text.npos) {
    OARLOCK_REQUIRE(text.back() == '}', "expected \",\" after the options of ", name);
    OARLOCK_ASSIGN_OR_RETURN(options, Split(text.substr(brace + 1, text.size() - brace - 2), ';'));
  }
  std::vector<std::string_view> keys;
  for (std::string_view option : options)
    keys.push_back(absl::StripAsciiWhitespace(option.substr(0, option.find('='))));
  const Pass* pass = FindPass(name, keys);
  PipelineStep& step = pipeline.emplace_back(pass, AttrList(), goal.value_or(pass->goal));
  for (std::string_view option : options) {
    if (const absl::Status status = ParseOption(option, step); !status.ok())
      return InContext(status, name);
  }
  for (const PassOption& option : pass->options) {
    if (!FindAttr(step.options, option.name.str()))
      step.options.push_back({option.name, option.fallback});
  }
  const std::string inherited = absl::StrCat("for=", kGoalNames[static_cast<int>(step.goal)]);
  if (goal && step.goal != pass->goal) options.push_back(inherited);
  step.text = options.empty() ? std::string(name)
                              : absl::StrCat(name, "{", absl::StrJoin(options, ";"), "}");
  return absl::OkStatus();
}

}  // namespace

std::optional<double> PipelineStep::MaxError() const {
  if (pass->max_error_option == Symbol()) return pass->max_error;
  return AttrReader(options, nullptr).Float(pass->max_error_option.str());
}

absl::StatusOr<Pipeline> ParsePipeline(std::string_view text) {
  OARLOCK_ASSIGN_OR_RETURN(const std::vector<std::string_view> steps, Split(text, ','));
  Pipeline pipeline;
  for (std::string_view step : steps)
    OARLOCK_RETURN_IF_ERROR(AppendStep(step, std::nullopt, pipeline));
  return pipeline;
}

}  // namespace oarlock
