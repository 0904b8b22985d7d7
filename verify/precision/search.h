// Chooses which parts of a program a lossy pass converts: as many as its option max-error allows.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "passes/pass.h"
#include "verify/precision/error.h"

namespace oarlock::precision {

// All of this raises.
class Search {
 public:
  // Makes the chosen conversions, in the pass's own graph or in a copy of it.
  using Convert = std::function<void(PassContext&, std::span<const int> chosen)>;

  explicit Search(PassContext& context);

  // Runs each batch of the program as it is.
  void Observe(const Observer& observe);
  // Adds those of these conversions that fit beside the earlier ones.
  void Add(std::span<const int> conversions, const Convert& convert);
  bool IsChosen(int conversion) const { return !reasons_.contains(conversion); }
  void Exclude(int conversion, std::string reason) { reasons_[conversion] = std::move(reason); }

  // Makes the chosen ones, or refuses if there is none. The notes tell the result, and why each
  // other was left, which `describe` completes: "... stays f32".
  void Finish(const Convert& convert, std::string_view noun,
              const std::function<std::string(int)>& describe);

 private:
  std::unique_ptr<Graph> Converted(std::span<const int> chosen, const Convert& convert) const;
  void Rank(std::span<const int> group, size_t total, const Convert& convert);
  bool Try(std::span<const int> group, const Convert& convert);
  void AddRanked(std::span<const int> group, const Convert& convert);
  void Advance(std::string_view what, size_t done, size_t total);

  PassContext& context_;
  const double budget_;
  ErrorMeter meter_;
  std::vector<int> chosen_;
  double error_ = 0;                    // With those.
  double tried_ = 0;                    // That of the latest trial.
  std::map<int, double> costs_;         // The square of the error of each alone.
  std::map<int, std::string> reasons_;  // Of those that are left.
  size_t done_ = 0;
  size_t total_ = 0;
};

// Declares the option max-error.
Pass& DefineLossyPass(std::string_view name, std::string_view summary);

// "conv2d at op 3 (conv2d_0.tmp_0)"
std::string NameOp(const PassContext& context, const Op& op);

}  // namespace oarlock::precision
