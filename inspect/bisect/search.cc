#include "inspect/bisect/search.h"

#include "inspect/bisect/searcher.h"

namespace oarlock::bisect {

absl::StatusOr<int64_t> FirstBad(int64_t good, int64_t bad,
                                 absl::FunctionRef<absl::StatusOr<bool>(int64_t)> is_bad) {
  while (bad - good > 1) {
    const int64_t middle = good + (bad - good) / 2;
    OARLOCK_ASSIGN_OR_RETURN(const bool fails, is_bad(middle));
    (fails ? bad : good) = middle;
  }
  return bad;
}

Found Searcher::Run(std::optional<uint64_t>& digest) {
  OARLOCK_ASSIGN_OR_RETURN(const Trial whole, Try({}));
  if (whole.refused) return Invalid(whole.message);
  if (!digest || !whole.ok()) verdict_.rewrites = whole.position.rewrites;
  if (!whole.ok()) return BlameFailure(whole);
  if (std::exchange(digest, whole.digest) == whole.digest || subject_.passes_only) return kNothing;
  if (!whole.notice.empty()) Note("no pass ran, since ", whole.notice);

  // An edit is meant to change the results, so each stretch between edits has its own reference.
  std::vector<std::pair<int64_t, int64_t>> edits = verdict_.edits = whole.edits;
  edits.emplace_back(whole.position.rewrites, kAll);
  int64_t first = 0;
  for (const auto& [last, next] : edits) {
    if (first < last || next == kAll) {
      Found found = BlameResults(first, last);
      if (!found.ok() || *found) return found;
    }
    if (last < next && whole.max_errors.contains(next)) {
      Found found = BlameLossy(last, next, whole.max_errors.at(next));
      if (!found.ok() || *found) return found;
    }
    first = next;
  }
  if (Found found = BlameByCheck(); !found.ok() || *found) return found;
  return BlamePlan();
}

absl::StatusOr<Trial> Searcher::Try(Request request) {
  ++verdict_.trials;
  request.run_timeout = run_timeout_;
  return RunTrial(subject_, request);
}

absl::StatusOr<Trial> Searcher::RunAfter(int64_t rewrites) {
  return Try({.rewrites = rewrites, .run = true});
}

absl::StatusOr<const Trial*> Searcher::Described(int64_t rewrites) {
  if (!described_.contains(rewrites)) {
    OARLOCK_ASSIGN_OR_RETURN(described_[rewrites], Try({.rewrites = rewrites, .describe = true}));
  }
  return &described_[rewrites];
}

absl::StatusOr<const Trial*> Searcher::Checked(const std::string& pattern) {
  if (!checked_.contains(pattern)) {
    OARLOCK_ASSIGN_OR_RETURN(checked_[pattern], Try({.check = pattern}));
  }
  return &checked_[pattern];
}

Deviation Searcher::Compare(const Trial& want, const Trial& got,
                            std::optional<Tolerance> tolerance) const {
  return CompareOutcomes(want.outcome, got.outcome, *subject_.graph, tolerance);
}

Finding Searcher::Accuse(Suspect suspect, std::string kind, std::string message,
                         int64_t before_pass) const {
  suspect.fault.kind = std::move(kind);
  suspect.fault.message = std::move(message);
  std::vector<int64_t> starts = {before_pass};
  if (suspect.fault.number - 1 > before_pass)
    starts.insert(starts.begin(), suspect.fault.number - 1);
  return {std::move(suspect), std::move(starts), subject_.fix_shapes};
}

// The pipeline itself fails.
Found Searcher::BlameFailure(Trial failed) {
  const Position whole = failed.position;
  if (whole.suspect.fault.pass.empty()) return Internal(failed.message);
  const auto fails = [&](int64_t rewrites) -> absl::StatusOr<bool> {
    OARLOCK_ASSIGN_OR_RETURN(Trial trial, Try({.rewrites = rewrites, .describe = true}));
    if (trial.ok()) return false;
    failed = std::move(trial);
    return true;
  };
  // An earlier rewrite may have left the damage. But each trial of a hang costs the time limit.
  int64_t first = whole.rewrites + 1;
  if (failed.failure != "hang") {
    OARLOCK_ASSIGN_OR_RETURN(first, FirstBad(whole.rewrites_before_pass, first + 1, fails));
  }
  const Position& at = failed.position;
  const bool checked = failed.failure == "invalid_program" || failed.failure == "changed_flag";
  const bool rewrote = at.rewrites > at.rewrites_before_pass;
  Suspect suspect = at.suspect;
  // A function that crashes however few rewrites it makes may do so for reasons of its own.
  const bool regardless = failed.failure == "crash" && first == at.rewrites_before_pass + 1 &&
                          FindPass(suspect.fault.pass)->function;
  if (checked && rewrote) {
    suspect = failed.last;
  } else if (!at.attempting && (checked || regardless || at.failed_between)) {
    suspect.fault = {.pass = suspect.fault.pass};
  }
  Finding finding = Accuse(suspect, failed.failure, failed.message, at.rewrites_before_pass);
  finding.in_passes = true;
  return finding;
}

// A planned run must have the bits of one with a buffer for each value.
Found Searcher::BlamePlan() {
  if (!final_) return kNothing;
  Trial bad;
  const auto is_bad = [&](int64_t decisions) -> absl::StatusOr<bool> {
    OARLOCK_ASSIGN_OR_RETURN(Trial trial, Try({.run = true, .decisions = decisions}));
    if (trial.ok() ? Compare(*final_, trial, kSameBits).error == 0 : trial.failure.empty())
      return false;
    bad = std::move(trial);
    return true;
  };
  OARLOCK_ASSIGN_OR_RETURN(const bool wrong, is_bad(kAll));
  if (!wrong) return kNothing;
  OARLOCK_ASSIGN_OR_RETURN(const Trial again, RunAfter(kAll));
  if (!again.ok() || Compare(*final_, again, kSameBits).error > 0) {
    Note("the plan was not examined, since two equal runs give different results");
    return kNothing;
  }
  OARLOCK_RETURN_IF_ERROR(FirstBad(-1, bad.position.decisions, is_bad).status());

  Finding finding{bad.position.suspect, {kAll}, subject_.fix_shapes, true};
  Fault& fault = finding.suspect.fault;
  fault.kind = "plan";
  fault.message =
      fault.after.empty() ? "the plan fails even with nothing in place" : fault.after[0];
  fault.after.clear();
  if (!bad.ok()) {
    absl::StrAppend(&fault.message, ", and ", bad.message);
    return finding;
  }
  fault.at_output = Compare(*final_, bad, kSameBits);
  if (const std::string& key = bad.position.key; !key.empty()) {
    OARLOCK_ASSIGN_OR_RETURN(const Trial want, Try({.run = true, .observe = {key}}));
    OARLOCK_ASSIGN_OR_RETURN(const Trial got,
                             Try({.run = true, .observe = {key}, .decisions = fault.number}));
    if (!want.observed.empty() && !got.observed.empty()) {
      fault.there = Deviate(key.substr(0, key.rfind('#')), want.observed[0].tensor,
                            got.observed[0].tensor, kSameBits);
    }
  }
  return finding;
}

absl::StatusOr<Verdict> Search(Subject subject) {
  Verdict verdict;
  std::optional<uint64_t> digest;
  for (const bool fix_shapes : {false, true}) {
    if (!fix_shapes && WantsFixedShapes(subject.pipeline)) continue;
    if (digest && ChangesMeaning(subject.pipeline)) break;
    subject.fix_shapes = fix_shapes;
    const bool second = digest.has_value();
    OARLOCK_ASSIGN_OR_RETURN(verdict.finding, Searcher(subject, verdict).Run(digest));
    if (!verdict.finding) continue;
    if (second)
      verdict.notes.push_back("this needs the shapes of the inputs fixed, as `run` has them");
    break;
  }
  return verdict;
}

absl::StatusOr<std::vector<Unjudged>> FindUnjudged(Subject subject, const Verdict& verdict) {
  const std::optional<Finding>& finding = verdict.finding;
  // A pass that fails by itself needs no explanation.
  if (finding && finding->in_passes) return std::vector<Unjudged>();
  const bool blamed = finding && finding->suspect.fault.kind != "plan";
  const int64_t last = blamed ? finding->suspect.fault.number - 1 : kAll;
  std::vector<Unjudged> unjudged = verdict.unchecked;
  if (blamed && last > 0) {
    subject.fix_shapes = finding->fix_shapes;
    OARLOCK_ASSIGN_OR_RETURN(const Trial trial,
                             RunTrial(subject, {.rewrites = last, .check = "", .quick = true}));
    unjudged = trial.unchecked;
    // The check stops at a wrong rewrite.
    std::erase_if(unjudged, [&](const Unjudged& rewrite) {
      return trial.wrong_rewrite > 0 && rewrite.number > trial.wrong_rewrite;
    });
  }
  std::erase_if(unjudged, [&](const Unjudged& rewrite) {
    const auto holds = [&](const std::pair<int64_t, int64_t>& range) {
      return range.first < rewrite.number && rewrite.number <= range.second;
    };
    // Within a range, a rewrite to an op without a kernel may have been undone by a later one.
    return rewrite.number > last || std::ranges::any_of(verdict.edits, holds) ||
           (!rewrite.replaces && std::ranges::any_of(verdict.compared, holds));
  });
  return unjudged;
}

}  // namespace oarlock::bisect
