#include "passes/memory/report.h"

#include <algorithm>
#include <numeric>

#include "support/text.h"

namespace oarlock {
namespace {

const Sharing* SharingOf(const Value& value) {
  if (!value.op()) return nullptr;
  for (const Sharing& sharing : value.op()->sharing()) {
    if (sharing.result == value.index() && sharing.kind != Sharing::kPart) return &sharing;
  }
  return nullptr;
}

const Op* ConcatHolding(const Value& value) {
  for (const Use& use : value.uses()) {
    for (const Sharing& sharing : use.user().sharing()) {
      if (sharing.kind == Sharing::kPart && sharing.operand == use.index()) return &use.user();
    }
  }
  return nullptr;
}

std::string DescribePlace(const Value& value, const Plan& plan, const OpNamer& name) {
  const Location location = plan[value];
  if (location.pooled()) {
    return value.type().IsStatic()
               ? "it comes from the pool, since it may be undefined or a region keeps it"
               : "it comes from the pool, since its size depends on data";
  }
  if (!location.fixed()) return "it has no bytes";
  const PlannedBuffer& buffer = plan.buffers[location.buffer];
  switch (buffer.space) {
    case PlannedBuffer::kInput:
      return "it lies in the caller's memory";
    case PlannedBuffer::kConstant:
      return "it lies in a weight, which is only read";
    case PlannedBuffer::kState:
      return "it lies in the state, which is updated in place";
    case PlannedBuffer::kArena:
      break;
  }
  return absl::StrCat("it lies at offset ", buffer.offset + location.offset, " of the arena",
                      buffer.on_device ? " on the device" : "", ", in a buffer of ",
                      FormatBytes(buffer.size), " that is in use from ",
                      name(*plan.steps[buffer.begin]), " to ", name(*plan.steps[buffer.end - 1]));
}

std::string DescribeSharing(const Value& value, std::span<const Refusal> refusals,
                            const OpNamer& name) {
  if (const Sharing* sharing = SharingOf(value)) {
    const std::string_view operand = value.op()->operands()[sharing->operand].get()->name();
    if (sharing->kind == Sharing::kAppend)
      return absl::StrCat("it is appended in place, to ", operand);
    if (sharing->kind == Sharing::kInPlace)
      return absl::StrCat("it is computed in place, over ", operand);
    return absl::StrCat("it is a view of ", operand,
                        sharing->offset == 0 ? "" : absl::StrCat(", from byte ", sharing->offset));
  }
  if (const Op* concat = ConcatHolding(value))
    return absl::StrCat("it is computed inside the result of ", name(*concat));
  for (const Refusal& refusal : refusals) {
    if (refusal.result == &value && refusal.wanted != Sharing::kPart) return Explain(refusal, name);
  }
  if (!value.op() || value.op()->Is("feed")) return "no op computes it";
  return absl::StrCat(name(*value.op()),
                      " is not in place: its kernel cannot write this result over an operand");
}

}  // namespace

Peak FindPeak(const Plan& plan) {
  std::vector<int64_t> change(plan.steps.size() + 1);
  for (const PlannedBuffer& buffer : plan.buffers) {
    if (buffer.space != PlannedBuffer::kArena) continue;
    const auto padded =
        static_cast<int64_t>((buffer.size + kAlignment - 1) / kAlignment * kAlignment);
    change[buffer.begin] += padded;
    change[buffer.end] -= padded;
  }
  std::partial_sum(change.begin(), change.end(), change.begin());
  const auto step = static_cast<size_t>(std::ranges::max_element(change) - change.begin());
  if (change[step] == 0) return {};

  std::vector<const Value*> latest(plan.buffers.size());
  for (const Op* op : std::span(plan.steps).first(step + 1)) {
    for (const Value& result : op->results()) {
      if (plan[result].fixed()) latest[plan[result].buffer] = &result;
    }
  }
  Peak peak{plan.steps[step]};
  for (size_t i = 0; i < plan.buffers.size(); ++i) {
    const PlannedBuffer& buffer = plan.buffers[i];
    if (buffer.space != PlannedBuffer::kArena || buffer.begin > step || buffer.end <= step)
      continue;
    peak.occupants.push_back({buffer.size, latest[i] ? latest[i] : buffer.first});
  }
  std::ranges::stable_sort(peak.occupants, std::greater(), &Peak::Occupant::bytes);
  return peak;
}

SharingCounts CountSharing(const Plan& plan) {
  SharingCounts counts;
  for (const Op* op : plan.steps) {
    for (const Sharing& sharing : op->sharing())
      ++(sharing.kind == Sharing::kPart   ? counts.parts
         : sharing.kind == Sharing::kView ? counts.views
                                          : counts.in_place);
    for (const Value& result : op->results())
      counts.pooled +=
          plan[result].pooled() && result.type() && result.type().kind() != TypeKind::kScopes;
  }
  return counts;
}

std::vector<const Value*> ValuesNamed(const Graph& graph, std::string_view name) {
  std::vector<const Value*> values;
  for (const Value* argument : graph.top().arguments()) {
    if (argument->name() == name) values.push_back(argument);
  }
  Walk(graph.top(), [&](const Op& op) {
    for (const Value& result : op.results()) {
      if (result.name() == name && op.Writes(result) && !op.Is(kUndef)) values.push_back(&result);
    }
  });
  return values;
}

bool SharesMemory(const Value& value) { return SharingOf(value) || ConcatHolding(value); }

Explanation Explain(const Value& value, const Plan& plan, std::span<const Refusal> refusals,
                    const OpNamer& name) {
  const std::string size =
      value.type().IsStatic() ? absl::StrCat(" (", FormatBytes(value.type().byte_size()), ")") : "";
  const std::string source = value.op() ? absl::StrCat("from ", name(*value.op()))
                             : value.kind() == ValueKind::kState ? "a persistable"
                                                                 : "an input";
  Explanation explanation{absl::StrCat(value.name(), " : ", value.type(), size, ", ", source),
                          DescribeSharing(value, refusals, name), DescribePlace(value, plan, name)};

  std::vector<const Use*> uses;
  for (const Use& use : value.uses()) uses.push_back(&use);
  std::ranges::sort(uses, {}, [&](const Use* use) {
    return std::pair(name.Position(use->user()), use->index());
  });
  for (const Use* use : uses) {
    for (const Sharing& sharing : use->user().sharing()) {
      if (sharing.operand != use->index() || sharing.kind == Sharing::kPart) continue;
      explanation.afterwards.push_back(absl::StrCat(name(use->user()),
                                                    sharing.kind == Sharing::kView ? " views it as "
                                                    : sharing.kind == Sharing::kAppend
                                                        ? " extends it to "
                                                        : " overwrites it with ",
                                                    use->user().results()[sharing.result].name()));
    }
  }
  for (const Refusal& refusal : refusals) {
    if (refusal.operand == &value) explanation.afterwards.push_back(Explain(refusal, name));
  }
  const auto last = std::ranges::find_if(uses.rbegin(), uses.rend(), &Use::ReadsData);
  explanation.afterwards.push_back(
      last == uses.rend() ? "nothing reads its data"
                          : absl::StrCat("its last reader is ", name((*last)->user())));
  return explanation;
}

}  // namespace oarlock
