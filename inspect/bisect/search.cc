#include "inspect/bisect/search.h"

#include <cmath>

#include "absl/functional/function_ref.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringMap.h"
#include "support/text.h"

namespace oarlock::bisect {
namespace {

using Found = absl::StatusOr<std::optional<Finding>>;
constexpr std::nullopt_t kNothing = std::nullopt;

// A rewritten program that takes this many times as long as the first has hung.
constexpr double kRunSlowdown = 20;
// Where terms cancel, rounding is this part of the operands' tolerance, however small the result.
constexpr double kCancellation = 0.1;
// After so many rewrites whose rounding moved the results, an error has to be this many times
// theirs.
constexpr int kPatience = 2;
constexpr double kAboveNoise = 4;

// The least number in (good, bad] that is bad.
absl::StatusOr<int64_t> FirstBad(int64_t good, int64_t bad,
                                 absl::FunctionRef<absl::StatusOr<bool>(int64_t)> is_bad) {
  while (bad - good > 1) {
    const int64_t middle = good + (bad - good) / 2;
    OARLOCK_ASSIGN_OR_RETURN(const bool fails, is_bad(middle));
    (fails ? bad : good) = middle;
  }
  return bad;
}

double LargestElement(const Tensor& tensor) {
  double largest = 0;
  if (!IsFloat(tensor.dtype())) return largest;
  for (const double value : tensor.ToDoubles()) {
    if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
  }
  return largest;
}

class Searcher {
 public:
  Searcher(const Subject& subject, Verdict& verdict) : subject_(subject), verdict_(verdict) {}

  // Does nothing more if the passes make the rewrites of `digest` again, and then sets that.
  Found Run(std::optional<uint64_t>& digest) {
    OARLOCK_ASSIGN_OR_RETURN(const Trial whole, Try({}));
    if (whole.refused) return Invalid(whole.message);
    if (!digest || !whole.ok()) verdict_.rewrites = whole.position.rewrites;
    if (!whole.ok()) return BlameFailure(whole);
    if (std::exchange(digest, whole.digest) == whole.digest || subject_.passes_only)
      return kNothing;
    if (!whole.notice.empty()) Note("no pass ran, since ", whole.notice);

    // An edit is meant to change the results, so each stretch between edits has its own reference.
    std::vector<std::pair<int64_t, int64_t>> edits = whole.edits;
    edits.emplace_back(whole.position.rewrites, kAll);
    int64_t first = 0;
    for (const auto& [last, next] : edits) {
      if (first < last || next == kAll) {
        Found found = BlameResults(first, last);
        if (!found.ok() || *found) return found;
      }
      first = next;
    }
    if (Found found = BlameByCheck(); !found.ok() || *found) return found;
    return BlamePlan();
  }

 private:
  template <typename... Parts>
  void Note(const Parts&... parts) {
    const std::string note = absl::StrCat(parts...);
    if (!llvm::is_contained(verdict_.notes, note)) verdict_.notes.push_back(note);
  }

  absl::StatusOr<Trial> Try(Request request) {
    ++verdict_.trials;
    request.run_timeout = run_timeout_;
    return RunTrial(subject_, request);
  }
  absl::StatusOr<Trial> RunAfter(int64_t rewrites) {
    return Try({.rewrites = rewrites, .run = true});
  }

  // These two are asked for again and again.
  absl::StatusOr<const Trial*> Described(int64_t rewrites) {
    if (!described_.contains(rewrites)) {
      OARLOCK_ASSIGN_OR_RETURN(described_[rewrites], Try({.rewrites = rewrites, .describe = true}));
    }
    return &described_[rewrites];
  }
  absl::StatusOr<const Trial*> Checked(const std::string& pattern) {
    if (!checked_.contains(pattern)) {
      OARLOCK_ASSIGN_OR_RETURN(checked_[pattern], Try({.check = pattern}));
    }
    return &checked_[pattern];
  }

  Deviation Compare(const Trial& want, const Trial& got,
                    std::optional<Tolerance> tolerance = {}) const {
    return CompareOutcomes(want.outcome, got.outcome, *subject_.graph, tolerance);
  }

  Finding Accuse(Suspect suspect, std::string kind, std::string message,
                 int64_t before_pass) const {
    suspect.fault.kind = std::move(kind);
    suspect.fault.message = std::move(message);
    std::vector<int64_t> starts = {before_pass};
    if (suspect.fault.number - 1 > before_pass)
      starts.insert(starts.begin(), suspect.fault.number - 1);
    return {std::move(suspect), std::move(starts), subject_.fix_shapes};
  }

  // The pipeline itself fails.
  Found BlameFailure(Trial failed) {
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
    } else if (!at.attempting && (checked || regardless)) {
      suspect.fault = {.pass = suspect.fault.pass};
    }
    Finding finding = Accuse(suspect, failed.failure, failed.message, at.rewrites_before_pass);
    finding.in_passes = true;
    return finding;
  }

  // Compares the results after `first` rewrites with those after `last`.
  Found BlameResults(int64_t first, int64_t last) {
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

    bool skimmed = false;
    Found found = Sift(first, std::move(reference), last, end, &skimmed);
    return found.ok() && !*found && skimmed ? SiftUnchecked(first, last) : found;
  }

  // Examines each rewrite that moves the results. Where rounding keeps doing so, that would take a
  // run for each; with `skimmed` it then heeds only errors well above those that were excused.
  Found Sift(int64_t first, Trial reference, int64_t last, const Trial& end, bool* skimmed) {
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
  Found SiftUnchecked(int64_t first, int64_t last) {
    OARLOCK_ASSIGN_OR_RETURN(const Trial* checked, Checked(""));
    std::vector<std::pair<int64_t, int64_t>> stretches;
    if (!checked->ok()) stretches.emplace_back(first, last);
    for (const int64_t number : checked->unchecked) {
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

  absl::StatusOr<Finding> AccuseRewrite(int64_t number, std::string kind, std::string message) {
    OARLOCK_ASSIGN_OR_RETURN(const Trial* after, Described(number));
    return Accuse(after->last, std::move(kind), std::move(message),
                  after->position.rewrites_before_pass);
  }

  struct Examined {
    Finding finding;      // As if the rewrite were wrong.
    bool rounds = false;  // It changes values, but only as rounding does.
  };

  // Compares the values that one rewrite computes anew. All that they are computed from has the
  // same bits as before, so nothing has accumulated or been amplified there.
  absl::StatusOr<Examined> Examine(int64_t number) {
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
                              !llvm::is_contained(checked->unchecked, number);

    Suspect& suspect = examined.finding.suspect;
    for (const Definition* definition : changed) {
      const Tensor wanted = FindTensor(want.observed, definition->key);
      const Tensor found = FindTensor(got.observed, definition->key);
      if (!wanted || !found) continue;
      Tolerance tolerance = RoundingOf(wanted.dtype());
      for (const std::string& operand : old[definition->key]->operands) {
        const double scale = passed_check ? LargestElement(FindTensor(want.observed, operand)) : 0;
        tolerance.absolute =
            std::max(tolerance.absolute, kCancellation * tolerance.relative * scale);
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
      if (!definition->has_region || suspect.names.empty())
        suspect.names.push_back(definition->name);
      break;
    }
    return examined;
  }

  absl::StatusOr<Finding> WithErrorAtOutput(Finding finding) {
    Fault& fault = finding.suspect.fault;
    if (!final_ && !finding.needs_values) return finding;
    OARLOCK_ASSIGN_OR_RETURN(const Trial before, RunAfter(fault.number - 1));
    OARLOCK_ASSIGN_OR_RETURN(const Trial after, RunAfter(fault.number));
    if (before.ok() && after.ok()) fault.at_output = Compare(before, after);
    return finding;
  }

  // A wrong pattern may have to fire several times before the outputs show it.
  Found Earliest(Finding finding) {
    OARLOCK_ASSIGN_OR_RETURN(const Trial* checked, Checked(finding.suspect.fault.pattern));
    const int64_t number = checked->wrong_rewrite;
    if (number > 0 && number < finding.suspect.fault.number) {
      OARLOCK_ASSIGN_OR_RETURN(Examined earlier, Examine(number));
      if (earlier.finding.suspect.fault.there) finding = std::move(earlier.finding);
    }
    return WithErrorAtOutput(std::move(finding));
  }

  // An error may vanish on its way to the outputs, or need other inputs than these.
  Found BlameByCheck() {
    OARLOCK_ASSIGN_OR_RETURN(const Trial* checked, Checked(""));
    if (!checked->ok()) Note("rewrites were not evaluated on random operands: ", checked->message);
    if (checked->wrong_rewrite == 0) return kNothing;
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

  // A planned run must have the bits of one with a buffer for each value.
  Found BlamePlan() {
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

  const Subject& subject_;
  Verdict& verdict_;
  double run_timeout_ = 0;
  std::map<int64_t, Trial> described_;
  std::map<std::string, Trial> checked_;
  std::optional<Trial> final_;  // The run after all rewrites, if there is one.
};

}  // namespace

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

}  // namespace oarlock::bisect
