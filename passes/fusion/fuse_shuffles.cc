// split(shuffle_channels(concat(a, b))) -> shuffle_channels(a, b), where all parts are equally
// wide.
#include <algorithm>

#include "passes/pass.h"

namespace oarlock::tuning {
namespace {

Pattern AlongChannels(std::string_view type, std::vector<Pattern> operands) {
  return m::Op(type, std::move(operands)).Attr("axis", 3).AnyAttrs().Rank(4);
}

Rule AbsorbConcat() {
  const Pattern a = m::Any().Rank(4);
  const Pattern b = m::Any().Rank(4);
  return {"absorb-concat", m::Op("shuffle_channels", {AlongChannels("concat", {a, b})}).AnyAttrs(),
          [=](const Match& match, Rewriter& rewriter) {
            if (match.root().results().size() != 1) return false;
            if (!rewriter.RequireEqual(match[a].type().dim(3), match[b].type().dim(3)))
              return false;
            const std::array parts = {&match[a], &match[b]};
            return rewriter.Replace(match.root(), OpSpec(match.root()).In("X", parts).Out("Out"));
          }};
}

Rule AbsorbSplit() {
  const Pattern shuffle = m::Op("shuffle_channels").AnyInputs().AnyAttrs();
  return {"absorb-split", AlongChannels("split", {shuffle}),
          [=](const Match& match, Rewriter& rewriter) {
            Op& split = match.root();
            if (match.op(shuffle).results().size() != 1) return false;
            for (const Value& part : split.results()) {
              if (!rewriter.RequireEqual(part.type().dims(), match.result().type().dims()))
                return false;
            }
            const std::vector<OpSpec::Result> fresh(split.results().size());
            const Op& fused = rewriter.Create(split, OpSpec(match.op(shuffle)).Out("Out", fresh));
            std::vector<Value*> parts;
            for (Value& part : fused.results()) parts.push_back(&part);
            return rewriter.Replace(split, parts);
          }};
}

}  // namespace

OARLOCK_PASSES {
  DefinePass("fuse-shuffles",
             "Joins a channel shuffle with the concat before it and the split after")
      .DefaultGoal(Goal::kRun)
      .Add(AbsorbConcat())
      .Add(AbsorbSplit());
}

}  // namespace oarlock::tuning
