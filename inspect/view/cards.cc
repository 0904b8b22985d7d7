#include "inspect/view/cards.h"

#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "ir/program.h"
#include "ir/regions.h"
#include "ir/schema.h"
#include "llvm/ADT/SetVector.h"
#include "support/text.h"
#include "support/utf8.h"

namespace oarlock::view {
namespace {

constexpr size_t kMostResults = 3;
constexpr size_t kMostWeights = 4;

Card::Line ValueLine(const Value& value) {
  return {value.stop_gradient() ? "stopped" : "value", Label(value.name()),
          Label(value.type().ToString())};
}

void AppendSome(std::vector<Card::Line>& lines, std::vector<Card::Line> more, size_t most,
                std::string_view noun) {
  if (more.size() > most) {
    const int64_t rest = std::ssize(more) - (most - 1);
    more.resize(most - 1);
    more.push_back({"note", absl::StrCat("and ", Count(rest, absl::StrCat("more ", noun)))});
  }
  lines.insert(lines.end(), more.begin(), more.end());
}

using Weights = llvm::SmallSetVector<const Variable*, 4>;

void CollectWeights(const Op& op, Weights& weights) {
  if (!op.regions().empty() || op.Is(kYield)) return;
  for (const Use& use : op.operands()) {
    if (use.get() && use.get()->home()->persistable()) weights.insert(use.get()->home());
  }
  for (const Value& result : op.results()) {
    if (result.home() && result.home()->persistable()) weights.insert(result.home());
  }
}

std::string Rounded(int64_t count) {
  const auto real = static_cast<double>(count);
  return count >= 1'000'000 ? absl::StrFormat("%.1fM", real / 1e6)
         : count >= 1000    ? absl::StrFormat("%.1fk", real / 1e3)
                            : absl::StrCat(count);
}

}  // namespace

std::string Label(std::string_view name, size_t most) {
  std::string text = Utf8(name);
  if (std::ranges::any_of(text, absl::ascii_iscntrl)) text = absl::Utf8SafeCEscape(text);
  std::vector<size_t> starts;
  for (size_t i = 0; i < text.size(); ++i) {
    if ((text[i] & 0xc0) != 0x80) starts.push_back(i);
  }
  if (starts.size() <= most) return text;
  return absl::StrCat(text.substr(0, starts[most / 2 - 1]), "…",
                      text.substr(starts[starts.size() - most / 2]));
}

std::string_view FamilyOf(const Op& op) {
  const Schema* schema = op.schema();
  if (op.Is("feed") || op.Is("fetch")) return "io";
  if (!schema) return "unknown";
  if (op.Is(kYield) || HasTrait(op, Trait::kLoop) || HasTrait(op, Trait::kBranch)) return "control";
  // A gradient looks like its op.
  if (const Schema* forward = FindSchema(ForwardType(op))) schema = forward;
  if (schema->role == Role::kOptimizer) return "update";
  if (schema->HasTrait(Trait::kMatrixProduct) ||
      std::ranges::count(schema->inputs, SlotRole::kFilter, &SlotSchema::role) > 0)
    return "product";
  if (schema->view || schema->parts || schema->type == "transpose2" ||
      HasTrait(op, Trait::kForwards))
    return "movement";
  if (op.operands().empty()) return "constant";
  return schema->in_place.empty() ? "other" : "pointwise";
}

std::string_view WeightStyle(const Variable& variable) {
  if (!variable.persistable()) return "";
  return !variable.is_parameter() ? "state" : variable.stop_gradient() ? "frozen" : "parameter";
}

Card::Line WeightLine(const Variable& variable) {
  return {WeightStyle(variable), Label(variable.name()), Label(variable.type().ToString())};
}

Card ResultsCard(const Op& op) {
  std::vector<Card::Line> lines;
  for (const Value& result : op.results()) {
    const SlotSchema* slot = op.SlotOf(result).schema;
    if (result.home() && !result.home()->persistable() && !(slot && slot->auxiliary))
      lines.push_back(ValueLine(result));
  }
  Card card{FamilyOf(op), Label(op.type().str(), 44)};
  AppendSome(card.lines, std::move(lines), kMostResults, "result");
  return card;
}

Card NodeCard(const Outline& outline, int node) {
  const Op* op = outline.nodes[node].op;
  if (!op) return {"io", "input", "", {ValueLine(*outline.nodes[node].input)}, node};
  const Op* owner = op->Is(kYield) ? op->block().owner() : nullptr;
  Card card = ResultsCard(owner ? *owner : *op);
  card.node = node;
  if (owner) {
    card.title = Label(absl::StrCat("end of ", owner->type()));
    return card;
  }
  card.aside = absl::StrCat(outline.name.Position(*op));
  if (!op->regions().empty()) card.lines.clear();
  if (const Value* fetched = op->Is("fetch") ? op->Input("X") : nullptr)
    card.lines.push_back(ValueLine(*fetched));
  const Op* end = &outline.graph.top().yield();
  for (const Value& result : op->results()) {
    for (const Use& use : result.uses()) {
      if (&use.user() == end && end->SlotOf(use).name == kOutputsSlot) card.aside += " · output";
    }
    if (card.aside.ends_with("output")) break;
  }
  Weights weights;
  CollectWeights(*op, weights);
  std::vector<Card::Line> lines;
  for (const Variable* weight : weights) lines.push_back(WeightLine(*weight));
  std::ranges::stable_partition(lines,
                                [](const Card::Line& line) { return line.style != "state"; });
  AppendSome(card.lines, std::move(lines), card.style == "update" ? 2 : kMostWeights,
             "persistable");
  return card;
}

Card GroupCard(const Outline& outline, const Group& group) {
  constexpr std::string_view kPhases[] = {"forward", "backward", "updates"};
  const Phase phase = outline.nodes[group.begin].phase;
  std::map<std::string_view, std::pair<int, int>> types;  // How telling, and how many.
  Weights weights;
  int64_t ops = 0;
  for (const Outline::Node& node : std::span(outline.nodes).subspan(group.begin, group.size())) {
    if (!node.op || node.op->Is(kYield)) continue;
    ++ops;
    CollectWeights(*node.op, weights);
    const std::string_view family = FamilyOf(*node.op);
    auto& [rank, count] = types[node.op->type().str()];
    rank = !node.op->regions().empty() || family == "unknown" ? 3
           : family == "product" || family == "update"
               ? 2
               : family != "movement" && family != "constant";
    ++count;
  }
  std::vector<std::pair<std::string_view, std::pair<int, int>>> sorted(types.begin(), types.end());
  std::ranges::stable_sort(sorted, std::greater(), [](const auto& entry) { return entry.second; });
  std::string summary;
  for (const auto& [type, worth] : sorted) {
    if (!summary.empty() && summary.size() + type.size() > 32) {
      summary += ", …";
      break;
    }
    absl::StrAppend(&summary, summary.empty() ? "" : ", ", worth.second, " ", Label(type));
  }
  Card card{kPhases[static_cast<int>(phase)],
            absl::StrCat(phase == Phase::kBackward ? "backward, " : "", group.title),
            Count(ops, "op"),
            {{"note", summary}}};
  for (const std::string_view style : {"parameter", "frozen", "state"}) {
    int64_t count = 0;
    int64_t elements = 0;
    for (const Variable* weight : weights) {
      if (WeightStyle(*weight) != style) continue;
      ++count;
      elements += std::max<int64_t>(weight->type().size(), 0);
    }
    const std::string_view noun = style == "state"    ? "persistable"
                                  : style == "frozen" ? "frozen weight"
                                                      : style;
    if (count > 0) card.lines.push_back({style, Count(count, noun), Rounded(elements)});
  }
  return card;
}

}  // namespace oarlock::view
