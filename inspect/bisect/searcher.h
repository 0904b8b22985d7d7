// What the parts of a search share: its trials, and what it has learnt from them.
#pragma once

#include <map>

#include "absl/functional/function_ref.h"
#include "inspect/bisect/search.h"
#include "llvm/ADT/STLExtras.h"

namespace oarlock::bisect {

using Found = absl::StatusOr<std::optional<Finding>>;
inline constexpr std::nullopt_t kNothing = std::nullopt;

// The least number in (good, bad] that is bad.
absl::StatusOr<int64_t> FirstBad(int64_t good, int64_t bad,
                                 absl::FunctionRef<absl::StatusOr<bool>(int64_t)> is_bad);

class Searcher {
 public:
  Searcher(const Subject& subject, Verdict& verdict) : subject_(subject), verdict_(verdict) {}

  // Does nothing more if the passes make the rewrites of `digest` again, and then sets that.
  Found Run(std::optional<uint64_t>& digest);

 private:
  template <typename... Parts>
  void Note(const Parts&... parts) {
    const std::string note = absl::StrCat(parts...);
    if (!llvm::is_contained(verdict_.notes, note)) verdict_.notes.push_back(note);
  }

  absl::StatusOr<Trial> Try(Request request);
  absl::StatusOr<Trial> RunAfter(int64_t rewrites);

  // These two are asked for again and again.
  absl::StatusOr<const Trial*> Described(int64_t rewrites);
  absl::StatusOr<const Trial*> Checked(const std::string& pattern);
  Deviation Compare(const Trial& want, const Trial& got,
                    std::optional<Tolerance> tolerance = {}) const;
  Finding Accuse(Suspect suspect, std::string kind, std::string message, int64_t before_pass) const;
  Found BlameFailure(Trial failed);
  Found BlameResults(int64_t first, int64_t last);
  Found Sift(int64_t first, Trial reference, int64_t last, const Trial& end, bool* skimmed);
  Found SiftUnchecked(int64_t first, int64_t last);
  absl::StatusOr<Finding> AccuseRewrite(int64_t number, std::string kind, std::string message);

  struct Examined {
    Finding finding;      // As if the rewrite were wrong.
    bool rounds = false;  // It changes values, but only as rounding does.
  };
  absl::StatusOr<Examined> Examine(int64_t number);
  absl::StatusOr<Finding> WithErrorAtOutput(Finding finding);
  Found Earliest(Finding finding);
  Found BlameLossy(int64_t first, int64_t last, double most);
  Found BlameByCheck();
  Found BlamePlan();

  const Subject& subject_;
  Verdict& verdict_;
  double run_timeout_ = 0;
  std::map<int64_t, Trial> described_;
  std::map<std::string, Trial> checked_;
  std::optional<Trial> final_;  // The run after all rewrites, if there is one.
};

}  // namespace oarlock::bisect
