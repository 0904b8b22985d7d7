// Stored programs may hold `fused_elementwise`, which no pass makes any more. Its body turns the
// attribute `steps` back into the ops that were fused:
//
//   ["add(A, B@1)", "hard_sigmoid(%0, 0.2, 0.5)", "mul(%0, %1)"]
//
// A letter is an input slot, which is broadcast from the axis after `@`, or else as in NumPy. `%0`
// is the result of the first step, and the last step gives Out. All are computed in f32.
#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "ops/prim/prim.h"

namespace oarlock {
namespace {

constexpr std::string_view kSlots[] = {"A", "B", "C", "D", "E", "F", "G", "H"};

// The attributes that follow the tensors, in a step and in that of its gradient.
constexpr std::string_view kAttributes =
    "brelu:t_min:t_max celu:alpha elu:alpha hard_shrink:threshold hard_sigmoid:slope:offset "
    "logit:eps mish:threshold selu:scale:alpha soft_relu:threshold softplus:beta:threshold "
    "softshrink:lambda stanh:scale_a:scale_b thresholded_relu:threshold";

// Steps in which a tensor may stand for an attribute, or that no one op computes.
constexpr std::tuple<std::string_view, size_t, Term (*)(const Terms&)> kSpelledOut[] = {
    {"scale", 3, [](const Terms& x) { return x[0] * x[1] + x[2]; }},
    {"scale_after_bias", 3, [](const Terms& x) { return (x[0] + x[2]) * x[1]; }},
    {"clip", 3, [](const Terms& x) { return Clamp(x[0], x[1], x[2]); }},
    {"clip_grad", 4, [](const Terms& x) { return Select((x[1] > x[2]) & (x[1] < x[3]), x[0], 0); }},
    {"pow_grad", 3,
     [](const Terms& x) { return Select(x[2] == 0, 0, x[0] * x[2] * Pow(x[1], x[2] - 1)); }},
    {"leaky_relu", 2, [](const Terms& x) { return Select(x[0] > 0, x[0], x[0] * x[1]); }},
    {"leaky_relu_grad", 3,
     [](const Terms& x) { return x[0] * Select(x[1] < 0, x[2], Convert(x[1] >= 0, DType::kF32)); }},
    {"where", 3, [](const Terms& x) { return Select(x[0] != 0, x[1], x[2]); }},
    {"zero", 1, [](const Terms& x) { return FullLike(x[0], 0); }},
};

Term Argument(const BodyContext& op, std::string_view word, const Terms& steps, int rank) {
  if (float number = 0; absl::SimpleAtof(word, &number)) return Full(op, number, DType::kF32);
  const std::pair<std::string_view, std::string_view> parts = absl::StrSplit(word, '@');
  int index = -1;
  if (word.starts_with('%') && absl::SimpleAtoi(word.substr(1), &index) && index >= 0 &&
      index < std::ssize(steps))
    return steps[index];
  Require(std::ranges::count(kSlots, parts.first) && op.Has(parts.first) &&
              (parts.second.empty() || absl::SimpleAtoi(parts.second, &index)),
          "'", word, "' is no operand, earlier step or number");
  const Term x = Convert(op.In(parts.first), DType::kF32);
  if (index == -1 || x.rank() == rank) return x;
  Require(index >= 0 && index <= rank, "'", word, "' names no axis");
  Shape shape = ShapeOf(x);
  shape.resize(rank - index, 1);  // Trailing ones may stick out.
  return Reshape(x, shape);
}

Term Step(const BodyContext& op, std::string_view formula,
          const std::vector<std::string_view>& words, Terms x) {
  for (const auto& [name, arity, spell] : kSpelledOut) {
    if (name == formula && arity == x.size()) return spell(x);
  }
  std::string type = absl::StrReplaceAll(formula, {{"gelu_tanh", "gelu"}});
  AttrList attrs;
  if (type != formula) attrs.push_back({"approximate", true});
  for (std::string_view row : absl::StrSplit(kAttributes, ' ')) {
    std::vector<std::string_view> names = absl::StrSplit(row, ':');
    if (names[0] != absl::StripSuffix(type, "_grad")) continue;
    for (float number = 0; names.size() > 1; names.pop_back(), x.pop_back()) {
      Require(x.size() > 1 && absl::SimpleAtof(words[x.size() - 1], &number), formula,
              " needs a number for ", names.back());
      attrs.push_back({names.back(), number});
    }
  }
  if (x.size() == 2 && FindSchema("elementwise_" + type) && !type.ends_with("_grad"))
    type = "elementwise_" + type;
  const Schema* schema = FindSchema(type);
  Require(schema && !schema->in_place.empty() && schema->effect == Effect::kNone,
          "there is no formula ", formula);
  if (!type.ends_with("_grad")) return op.Call(type, x, attrs);
  Require(x.size() > 1, formula, " takes more than one argument");
  NamedTerms operands = {{"Out@GRAD", {x[0]}}};
  if (schema->FindInput("X")) operands.push_back({"X", {x[1]}});
  if (schema->FindInput("Out")) operands.push_back({"Out", {x.back()}});
  return op.emitter().Emit(type, operands, attrs).main();
}

void StepsAsOps(BodyContext& op) {
  int rank = 0;
  for (std::string_view slot : kSlots) rank = std::max(rank, op.Input(slot).rank());
  Terms steps;
  for (const std::string& text : op.Strings("steps")) {
    std::vector<std::string_view> words =
        absl::StrSplit(text, absl::ByAnyChar("(), "), absl::SkipEmpty());
    Require(words.size() > 1, "the step '", text, "' is not of the form formula(arguments)");
    const std::string_view formula = words[0];
    words.erase(words.begin());
    Terms arguments;
    for (std::string_view word : words) arguments.push_back(Argument(op, word, steps, rank));
    steps.push_back(Convert(Step(op, formula, words, arguments), DType::kF32));
  }
  Require(!steps.empty(), "there are no steps");
  op.Set("Out", steps.back());
}

}  // namespace

OARLOCK_SCHEMAS {
  Schema& schema = Define("fused_elementwise")
                       .In("A B? C? D? E? F? G? H?")
                       .Out("Out")
                       .RequiredAttr("steps", AttrKind::kStrings)
                       .Body(StepsAsOps)
                       .Is(Trait::kRoundsAsStored)
                       .Is(Trait::kOarlockOnly);
  for (std::string_view slot : kSlots) schema.InPlace(slot, "Out");
}

}  // namespace oarlock
