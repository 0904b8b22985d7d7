// Tells a wrong rewrite from one whose rounding the program amplifies.
#include <cmath>

#include "absl/strings/str_format.h"
#include "inspect/bisect/searcher.h"
#include "llvm/ADT/StringMap.h"
#include "verify/precision/error.h"

namespace oarlock::bisect {
namespace {

// A rewritten program that takes this many times as long as the first has hung.
constexpr double kRunSlowdown = 20;
// Where terms cancel, rounding is this part of the operands' tolerance, however small the result.
constexpr double kCancellation = 0.1;
// After so many rewrites whose rounding moved the results, an error has to be this many times
// theirs.
constexpr int kPatience = 2;
constexpr double kAboveNoise = 4;

double LargestElement(const Tensor& tensor) {
  double largest = 0;
  if (!IsFloat(tensor.dtype())) return largest;
  for (const double value : tensor.ToDoubles()) {
    if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
  }
  return largest;
}

}  // namespace

// Compares the results after `first` rewrites with those after `last`.
Found Searcher::BlameResults(int64_t first, int64_t last) {
  run_timeout_ = subject_.first_run_timeout;
  final_.reset();
  OARLOCK_ASSIGN_OR_RETURN(Trial reference, RunAfter(first));
  if (!reference.ok()) {
    Note("results were not compared: ", reference.obstacle, reference.message);
    return kNothing;
  }
  if (subject_.timeout > 0) run_timeout_ = subject_.timeout + kRunSlowdown * reference.seconds;
  OARLOCK_ASSIGN_OR_RETURN(Trial end, first == last ? reference : RunAfter(last));
  if (end.ok()) final_ = end;
  if (!end.obstacle.empty()) {
    const auto is_stuck = [&](int64_t rewrites) -> absl::StatusOr<bool> {
      OARLOCK_ASSIGN_OR_RETURN(const Trial trial, RunAfter(rewrites));
      return !trial.obstacle.empty();
    };
    OARLOCK_ASSIGN_OR_RETURN(const int64_t stuck, FirstBad(first, last, is_stuck));
    Note("results were not compared from rewrite ", stuck, " on: ", end.obstacle);
    last = stuck - 1;
    OARLOCK_ASSIGN_OR_RETURN(end, RunAfter(last));
  }

  verdict_.compared.emplace_back(first, last);
  bool skimmed = false;
  Found found = Sift(first, std::move(reference), last, end, &skimmed);
  return found.ok() && !*found && skimmed ? SiftUnchecked(first, last) : found;
}

// Examines each rewrite that moves the results. Where rounding keeps doing so, that would take a
// run for each; with `skimmed` it then heeds only errors well above those that were excused.
Found Searcher::Sift(int64_t first, Trial reference, int64_t last, const Trial& end,
                     bool* skimmed) {
  int excused = 0;
  double noise = 0;
  const auto differs = [&](const Trial& trial) {
    if (!trial.ok()) return trial.obstacle.empty();
    const Deviation deviation = Compare(reference, trial);
    return deviation.beyond_rounding &&
           (!skimmed || !*skimmed || deviation.error > kAboveNoise * noise);
  };
  // After an innocent rewrite that moved the results, the next such one tends to be near.
  for (int64_t stride = last - first; first < last && differs(end);) {
    Trial bad = end;
    const auto is_bad = [&](int64_t rewrites) -> absl::StatusOr<bool> {
      OARLOCK_ASSIGN_OR_RETURN(Trial trial, RunAfter(rewrites));
      if (!differs(trial)) return false;
      bad = std::move(trial);
      return true;
    };
    for (; first + stride < last; first += stride, stride *= 2) {
      OARLOCK_ASSIGN_OR_RETURN(const bool found, is_bad(first + stride));
      if (found) break;
    }
    OARLOCK_ASSIGN_OR_RETURN(first, FirstBad(first, std::min(first + stride, last), is_bad));
    if (!bad.ok()) {
      OARLOCK_ASSIGN_OR_RETURN(Finding finding, AccuseRewrite(first, bad.failure, bad.message));
      finding.needs_values = true;
      return finding;
    }
    OARLOCK_ASSIGN_OR_RETURN(Examined examined, Examine(first));
    if (!examined.rounds) return Earliest(std::move(examined.finding));
    verdict_.amplified = true;
    Note("rounding in the rewrites is enough to move this program's results");
    noise = std::max(noise, Compare(reference, bad).error);
    reference = std::move(bad);
    if (skimmed && ++excused == kPatience) *skimmed = true;
    stride = skimmed && *skimmed ? last - first : 1;
  }
  return kNothing;
}

// A small error under the noise is left to the check, so what that cannot judge gets a full look.
Found Searcher::SiftUnchecked(int64_t first, int64_t last) {
  OARLOCK_ASSIGN_OR_RETURN(const Trial* checked, Checked(""));
  std::vector<std::pair<int64_t, int64_t>> stretches;
  if (!checked->ok()) stretches.emplace_back(first, last);
  for (const Unjudged& rewrite : checked->unchecked) {
    const int64_t number = rewrite.number;
    if (number <= first || number > last || checked->wrong_rewrite > 0) continue;
    if (stretches.empty() || stretches.back().second < number - 1)
      stretches.emplace_back(number - 1, number);
    stretches.back().second = std::max(stretches.back().second, number);
  }
  for (const auto& [from, to] : stretches) {
    OARLOCK_ASSIGN_OR_RETURN(Trial reference, RunAfter(from));
    OARLOCK_ASSIGN_OR_RETURN(const Trial end, RunAfter(to));
    if (!reference.ok()) continue;
    Found found = Sift(from, std::move(reference), to, end, nullptr);
    if (!found.ok() || *found) return found;
  }
  return kNothing;
}

absl::StatusOr<Finding> Searcher::AccuseRewrite(int64_t number, std::string kind,
                                                std::string message) {
  OARLOCK_ASSIGN_OR_RETURN(const Trial* after, Described(number));
  return Accuse(after->last, std::move(kind), std::move(message),
                after->position.rewrites_before_pass);
}

// Compares the values that one rewrite computes anew. All that they are computed from has the
// same bits as before, so nothing has accumulated or been amplified there.
absl::StatusOr<Searcher::Examined> Searcher::Examine(int64_t number) {
  OARLOCK_ASSIGN_OR_RETURN(const Trial* before, Described(number - 1));
  OARLOCK_ASSIGN_OR_RETURN(const Trial* after, Described(number));
  llvm::StringMap<const Definition*> old;
  for (const Definition& definition : before->definitions) old[definition.key] = &definition;
  std::vector<const Definition*> changed;
  std::vector<std::string> keys;
  std::vector<std::string> keys_and_operands;
  for (const Definition& definition : after->definitions) {
    const Definition* earlier = old.lookup(definition.key);
    if (!earlier || earlier->hash == definition.hash) continue;
    changed.push_back(&definition);
    keys.push_back(definition.key);
    keys_and_operands.push_back(definition.key);
    llvm::append_range(keys_and_operands, earlier->operands);
  }
  Examined examined;
  OARLOCK_ASSIGN_OR_RETURN(examined.finding,
                           AccuseRewrite(number, "wrong_result", "it changes the results"));
  examined.finding.needs_values = true;
  if (changed.empty()) return examined;
  OARLOCK_ASSIGN_OR_RETURN(
      const Trial want, Try({.rewrites = number - 1, .run = true, .observe = keys_and_operands}));
  OARLOCK_ASSIGN_OR_RETURN(const Trial got,
                           Try({.rewrites = number, .run = true, .observe = keys}));
  OARLOCK_ASSIGN_OR_RETURN(const Trial* checked, Checked(after->last.fault.pattern));
  const bool passed_check = checked->ok() && checked->wrong_rewrite != number &&
                            number <= checked->position.rewrites &&
                            std::ranges::count(checked->unchecked, number, &Unjudged::number) == 0;

  Suspect& suspect = examined.finding.suspect;
  for (const Definition* definition : changed) {
    const Tensor wanted = FindTensor(want.observed, definition->key);
    const Tensor found = FindTensor(got.observed, definition->key);
    if (!wanted || !found) continue;
    Tolerance tolerance = RoundingOf(wanted.dtype());
    for (const std::string& operand : old[definition->key]->operands) {
      const double scale = passed_check ? LargestElement(FindTensor(want.observed, operand)) : 0;
      tolerance.absolute = std::max(tolerance.absolute, kCancellation * tolerance.relative * scale);
    }
    const Deviation there = Deviate(definition->name, wanted, found, tolerance);
    // A loop amplifies by itself, so what is inside one has only the check to go by.
    if (!there.beyond_rounding || (definition->has_region && passed_check)) {
      examined.rounds |= there.error > 0;
      continue;
    }
    examined.rounds = false;
    // The check looks inside a region, and a run only at what comes out.
    const bool inside = definition->has_region && checked->wrong_rewrite == number;
    suspect.fault.there = inside ? checked->wrong_value : there;
    if (!suspect.has_root) {
      suspect.names.clear();
      suspect.fault.op = definition->op;
      suspect.fault.before = {old[definition->key]->text};
    }
    if (!suspect.has_root || (suspect.fault.after.empty() && !definition->has_region))
      suspect.fault.after = {definition->text};
    if (!definition->has_region || suspect.names.empty()) suspect.names.push_back(definition->name);
    break;
  }
  return examined;
}

absl::StatusOr<Finding> Searcher::WithErrorAtOutput(Finding finding) {
  Fault& fault = finding.suspect.fault;
  if (!final_ && !finding.needs_values) return finding;
  OARLOCK_ASSIGN_OR_RETURN(const Trial before, RunAfter(fault.number - 1));
  OARLOCK_ASSIGN_OR_RETURN(const Trial after, RunAfter(fault.number));
  if (before.ok() && after.ok()) fault.at_output = Compare(before, after);
  return finding;
}

// A wrong pattern may have to fire several times before the outputs show it.
Found Searcher::Earliest(Finding finding) {
  OARLOCK_ASSIGN_OR_RETURN(const Trial* checked, Checked(finding.suspect.fault.pattern));
  const int64_t number = checked->wrong_rewrite;
  if (number > 0 && number < finding.suspect.fault.number) {
    OARLOCK_ASSIGN_OR_RETURN(Examined earlier, Examine(number));
    if (earlier.finding.suspect.fault.there) finding = std::move(earlier.finding);
  }
  return WithErrorAtOutput(std::move(finding));
}

// Blames the rewrite of a lossy pass with which the error passes what the pass has declared.
Found Searcher::BlameLossy(int64_t first, int64_t last, double most) {
  run_timeout_ = subject_.first_run_timeout;
  OARLOCK_ASSIGN_OR_RETURN(const Trial reference, RunAfter(first));
  if (subject_.timeout > 0) run_timeout_ = subject_.timeout + kRunSlowdown * reference.seconds;
  std::string obstacle = reference.obstacle + reference.message;
  std::map<int64_t, OutputError> errors;
  Trial bad;
  const auto is_bad = [&](int64_t rewrites) -> absl::StatusOr<bool> {
    OARLOCK_ASSIGN_OR_RETURN(Trial trial, RunAfter(rewrites));
    if (obstacle.empty()) obstacle = trial.obstacle;
    if (trial.ok()) errors[rewrites] = ErrorOf(reference.outcome, trial.outcome, *subject_.graph);
    if (trial.failure.empty() && errors[rewrites].error <= most) return false;
    bad = std::move(trial);
    return true;
  };
  OARLOCK_ASSIGN_OR_RETURN(const bool wrong, reference.ok() ? is_bad(last) : false);
  if (!obstacle.empty()) Note("the error of a lossy pass was not measured: ", obstacle);
  if (!wrong) return kNothing;
  OARLOCK_ASSIGN_OR_RETURN(const int64_t number, FirstBad(first, last, is_bad));
  const OutputError& error = errors[number];
  OARLOCK_ASSIGN_OR_RETURN(
      Finding finding,
      bad.ok()
          ? AccuseRewrite(number, "wrong_result",
                          absl::StrFormat("with it the lossy pass %s, and may by %g; before it "
                                          "the error is %.3g",
                                          error.ToString(), most, errors[number - 1].error))
          : AccuseRewrite(number, bad.failure, bad.message));
  finding.needs_values = finding.needs_outputs = true;
  if (bad.ok()) finding.suspect.fault.at_output = Compare(reference, bad);
  return finding;
}

// An error may vanish on its way to the outputs, or need other inputs than these.
Found Searcher::BlameByCheck() {
  OARLOCK_ASSIGN_OR_RETURN(const Trial* checked, Checked(""));
  if (!checked->ok()) Note("rewrites were not evaluated on random operands: ", checked->message);
  if (checked->wrong_rewrite == 0) {
    verdict_.unchecked = checked->unchecked;
    return kNothing;
  }
  OARLOCK_ASSIGN_OR_RETURN(Examined examined, Examine(checked->wrong_rewrite));
  Finding& finding = examined.finding;
  Fault& fault = finding.suspect.fault;
  fault.message = "it changes a value";
  if (!fault.there) {
    fault.message = "it changes a value on random operands";
    fault.there = checked->wrong_value;
    finding.needs_values = false;
    if (!finding.suspect.has_root) finding.suspect.names.clear();
    finding.suspect.names.push_back(fault.there->value);
  }
  return WithErrorAtOutput(std::move(finding));
}

}  // namespace oarlock::bisect
