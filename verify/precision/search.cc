// If not all fit, each conversion's error is estimated alone, and they are added from the least
// harmful on. Every choice that is kept has been measured on all the data.
#include "verify/precision/search.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_format.h"
#include "ir/program.h"
#include "llvm/ADT/STLExtras.h"
#include "support/interrupt.h"
#include "support/raise.h"
#include "support/text.h"
#include "verify/precision/observe.h"

namespace oarlock::precision {
namespace {

double BudgetOf(const PassContext& context) {
  const double budget = context.options().Float("max-error");
  Require(budget > 0 && std::isfinite(budget),
          "it needs max-error, a number above 0, as in {max-error=0.02}");
  if (context.measuring().batches.empty()) {
    Raise(
        Unsupported("it needs data to measure the error on: give `opt` --input, or in Python "
                    "`apply` inputs="));
  }
  return budget;
}

int64_t WeightBytes(const Graph& graph) {
  int64_t bytes = 0;
  for (const Variable* variable : StateVariables(graph)) bytes += variable->weight().byte_size();
  return bytes;
}

}  // namespace

Search::Search(PassContext& context)
    : context_(context),
      budget_(BudgetOf(context)),
      meter_(context.graph(), context.measuring().batches, context.measuring().seed) {}

void Search::Advance(std::string_view what, size_t done, size_t total) {
  OrRaise(CheckInterrupt());
  if (const auto& progress = context_.measuring().progress)
    progress(what, static_cast<int64_t>(done), static_cast<int64_t>(total));
}

void Search::Observe(const Observer& observe) {
  size_t done = 0;
  for (const Batch& batch : meter_.batches()) {
    RunObserved(context_.graph(), batch, context_.measuring().seed, observe);
    Advance("calibrating on batch", ++done, meter_.batches().size());
  }
}

std::unique_ptr<Graph> Search::Converted(std::span<const int> chosen,
                                         const Convert& convert) const {
  std::unique_ptr<Graph> graph = Clone(context_.graph());
  Walk(graph->top(), [&](Op& op) { Builder(*graph).SetOrigin(op, 0); });
  const Rewriter& own = context_.rewriter();
  Record record(*graph);
  Rewriter rewriter(*graph, record, {"trial", own.goal(), own.evaluator()});
  PassContext::AnalysisCache analyses;
  std::vector<std::string> notes;
  PassContext context(rewriter, context_.options(), analyses, notes);
  std::vector<int> ordered(chosen.begin(), chosen.end());
  std::ranges::sort(ordered);
  convert(context, ordered);
  rewriter.Finish();
  return graph;
}

void Search::Rank(std::span<const int> group, size_t total, const Convert& convert) {
  constexpr size_t kParts = 4;
  const double cost = group.size() == total && total > 1
                          ? kInfiniteError
                          : std::pow(meter_.Estimate(*Converted(group, convert)).error, 2);
  const auto size = static_cast<double>(group.size());
  // Those that take a small part of their share of the budget need not be told apart.
  if (group.size() == 1 || cost <= 0.25 * budget_ * budget_ * size / static_cast<double>(total)) {
    for (const int each : group) costs_[each] = cost / size;
    return Advance("ranking", done_ += group.size(), total);
  }
  const size_t step = group.size() <= 2 * kParts ? 1 : (group.size() + kParts - 1) / kParts;
  for (size_t first = 0; first < group.size(); first += step)
    Rank(group.subspan(first, std::min(step, group.size() - first)), total, convert);
}

bool Search::Try(std::span<const int> group, const Convert& convert) {
  std::vector<int> more = chosen_;
  llvm::append_range(more, group);
  tried_ = meter_.Measure(*Converted(more, convert), budget_).error;
  if (tried_ > budget_) return false;
  chosen_ = std::move(more);
  error_ = tried_;
  return true;
}

void Search::AddRanked(std::span<const int> group, const Convert& convert) {
  // Independent errors add up in squares. What is far past the budget so is not worth a run.
  constexpr double kHopeless = 1.1;
  double squares = error_ * error_;
  for (const int each : group) squares += costs_[each];
  const bool hopeful = std::sqrt(squares) <= kHopeless * budget_;
  const bool fits = hopeful && Try(group, convert);
  if (!fits && group.size() > 1) {
    AddRanked(group.first(group.size() / 2), convert);
    return AddRanked(group.subspan(group.size() / 2), convert);
  }
  if (!fits) {
    reasons_[group[0]] =
        hopeful ? absl::StrFormat("with it the error is %.3g", tried_)
                : absl::StrFormat("it alone gives an error of %.3g", std::sqrt(costs_[group[0]]));
  }
  Advance("choosing", done_ += group.size(), total_);
}

void Search::Add(std::span<const int> conversions, const Convert& convert) {
  std::vector<int> open(conversions.begin(), conversions.end());
  std::erase_if(open, [&](int each) { return !IsChosen(each); });
  if (open.empty() || Try(open, convert)) return;
  done_ = 0;
  Rank(open, open.size(), convert);
  std::ranges::stable_sort(open, {}, [&](int each) { return costs_[each]; });
  done_ = 0;
  total_ = open.size();
  AddRanked(open, convert);
}

void Search::Finish(const Convert& convert, std::string_view noun,
                    const std::function<std::string(int)>& describe) {
  // Fused kernels round in other places, so the program must also fit as `run` runs it.
  while (!chosen_.empty()) {
    const std::unique_ptr<Graph> graph = Converted(chosen_, convert);
    if (error_ == kInfiniteError) error_ = meter_.Measure(*graph, budget_).error;
    const double error =
        error_ > budget_ ? error_ : meter_.Measure(*graph, budget_, /*tuned=*/true).error;
    if (error <= budget_) break;
    reasons_[chosen_.back()] = absl::StrFormat("with it the error is %.3g", error);
    chosen_.pop_back();
    error_ = kInfiniteError;
    Advance("choosing", total_, total_);
  }
  if (chosen_.empty()) {
    if (reasons_.empty()) return context_.Note("there is nothing to convert");
    const auto& [first, reason] = *reasons_.begin();
    Raise(Invalid("nothing can be converted within max-error=", budget_, "; for one, ",
                  describe(first), ": ", reason));
  }
  std::vector<std::string> left;
  for (const auto& [each, reason] : reasons_)
    left.push_back(absl::StrCat(describe(each), ": ", reason));
  const auto bytes = static_cast<double>(WeightBytes(context_.graph()));
  std::ranges::sort(chosen_);
  convert(context_, chosen_);
  context_.Note(absl::StrFormat(
      "converted %d of %s, with an error of %.3g on %d %s; the weights have %.2f of their bytes",
      chosen_.size(), Count(std::ssize(chosen_) + std::ssize(left), noun), error_,
      meter_.batches().size(), meter_.batches().size() == 1 ? "batch" : "batches",
      bytes == 0 ? 1 : static_cast<double>(WeightBytes(context_.graph())) / bytes));
  for (std::string& note : left) context_.Note(std::move(note));
}

Pass& DefineLossyPass(std::string_view name, std::string_view summary) {
  return DefinePass(name, summary)
      .Option("max-error", 0.0, "The L2 error of each output over its norm, on the data of --input")
      .Lossy("max-error")
      .SharesName()
      .KeepsGradients();
}

std::string NameOp(const PassContext& context, const Op& op) {
  const Value* result = MainResult(op);
  return absl::StrCat(op.type(), " at ", context.rewriter().record().SiteOf(op).ToString(),
                      result ? absl::StrCat(" (", result->name(), ")") : "");
}

}  // namespace oarlock::precision
