#include "inspect/regress/compare.h"

#include "absl/strings/str_join.h"

namespace oarlock::regress {
namespace {

// The first few of `a` that `b` lacks.
std::string SitesBeyond(const std::vector<Site>& a, const std::vector<Site>& b) {
  constexpr size_t kListed = 8;
  std::vector<Site> sites;
  std::ranges::set_difference(a, b, std::back_inserter(sites));
  std::vector<std::string> names;
  for (size_t i = 0; i < std::min(sites.size(), kListed); ++i) names.push_back(ShortName(sites[i]));
  if (names.empty()) return "";
  return absl::StrCat(
      sites.size() > 1 ? "ops " : "op ", absl::StrJoin(names, ", "),
      sites.size() > kListed ? absl::StrCat(" and ", sites.size() - kListed, " more") : "");
}

class Judgement {
 public:
  Judgement(Judged& judged, Row old) : judged_(judged), now_(judged.row), old_(std::move(old)) {}

  void CompareChecks() {
    bool stopped = false;  // What follows a new failure is skipped as a matter of course.
    for (size_t check = 0; check < kCheckNames.size(); ++check) {
      const Verdict was = old_.verdicts[check];
      const Verdict is = now_.verdicts[check];
      const std::string& message = now_.messages[check];
      const std::string text = absl::StrCat(kCheckNames[check], ": ", kVerdictNames[is],
                                            message.empty() ? "" : ": ", message);
      if (is >= kFail) {
        const bool known = was == is || was > kFail;
        Add(known ? kKnownFailure : kRegression, text);
        stopped |= !known;
      } else if (is != was && !(is == kSkip && stopped)) {
        Add(is == kPass ? kImproved : kRegression, text, " (was ", kVerdictNames[was], ")");
        stopped |= is == kSkip && check == kPipeline;
      }
    }
  }

  void CompareErrors() {
    // Another processor rounds a little differently.
    constexpr double kPlay = 1.1;
    if (!now_.error) return;
    if (!old_.error) {
      if (*now_.error > 0 && old_.ops_in)
        Add(kOk, "the baseline has no error to compare ", *now_.error,
            " with; --update records it");
    } else if (*now_.error > kPlay * *old_.error) {
      Add(kRegression, "error: ", *old_.error, " -> ", *now_.error);
    } else if (kPlay * *now_.error < *old_.error) {
      Add(kImproved, "error: ", *old_.error, " -> ", *now_.error);
    }
  }

  // Only a person can tell whether other rewrites are better ones.
  void CompareProgram() {
    if (!old_.ops_in || !now_.ops_in) return;
    if (old_.ops_in != now_.ops_in)
      Add(kRegression, "the model has ", *now_.ops_in, " ops, and had ", *old_.ops_in);
    for (const auto& [pattern, sites] : now_.sites) old_.sites.try_emplace(pattern);
    for (const auto& [pattern, was] : old_.sites) {
      const auto found = now_.sites.find(pattern);
      const std::vector<Site> is = found == now_.sites.end() ? std::vector<Site>() : found->second;
      if (const std::string lost = SitesBeyond(was, is); !lost.empty())
        Add(kRegression, pattern, " no longer fires at ", lost);
      if (const std::string gained = SitesBeyond(is, was); !gained.empty())
        Add(kRegression, pattern, " now fires at ", gained);
    }
    std::vector<std::string> counts;
    for (const auto& [type, count] : now_.op_counts) old_.op_counts.try_emplace(type);
    for (const auto& [type, was] : old_.op_counts) {
      const int64_t is = now_.op_counts.contains(type) ? now_.op_counts.at(type) : 0;
      if (is != was) counts.push_back(absl::StrCat(type, " ", was, " -> ", is));
    }
    if (!counts.empty()) Add(kRegression, "op counts: ", absl::StrJoin(counts, ", "));
    if (old_.arena_bytes && now_.arena_bytes && old_.arena_bytes != now_.arena_bytes) {
      Add(now_.arena_bytes > old_.arena_bytes ? kRegression : kImproved,
          "arena: ", *old_.arena_bytes, " -> ", *now_.arena_bytes, " bytes");
    }
  }

 private:
  template <typename... Parts>
  void Add(Result result, const Parts&... parts) {
    judged_.result = std::max(judged_.result, result);
    judged_.details.push_back(absl::StrCat(parts...));
  }

  Judged& judged_;
  const Row& now_;
  Row old_;
};

}  // namespace

Judged Judge(std::string name, Row row, const Row* old, bool has_baseline) {
  Judged judged{std::move(name), old || !has_baseline ? kOk : kNew, {}, std::move(row)};
  // A model without a past is held to passing whatever it does not skip.
  Row flawless;
  std::ranges::transform(judged.row.verdicts, flawless.verdicts.begin(),
                         [](Verdict verdict) { return std::min(verdict, kPass); });
  Judgement judgement(judged, old ? *old : flawless);
  judgement.CompareChecks();
  judgement.CompareErrors();
  judgement.CompareProgram();
  return judged;
}

}  // namespace oarlock::regress
